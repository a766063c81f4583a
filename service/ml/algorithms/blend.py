"""A blend: a weighted sum of several kinds of tree model, and then a sigmoid.

The training rows are dealt into five folds, and every member is fitted five times, without each
fold in turn. So every row has an out-of-sample score from each member, on which the weights are
fitted. The model is the mean of the five fits, and the folds serve as its bags.
"""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import FitResult, Member, TrainingData
from service.ml.algorithms.blend_members import FittedMember, MemberRecipe, fit_members
from service.ml.algorithms.blend_weights import fit_weights
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.gradient_boosting import number_bins_for
from service.ml.algorithms.learner import InnerSplits, Learner
from service.ml.algorithms.out_of_sample import ScoredFit, shares_out_of_bag
from service.ml.algorithms.params import Params
from service.ml.algorithms.tree_fitting import BinnedData
from service.ml.evaluation.ranking import macro_auc
from service.ml.features.labelled import Rows
from service.ml.predictors.trees.averaged import AveragedTrees
from service.ml.predictors.trees.forest import join_forests
from service.ml.predictors.trees.routing import sum_outputs
from service.runtime.arrays import Array
from service.runtime.progress import Progress


class BlendParams(Params):
    """Parameters of `blend`."""

    members: Literal["auto"] | Annotated[list[MemberRecipe], Field(min_length=1, max_length=8)] = (
        Field(
            "auto",
            description="What to blend. `auto` is a forest, a booster and, for two classes, a "
            "booster of stumps. Small data with little noise gets deep AdaBoost for the stumps.",
        )
    )

    @property
    def can_be_monotone(self) -> bool:
        return self.members == "auto" or all(m.checked_params.can_be_monotone for m in self.members)


def blend(data: TrainingData, params: BlendParams) -> FitResult:
    """Fits the members and their weights, and joins all their trees."""
    binned = BinnedData(data, number_bins_for(data))
    folds, by_feature = binned.held_out, binned.by_feature()
    members = fit_members(data, binned, None if params.members == "auto" else params.members)
    scores = np.empty((len(members), len(data.labels), len(data.precedence)))
    for of_member, member in zip(scores, members, strict=True):
        for forest, held in zip(member.forests, folds, strict=True):
            of_member[held] = sum_outputs(forest, by_feature[held], n_jobs=data.n_jobs)
    coefficients, biases, shares = fit_weights(scores, data.labels, data.weights, data.random)

    kept, forests = np.flatnonzero(shares).tolist(), []
    for fold in range(len(folds)):
        for at in kept:
            forest = members[at].forests[fold]
            forests.append(forest._replace(weights=forest.weights * coefficients[at] / len(folds)))
    tree_starts = np.cumsum([0, *(len(forest.roots) for forest in forests)])
    predictor = AveragedTrees(
        binned.bins, join_forests(forests), biases, member_starts=tree_starts[:: len(kept)]
    )
    return FitResult(
        predictor,
        shares @ np.array([member.gain_shares for member in members]),
        np.packbits(~np.array(folds), axis=1, bitorder="little"),
        cross_fit=binned.cross_fit,
        members=tuple(map(partial(_describe, data), members, shares, scores)),
    )


def _describe(data: TrainingData, member: FittedMember, share: float, scores: Array) -> Member:
    return Member(
        algorithm=member.algorithm,
        params=member.params.model_dump(exclude_defaults=True),
        weight=share,
        auc=macro_auc(scores - scores.mean(axis=1, keepdims=True), data.labels, data.weights),
        trees=sum(len(forest.roots) for forest in member.forests) if share else 0,
    )


def fit_and_score(
    learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress
) -> ScoredFit:
    """Each row is scored by the one fit that left its fold out."""
    fit = learner.fit(rows, splits, progress)
    shares = shares_out_of_bag(fit, rows.matrix, learner.n_jobs)
    return ScoredFit(fit, shares, oob_shares=shares if splits.order is None else None)


class BlendClassifier(Classifier):
    """A weighted blend of forests and boosters. After `fit`, `members_` has their weights."""

    Params = BlendParams

    def __init__(
        self,
        members: Any = "auto",
        *,
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store_arguments(locals())

    @staticmethod
    def learn(data: TrainingData, params: BlendParams) -> FitResult:
        return blend(data, params)


BLEND = Algorithm(
    "blend",
    "Several kinds of model together. The most accurate.",
    BlendClassifier,
    fit_and_score,
    {},
)
