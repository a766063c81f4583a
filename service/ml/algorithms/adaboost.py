"""AdaBoost: small trees in turn, each attending to the rows that the last ones got wrong."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import Choice, FitResult, FoldModel, TrainingData, with_choices
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.learner import InnerSplits, Learner
from service.ml.algorithms.out_of_sample import (
    MOST_ROWS_FOR_FOLDS,
    ScoredFit,
    parallel_refits,
    sample_to_compare,
    scored_by,
)
from service.ml.algorithms.params import MaxDepth, NEstimators, TreeParams
from service.ml.algorithms.tree_fitting import BinnedData, join_voting
from service.ml.evaluation.ranking import macro_auc
from service.ml.features.labelled import Rows
from service.ml.predictors.rowwise import as_shares
from service.ml.predictors.trees.finishing import with_cover
from service.ml.predictors.trees.forest import Tree
from service.ml.predictors.trees.growing import Grower
from service.ml.predictors.trees.sampling import new_stream
from service.runtime.progress import Progress
from service.runtime.threads import in_threads

NUDGE = 0.001  # As in adabag: how far an error of zero or of chance is moved, to stay finite.
ROUNDING = 1e-12
ROUNDS_TO_TRY = (50, 100, 200, 400)
DEEPEST = 16
MOST_TRIAL_ROWS, FEWEST_HELD_ROWS = 40_000, 30


class AdaBoostParams(TreeParams):
    """Parameters of `adaboost`."""

    n_estimators: Literal["auto"] | NEstimators = Field(
        "auto",
        description="How many rounds. `auto` chooses up to 400, on a fifth of the training rows.",
    )
    max_depth: Literal["auto"] | MaxDepth = Field(  # type: ignore[assignment]
        "auto",
        description="The most splits from root to leaf: 1 is a stump, null is no limit. `auto` "
        "starts from a stump (deeper with many classes), and doubles it while that helps.",
    )
    coefficient: Literal["breiman", "freund", "zhu"] = Field(
        "zhu",
        description="A tree's weight, with L = ln((1 - error) / error): L/2 for `breiman`, L for "
        "`freund`, and L + ln(classes - 1) for `zhu`.",
    )
    resample: bool = Field(
        False, description="Draw each round's rows by their weights, instead of weighting them."
    )
    learning_rate: float = Field(1.0, ge=1e-6, le=2, description="Scales every tree's weight.")

    @property
    def can_be_monotone(self) -> bool:
        return False

    @property
    def left_open(self) -> list[str]:
        return [name for name in ("max_depth", "n_estimators") if getattr(self, name) == "auto"]


def tree_weight(error: float, n_classes: int, params: AdaBoostParams) -> float:
    """The weight of a tree's vote, from its weighted error rate."""
    log_odds = math.log1p(-error) - math.log(error)
    weight = {
        "breiman": log_odds / 2,
        "freund": log_odds,
        "zhu": log_odds + math.log(n_classes - 1),
    }
    return params.learning_rate * weight[params.coefficient]


def boost(
    data: TrainingData, params: AdaBoostParams, binned: BinnedData | None = None
) -> FitResult:
    """Runs the rounds, with parameters in which no `auto` is left."""
    binned = binned or BinnedData(data)
    n_rows, n_classes = np.count_nonzero(data.weights), len(np.unique(data.labels))
    grower = Grower(binned.training_set, binned.columns, binned.growth_params(params, vote=True))
    chance = 1 - 1 / n_classes if params.coefficient == "zhu" else 0.5
    weights = first_weights = data.weights / data.weights.sum()
    trees: list[Tree] = []
    votes: list[float] = []
    stop_reason, n_rounds = None, int(params.n_estimators)
    while len(trees) < n_rounds and stop_reason is None:
        shown = data.random.multinomial(n_rows, weights) * 1.0 if params.resample else weights
        tree = grower.grow(shown, new_stream(0))
        leaves, wrong = binned.route(tree)
        error = float((weights * wrong).sum())
        if 0 < error < chance - ROUNDING:
            vote = tree_weight(error, n_classes, params)
            # Shrinking the right rows equals growing the wrong ones, and cannot overflow.
            weights = weights * np.array([math.exp(-vote), 1]).take(wrong)
            weights /= weights.sum()
        else:
            vote = tree_weight(NUDGE if error == 0 else chance - NUDGE, n_classes, params)
            weights = first_weights
            if not params.resample:  # The same weights would only grow the same trees again.
                outcome = "made no errors" if error == 0 else "did no better than chance"
                stop_reason = f"tree {len(trees) + 1} {outcome}"
                if error > 0 and trees:
                    break
        # Reasons compare an applicant with all the rows, not with this round's hard cases.
        trees.append(with_cover(tree, leaves, first_weights))
        votes.append(vote)
        data.progress(len(trees) / n_rounds)
    return binned.as_fit(*join_voting(zip(trees, votes, strict=True)))._replace(
        stop_reason=stop_reason
    )


