"""The scikit-learn estimators, for use without the server."""

from service.ml.algorithms.adaboost import AdaBoostClassifier
from service.ml.algorithms.bagging import BaggingClassifier
from service.ml.algorithms.blend import BlendClassifier
from service.ml.algorithms.gradient_boosting import GradientBoostingClassifier
from service.ml.algorithms.logistic import LogisticClassifier
from service.ml.algorithms.random_forest import RandomForestClassifier
from service.ml.algorithms.scorecard import ScorecardClassifier
from service.ml.algorithms.tree import TreeClassifier

__all__ = [
    "AdaBoostClassifier",
    "BaggingClassifier",
    "BlendClassifier",
    "GradientBoostingClassifier",
    "LogisticClassifier",
    "RandomForestClassifier",
    "ScorecardClassifier",
    "TreeClassifier",
]
