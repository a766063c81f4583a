"""Scoring and explaining, in process and on one thread. Peers fit the same settings."""

from functools import partial

import numpy as np
from sklearn import ensemble
from sklearnex.ensemble import RandomForestClassifier as IntelForest

from benchmarks import data, onnx_peer
from benchmarks.report import duration, show, timed
from service.estimators import RandomForestClassifier
from service.ml.features.binning import apply_bins
from tests.support.shap_trees import for_shap


def compare(training, rows, n_trees, leaf):
    settings = {"n_estimators": n_trees, "min_samples_leaf": leaf, "random_state": 0, "n_jobs": 1}
    predictor = RandomForestClassifier(**settings).fit(*training).predictor_
    session = onnx_peer.session_for(
        ensemble.RandomForestClassifier(**settings | {"n_jobs": -1}).fit(*training)
    )
    intel, narrow = IntelForest(**settings).fit(*training), rows.astype(np.float32)
    forest = f"{n_trees} trees, {len(predictor.forest.nodes) // 1000}k nodes"

    def against(work, ours, n_rows, *peers):
        seconds = timed(ours, 5)[0] / n_rows
        for name, theirs, target in peers:
            spent = timed(theirs)[0] / n_rows
            show(
                f"{work}; {forest}",
                duration(seconds),
                f"{name} {duration(spent)}",
                spent / seconds,
                target,
            )

    against(
        "A row in a batch",
        partial(predictor.predict, rows),
        len(rows),
        ("ONNX Runtime", partial(session.run, None, {"x": narrow}), 3),
        ("sklearnex", partial(intel.predict_proba, narrow), 2),
    )
    few = rows[:5]
    shap = partial(
        for_shap(predictor, 1).shap_values,
        apply_bins(predictor.bins, few) * 1.0,
        check_additivity=False,
    )
    against(
        "Explaining a row",
        partial(predictor.explainer(1).contributions, few),
        len(few),
        ("shap", shap, 5),
    )


def run():
    training, (rows, _) = data.split(*data.generated(20_700), 700)
    compare(training, rows, n_trees=500, leaf=1)
    training, (rows, _) = data.split(*(data.taiwan() or data.generated(30_000)), 21_000)
    compare(training, rows, n_trees=200, leaf=5)
