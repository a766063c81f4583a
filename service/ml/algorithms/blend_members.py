"""What a blend is made of, and how each member is fitted without each fold."""

from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
from pydantic import Field, ValidationError, model_validator

from service.ml.algorithms import adaboost
from service.ml.algorithms.adaboost import AdaBoostParams
from service.ml.algorithms.bagging import BaggingParams
from service.ml.algorithms.base import TrainingData, with_choices
from service.ml.algorithms.bootstrapping import choose_setting, grow_trees
from service.ml.algorithms.gradient_boosting import (
    GradientBoostingParams,
    boost_folds,
    with_learning_rate,
)
from service.ml.algorithms.params import Params
from service.ml.algorithms.random_forest import RandomForestParams
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.evaluation.drift_reference import count_bins
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.ml.predictors.trees.forest import Forest
from service.ml.predictors.trees.lookups import merge_stumps
from service.runtime.arrays import Array
from service.runtime.progress import unobserved
from service.runtime.strict import StrictModel
from service.runtime.threads import in_threads

MOST_CELLS_FOR_ADABOOST = 1_000_000  # Of rows x features. With more, boosting does as well.
MEMBER_PARAMS: dict[str, type[Params]] = {
    "random_forest": RandomForestParams,
    "bagging": BaggingParams,
    "gradient_boosting": GradientBoostingParams,
    "adaboost": AdaBoostParams,
}


class MemberRecipe(StrictModel):
    """One member of a blend."""

    algorithm: Literal["random_forest", "bagging", "gradient_boosting", "adaboost"] = Field(
        description="Its algorithm."
    )
    params: dict[str, Any] = Field(
        {},
        description="That algorithm's parameters. A forest's trees are shared among the five "
        "folds, and a booster is fitted for each.",
    )

    @model_validator(mode="after")
    def _can_be_blended(self) -> Self:
        try:
            params = self.checked_params
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"`{part}`: " for part in first["loc"][:1])
            raise ValueError(f"for {self.algorithm}, {where}{first['msg']}") from None
        if params.class_weight is not None or getattr(params, "base", "tree") != "tree":
            raise ValueError("a member must be of trees, and `class_weight` is the blend's own")
        return self

    @property
    def checked_params(self) -> Any:
        return MEMBER_PARAMS[self.algorithm].model_validate(self.params)


class FittedMember(NamedTuple):
    """A member's fits, one for each fold."""

    algorithm: str
    params: Params  # With no `auto` left.
    forests: list[Forest]  # Weighted, so that their sums are shares, or log-odds less a constant.
    gain_shares: Array


def fit_members(
    data: TrainingData, binned: BinnedData, asked: list[MemberRecipe] | None
) -> list[FittedMember]:
    """Fits the members that were asked for, or else the usual ones."""
    first, *others = asked or _usual_members(data)
    may_use_adaboost = (
        asked is None and data.matrix.size <= MOST_CELLS_FOR_ADABOOST and not data.directions.any()
    )
    members: list[FittedMember] = []
    n_parts, progress = 1 + max(len(others), 2 * may_use_adaboost), data.progress

    def fit(recipe: MemberRecipe) -> None:
        done = len(members)
        part = data._replace(progress=lambda share: progress((done + share) / n_parts))
        members.append(_fit_member(part, binned, recipe))

    fit(first)
    # Leaves of one row win only where labels have little noise. Deep AdaBoost is then often best,
    # and stumps add nothing.
    if may_use_adaboost and getattr(members[0].params, "min_samples_leaf", None) == 1:
        deep = MemberRecipe(algorithm="adaboost", params={"max_depth": 12, "n_estimators": 100})
        others = [others[0], deep]
    for recipe in others:
        fit(recipe)
    return members


def _usual_members(data: TrainingData) -> list[MemberRecipe]:
    # The mean of five boosters bears larger steps than one does, and stumps larger still.
    rate = float(with_learning_rate(data, GradientBoostingParams())[0].learning_rate)
    additive = {"max_leaf_nodes": 2, "max_features": 0.5, "random_thresholds": True}
    members = [
        MemberRecipe(algorithm="random_forest", params={"n_estimators": 150}),
        MemberRecipe(algorithm="gradient_boosting", params={"learning_rate": round(1.5 * rate, 3)}),
        MemberRecipe(
            algorithm="gradient_boosting", params=additive | {"learning_rate": round(5 * rate, 3)}
        ),
    ]
    return members if len(data.precedence) == 2 else members[:2]


def _fit_member(data: TrainingData, binned: BinnedData, recipe: MemberRecipe) -> FittedMember:
    params, folds = recipe.checked_params, binned.held_out
    without = [data._replace(weights=data.weights * ~held, progress=unobserved) for held in folds]
    if recipe.algorithm == "gradient_boosting":
        params, chosen = with_learning_rate(data, params)
        fits, n_rounds = boost_folds(data, binned, params, folds)
        params = params.model_copy(update={"n_estimators": n_rounds})
    elif recipe.algorithm == "adaboost":
        params, _ = adaboost.settle(data, params)
        randoms = data.random.spawn(len(folds))
        without = [rest._replace(random=r) for rest, r in zip(without, randoms, strict=True)]
        fits = in_threads(lambda rest: adaboost.boost(rest, params, binned), without, data.n_jobs)
    else:
        setting, chosen = choose_setting(data, binned, params)
        params = with_choices(params, chosen)
        fewer = params.model_copy(update={"n_estimators": -(-params.n_estimators // len(folds))})
        fits = []
        for rest in without:
            fits.append(binned.as_fit(*grow_trees(rest, binned, fewer, setting)[:2]))
            data.progress(len(fits) / len(folds))
    forests = [cast(TreeEnsemble, fit.predictor).forest for fit in fits]
    if recipe.algorithm != "gradient_boosting":
        forests = [
            forest._replace(weights=forest.weights / forest.weights.sum()) for forest in forests
        ]
    elif params.max_leaf_nodes == 2 or params.max_depth == 1:
        counts = count_bins(binned.by_feature())
        forests = [merge_stumps(forest, counts) for forest in forests]
    gain_shares = np.mean([cast(Array, fit.gain_shares) for fit in fits], axis=0)
    return FittedMember(recipe.algorithm, params, forests, gain_shares)
