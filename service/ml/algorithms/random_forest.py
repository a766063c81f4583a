"""Random forest: bagged trees that each try only a few random features at every node."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.bootstrapping import BootstrapParams, bag_trees
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.out_of_sample import out_of_bag
from service.ml.algorithms.params import NEstimators

MOST_AUTO_SHARE, MOST_AUTO_COUNTS = 0.8, 3  # Each doubling doubles the time too.


class RandomForestParams(BootstrapParams):
    """Parameters of `random_forest`."""

    n_estimators: NEstimators = 500
    max_features: (
        Literal["auto", "sqrt", "log2"]
        | Annotated[int, Field(ge=1, le=10**6)]
        | Annotated[float, Field(gt=0, le=1)]
    ) = Field(
        "auto",
        description="How many features each node tries: `sqrt` or `log2` of their number, a "
        "whole number of them, or a share such as 0.5. `auto` starts from `sqrt`, and doubles it "
        "while that clearly helps out of bag.",
    )

    def feature_counts(self, n_features: int, n_columns: int) -> list[int]:
        if isinstance(setting := self.max_features, str):
            wanted = math.log2(n_features) if setting == "log2" else math.sqrt(n_features)
        else:
            wanted = setting if isinstance(setting, int) else setting * n_features
        counts = [min(max(int(wanted), 1), n_features)]
        while setting == "auto" and 2 * counts[-1] <= MOST_AUTO_SHARE * n_features:
            counts.append(2 * counts[-1])
        return counts[:MOST_AUTO_COUNTS]


class RandomForestClassifier(Classifier):
    """Breiman's random forest. `RandomForestParams` describes the parameters."""

    Params = RandomForestParams

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: str | float | None = "auto",
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int | str = "auto",
        cp: float = 0.0,
        max_samples: str | float | None = "auto",
        aggregation: str = "mean",
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store_arguments(locals())

    @staticmethod
    def learn(data: TrainingData, params: RandomForestParams) -> FitResult:
        return bag_trees(data, params)


RANDOM_FOREST = Algorithm(
    "random_forest",
    "Many varied trees. Quick, and sound without tuning.",
    RandomForestClassifier,
    out_of_bag,
    {"n_estimators": 300, "max_features": "sqrt"},
    {"max_features": [0.1, 0.3, 0.5], "max_samples": [0.5, 1.0]},
)