def choose_size(data: TrainingData, params: AdaBoostParams) -> tuple[Choice, ...]:
    """The depth and rounds that were left open, by the AUC of trial fits on rows set aside."""
    rounds = ROUNDS_TO_TRY if params.n_estimators == "auto" else (params.n_estimators,)
    depths = _depths_to_try(params, len(data.precedence))
    is_held = data.tuning_holdout()
    used = data.random.permutation(len(data.labels))[:MOST_TRIAL_ROWS]
    held, rest = data.take(used[is_held[used]]), data.take(used[~is_held[used]])

    def choices(reason: str, **size: Any) -> tuple[Choice, ...]:
        return tuple(Choice(parameter=n, value=size[n], reason=reason) for n in params.left_open)

    if len(held.labels) < FEWEST_HELD_ROWS or not (np.ptp(held.labels) and np.ptp(rest.labels)):
        reason = "There are too few rows to choose by."
        return choices(reason, max_depth=depths[0], n_estimators=rounds[:2][-1])
    margin = 1 / math.sqrt(len(held.labels))  # A larger model must do better than chance would.
    lowest, binned = math.inf, BinnedData(rest)
    for depth in depths:
        longest = params.model_copy(update={"max_depth": depth, "n_estimators": rounds[-1]})
        predictor, before = boost(rest, longest, binned).predictor, lowest
        for count in rounds:
            shares = predictor.first(count).predict(held.matrix)
            shortfall = 1 - (macro_auc(shares, held.labels, held.weights) or 0)
            if shortfall < lowest * (1 - margin):
                lowest, size = shortfall, {"max_depth": depth, "n_estimators": count}
        if lowest == before:
            break
    reason = (
        f"It had an AUC of {1 - lowest:.3f} on {len(held.labels):,} training rows set aside for "
        "this, and no larger model did clearly better."
    )
    return choices(reason, **size)


def _depths_to_try(params: AdaBoostParams, n_classes: int) -> list[int | None]:
    if params.max_depth != "auto":
        return [params.max_depth]
    depths = [math.ceil(math.log2(n_classes))]  # A tree needs a leaf for each class.
    while depths[-1] < DEEPEST:
        depths.append(min(2 * depths[-1], DEEPEST))
    return [*depths]


def settle(data: TrainingData, params: AdaBoostParams) -> tuple[AdaBoostParams, tuple[Choice, ...]]:
    """The parameters with numbers in place of `auto`, and the choices made."""
    chosen = choose_size(data, params) if params.left_open else ()
    return with_choices(params, chosen), chosen


def fit_and_score(
    learner: Learner, rows: Rows, splits: InnerSplits, progress: Progress
) -> ScoredFit:
    """Refits, whose shares are then shifted to lie where the final model's do.

    Two AdaBoost fits of the same data rank rows alike, but one's shares can all lie a little above
    the other's. Calibration is steep, so it would turn that into a wrong mean probability.
    """
    if splits.folds and len(rows.labels) > MOST_ROWS_FOR_FOLDS:
        fit = replace(learner, learn=_learn_with_fold_model).fit(rows, splits, progress)
        scored = scored_by(fit.fold_models, fit, rows, learner.n_jobs)
    else:
        scored = parallel_refits(learner, rows, splits, progress)
    if (shares := scored.shares) is not None:
        for predictor, held in scored.fold_models:
            seen_by_both = sample_to_compare(rows.matrix, ~held)
            gaps = scored.fit.predictor.predict(seen_by_both) - predictor.predict(seen_by_both)
            shares[held] = as_shares((shares[held] + gaps.mean(axis=0)).clip(0))
    return scored


def _learn_with_fold_model(data: TrainingData, params: AdaBoostParams) -> FitResult:
    """Rounds follow one another, which leaves a second thread free to fit without a holdout."""
    params, chosen = settle(data, params)
    held = data.tuning_holdout()
    fit, refit = in_threads(partial(boost, params=params), [data, data.take(~held)], data.n_jobs)
    return fit._replace(chosen=chosen, fold_models=(FoldModel(refit.predictor, held),))


class AdaBoostClassifier(Classifier):
    """AdaBoost.M1 and SAMME. `AdaBoostParams` describes the parameters."""

    Params = AdaBoostParams

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        coefficient: str = "zhu",
        resample: bool = False,
        learning_rate: float = 1.0,
        max_depth: int | str | None = "auto",
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        cp: float = 0.0,
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store_arguments(locals())

    @staticmethod
    def learn(data: TrainingData, params: AdaBoostParams) -> FitResult:
        params, chosen = settle(data, params)
        return boost(data, params)._replace(chosen=chosen)


ADABOOST = Algorithm(
    "adaboost",
    "Small trees, each made to mend the mistakes of those before.",
    AdaBoostClassifier,
    fit_and_score,
    {"n_estimators": 100, "max_depth": 1, "coefficient": "breiman", "resample": True},
    {"learning_rate": [0.1, 0.3, 1.0], "max_depth": [1, 2, 4, 12], "n_estimators": [300]},
)
