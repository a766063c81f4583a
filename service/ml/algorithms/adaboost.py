"""AdaBoost: small trees in turn, each attending to the rows that the last ones got wrong."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field

from service.ml.algorithms.base import Algorithm, Classifier, Fit, Task
from service.ml.algorithms.params import MaxDepth, NEstimators, TreeParams
from service.ml.algorithms.tree_fitting import BinnedTask
from service.ml.trees.forest import Tree
from service.ml.trees.growing import Grower
from service.ml.trees.sampling import new_stream

NUDGE = 0.001  # As in adabag: how far an error of zero or of chance is moved, to stay finite.
ROUNDING = 1e-12


class AdaBoostParams(TreeParams):
    """Parameters of `adaboost`."""

    n_estimators: NEstimators = 100
    max_depth: MaxDepth = 1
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


def tree_weight(error: float, n_classes: int, params: AdaBoostParams) -> float:
    log_odds = math.log1p(-error) - math.log(error)
    weight = {
        "breiman": log_odds / 2,
        "freund": log_odds,
        "zhu": log_odds + math.log(n_classes - 1),
    }
    return params.learning_rate * weight[params.coefficient]


def boost(task: Task, params: AdaBoostParams) -> Fit:
    binned, n_rows, n_classes = BinnedTask(task), len(task.labels), len(np.unique(task.labels))
    grower = Grower(binned.data, binned.rules(params, vote=True))
    chance = 1 - 1 / n_classes if params.coefficient == "zhu" else 0.5
    weights = first_weights = task.weights / task.weights.sum()
    trees: list[Tree] = []
    votes: list[float] = []
    stop_reason = None
    while len(trees) < params.n_estimators and stop_reason is None:
        shown = task.random.multinomial(n_rows, weights) * 1.0 if params.resample else weights
        tree = grower.grow(shown, new_stream(0))
        wrong = binned.misclassified(tree)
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
        trees.append(tree)
        votes.append(vote)
        task.progress(len(trees) / params.n_estimators)
    return Fit(*binned.join(trees, votes), stop_reason=stop_reason)


class AdaBoostClassifier(Classifier):
    """AdaBoost.M1 and SAMME. `AdaBoostParams` describes the parameters."""

    Params = AdaBoostParams

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        coefficient: str = "zhu",
        resample: bool = False,
        learning_rate: float = 1.0,
        max_depth: int | None = 1,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        cp: float = 0.0,
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _fit(self, task: Task, params: AdaBoostParams) -> Fit:
        return boost(task, params)


ADABOOST = Algorithm(
    "adaboost",
    "AdaBoost: 100 stumps, here with adabag's coefficient and resampling",
    AdaBoostClassifier,
    {"n_estimators": 100, "max_depth": 1, "coefficient": "breiman", "resample": True},
)
