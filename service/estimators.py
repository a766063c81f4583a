"""The scikit-learn estimators, for use without the server."""

from service.ml.algorithms.adaboost import AdaBoostClassifier
from service.ml.algorithms.bagging import BaggingClassifier
from service.ml.algorithms.gradient_boosting import GradientBoostingClassifier
from service.ml.algorithms.logistic import LogisticClassifier
from service.ml.algorithms.random_forest import RandomForestClassifier
from service.ml.algorithms.tree import TreeClassifier

__all__ = [
    "AdaBoostClassifier",
    "BaggingClassifier",
    "GradientBoostingClassifier",
    "LogisticClassifier",
    "RandomForestClassifier",
    "TreeClassifier",
]
