"""Bagging: each member learns from its own bootstrap sample, and their answers are averaged."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.bootstrapping import BootstrapParams, bag, bag_trees
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.network_fitting import Layers, NetworkData
from service.ml.algorithms.out_of_sample import out_of_bag
from service.ml.algorithms.params import TreeParams
from service.runtime.arrays import Array

OF_TREES = [name for name in TreeParams.model_fields if name != "class_weight"]


class BaggingParams(BootstrapParams):
    """Parameters of `bagging`."""

    base: Literal["tree", "mlp", "logistic", "lda"] = Field(
        "tree",
        description="The kind of member: a tree, a neural network with one hidden layer, logistic "
        "regression, or linear discriminant analysis.",
    )

    @model_validator(mode="after")
    def _fits_the_base(self) -> Self:
        for name in OF_TREES:
            if self.base != "tree" and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"`{name}` is for trees, and the base is `{self.base}`")
        return self

    @property
    def can_be_monotone(self) -> bool:
        return self.base == "tree"


def bag_networks(data: TrainingData, params: BaggingParams) -> FitResult:
    """Bags logistic regressions, discriminants or neural networks."""
    encoded = NetworkData(data)

    def fit(weights: Array, stream: Array) -> Layers:
        return encoded.fit(params.base, weights, int(stream[0]))

    # One thread: these learners hold the GIL.
    voting_members, bags = bag(data._replace(n_jobs=1), params, fit, encoded.misclassified)
    members, votes = zip(*voting_members, strict=True)
    return FitResult(encoded.join(members, votes, vote=params.aggregation != "mean"), None, bags)


class BaggingClassifier(Classifier):
    """Bagged trees, networks or linear models. `BaggingParams` describes the parameters."""

    Params = BaggingParams

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        base: str = "tree",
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
    def learn(data: TrainingData, params: BaggingParams) -> FitResult:
        return bag_trees(data, params) if params.base == "tree" else bag_networks(data, params)


BAGGING = Algorithm(
    "bagging",
    "Deep trees, each on a sample of the rows.",
    BaggingClassifier,
    out_of_bag,
    {
        "n_estimators": 50,
        "max_depth": 10,
        "min_samples_split": 5,
        "min_samples_leaf": 2,
        "aggregation": "vote",
    },
)
