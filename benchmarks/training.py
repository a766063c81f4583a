"""Fitting, in process and on one thread, with the held-out AUC beside each time."""

from functools import partial

import ydf
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from sklearnex.ensemble import RandomForestClassifier as IntelForest

from benchmarks import data
from benchmarks.report import duration, show, timed
from service.estimators import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from service.ml.evaluation.importance import measure_importance
from service.ml.predictors.base import ShuffleRows
from service.ml.training.warming import warm_kernels


class YdfForest:
    def __init__(self, n_trees):
        same_work = {"min_examples": 5, "max_depth": -1, "winner_take_all": False}
        options = {"compute_oob_performances": False, "discretize_numerical_columns": True}
        self._learner = ydf.RandomForestLearner(
            "y", num_trees=n_trees, num_threads=1, **same_work, **options
        )

    def fit(self, matrix, labels):
        self._model = self._learner.train(data.as_frame(matrix, labels), verbose=0)

    def predict_proba(self, matrix):
        return self._model.predict(data.as_frame(matrix, 0))[:, None]


def measured(model, training, held_out, repeats):
    seconds, _ = timed(partial(model.fit, *training), repeats)
    auc = roc_auc_score(held_out[1], model.predict_proba(held_out[0])[:, -1])
    return seconds, f"{duration(seconds)}, AUC {auc:.3f}"


def compare(name, training, held_out, n_trees):
    one = {"random_state": 0, "n_jobs": 1}
    forest, half = {"min_samples_leaf": 5, **one}, n_trees // 2
    contests = {
        f"Forest, {n_trees} trees, leaf 5": (
            RandomForestClassifier(n_trees, max_features="sqrt", **forest),
            ("scikit-learn", ensemble.RandomForestClassifier(n_trees, **forest), 10),
            ("sklearnex", IntelForest(n_trees, **forest), 2),
            ("YDF", YdfForest(n_trees), 2),
        ),
        f"Bagging, {half} trees, depth 10": (
            BaggingClassifier(half, max_depth=10, min_samples_leaf=1, **one),
            (
                "scikit-learn",
                ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=10), half, **one),
                20,
            ),
            ("sklearnex", IntelForest(half, max_depth=10, max_features=None, **one), 2),
        ),
        f"AdaBoost, {n_trees} stumps": (
            AdaBoostClassifier(n_trees, max_depth=1, **one),
            ("scikit-learn", ensemble.AdaBoostClassifier(n_estimators=n_trees, random_state=0), 20),
        ),
    }
    for work, (model, *peers) in contests.items():
        work = f"{work}; {name}"
        seconds, ours = measured(model, training, held_out, repeats=5)
        for peer, rival, target in peers:
            rival_seconds, theirs = measured(
                rival, training, held_out, 3 if peer == "sklearnex" else 1
            )
            show(work, ours, f"{peer} {theirs}", rival_seconds / seconds, target)
        if len(model.bags_):
            two, _ = timed(partial(model.set_params(n_jobs=2).fit, *training), 5)
            show(
                f"{work}: two threads",
                duration(two),
                f"one {duration(seconds)}",
                seconds / two,
                1.7,
            )
        if isinstance(model, RandomForestClassifier):
            names = list(map(str, range(model.n_features_in_)))
            probe = ShuffleRows(*training, None, model.bags_)
            spent, _ = timed(
                partial(
                    measure_importance,
                    model.predictor_,
                    names,
                    None,
                    probe,
                    model.precedence_,
                    0,
                    1,
                )
            )
            show(
                f"{work}: OOB importance",
                duration(spent),
                f"the fit {duration(seconds)}",
                spent / seconds,
                at_most=1,
            )


def run():
    warm_kernels()
    if taiwan := data.taiwan():
        compare("Taiwan 21k x 23", *data.split(*taiwan, 21_000), n_trees=100)
    compare("generated 100k x 40", *data.split(*data.generated(130_000), 100_000), n_trees=20)
