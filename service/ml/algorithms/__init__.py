"""The algorithms, listed once. Request schemas, examples and tests derive from this list."""

from service.ml.algorithms.adaboost import ADABOOST, AdaBoostClassifier
from service.ml.algorithms.bagging import BAGGING, BaggingClassifier
from service.ml.algorithms.random_forest import RANDOM_FOREST, RandomForestClassifier

ALGORITHMS = {algorithm.name: algorithm for algorithm in (RANDOM_FOREST, BAGGING, ADABOOST)}
DEFAULT_ALGORITHM = RANDOM_FOREST.name

__all__ = [
    "ALGORITHMS",
    "DEFAULT_ALGORITHM",
    "AdaBoostClassifier",
    "BaggingClassifier",
    "RandomForestClassifier",
]
