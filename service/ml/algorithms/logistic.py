"""Logistic regression: the baseline that any other model has to beat."""

from typing import Any

from service.ml.algorithms.algorithm import Algorithm
from service.ml.algorithms.base import FitResult, TrainingData
from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.network_fitting import NetworkData
from service.ml.algorithms.out_of_sample import refits
from service.ml.algorithms.params import Params


class LogisticParams(Params):
    """Parameters of `logistic`."""

    @property
    def can_be_monotone(self) -> bool:
        return False


class LogisticClassifier(Classifier):
    """Logistic regression with a light ridge penalty.

    Numbers are scaled once their outliers are cut off, and each level of a factor is an input.
    """

    Params = LogisticParams

    def __init__(
        self,
        *,
        class_weight: Any = None,
        categorical_features: Any = None,
        special_values: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store_arguments(locals())

    @staticmethod
    def learn(data: TrainingData, params: LogisticParams) -> FitResult:
        encoded = NetworkData(data)
        member = encoded.fit("logistic", data.weights, seed=0)
        return FitResult(encoded.join([member], [1.0], vote=False), None)


LOGISTIC = Algorithm(
    "logistic", "Logistic regression, as a baseline.", LogisticClassifier, refits, {}
)
