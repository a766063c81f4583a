"""The algorithms, listed once. Request schemas, examples and tests derive from this list."""

from service.ml.algorithms.adaboost import ADABOOST
from service.ml.algorithms.bagging import BAGGING
from service.ml.algorithms.blend import BLEND
from service.ml.algorithms.gradient_boosting import GRADIENT_BOOSTING
from service.ml.algorithms.logistic import LOGISTIC
from service.ml.algorithms.random_forest import RANDOM_FOREST
from service.ml.algorithms.scorecard import SCORECARD
from service.ml.algorithms.tree import TREE

ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in (
        RANDOM_FOREST,
        BAGGING,
        ADABOOST,
        GRADIENT_BOOSTING,
        BLEND,
        SCORECARD,
        TREE,
        LOGISTIC,
    )
}
DEFAULT_ALGORITHM = RANDOM_FOREST.name
