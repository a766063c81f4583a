"""Fitting, in process and on one thread, with the held-out AUC beside each time."""

from functools import partial

from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks import data
from benchmarks.report import duration, show, timed
from service.estimators import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from service.ml.warming import warm_kernels


def measured(model, training, held_out, repeats):
    seconds, _ = timed(partial(model.set_params(random_state=0).fit, *training), repeats)
    auc = roc_auc_score(held_out[1], model.predict_proba(held_out[0])[:, 1])
    return seconds, f"{duration(seconds)}, AUC {auc:.3f}"


def compare(name, training, held_out, n_trees):
    contests = [
        (
            f"Forest, {n_trees} trees, leaf 5",
            RandomForestClassifier(n_trees, min_samples_leaf=5),
            [("scikit-learn", ensemble.RandomForestClassifier(n_trees, min_samples_leaf=5), 10)],
        ),
        (
            f"Bagging, {n_trees // 2} trees, depth 10",
            BaggingClassifier(n_trees // 2, max_depth=10, min_samples_leaf=1),
            [
                (
                    "scikit-learn",
                    ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=10), n_trees // 2),
                    20,
                )
            ],
        ),
        (
            f"AdaBoost, {n_trees} stumps",
            AdaBoostClassifier(n_trees, max_depth=1, learning_rate=1.0),
            [("scikit-learn", ensemble.AdaBoostClassifier(n_estimators=n_trees), 20)],
        ),
    ]
    for work, model, peers in contests:
        seconds, ours = measured(model, training, held_out, repeats=5)
        for peer, rival, target in peers:
            rival_seconds, theirs = measured(rival, training, held_out, repeats=2)
            show(f"{work}; {name}", ours, f"{peer} {theirs}", rival_seconds / seconds, target)


def run():
    warm_kernels()
    if taiwan := data.taiwan():
        compare("Taiwan 21k x 23", *data.split(*taiwan, 21_000), n_trees=100)
    compare("generated 100k x 40", *data.split(*data.generated(130_000), 100_000), n_trees=20)
