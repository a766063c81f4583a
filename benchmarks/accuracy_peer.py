"""Fits one peer at its defaults, on one thread, in whichever environment has it installed.

Usage: accuracy_peer.py PEER FOLDER. The folder holds `training.csv`, `held_out.csv` and
`factors.json`, and gets `result.npz`. It imports nothing of Woodlot.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def catboost(training, held_out, factors):
    from catboost import CatBoostClassifier

    training, held_out = (f.fillna(dict.fromkeys(factors, "")) for f in (training, held_out))
    model = CatBoostClassifier(
        cat_features=factors, thread_count=1, verbose=0, allow_writing_files=False
    )
    began = time.process_time()
    model.fit(training.drop(columns="y"), training["y"])
    return {"seconds": time.process_time() - began, "probabilities": model.predict_proba(held_out)}


def autogluon(training, held_out, factors):
    """`medium_quality`, without its neural networks."""
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor("y", eval_metric="roc_auc", path=folder, verbosity=1)
        began = time.process_time()
        model.fit(
            training,
            presets="medium_quality",
            excluded_model_types=["NN_TORCH", "FASTAI"],
            num_cpus=1,
        )
        seconds = time.process_time() - began
        return {"seconds": seconds, "probabilities": model.predict_proba(held_out).to_numpy()}


def optbinning(training, held_out, factors):
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    training, held_out = (f.astype(dict.fromkeys(factors, object)) for f in (training, held_out))
    binning = BinningProcess(list(held_out), categorical_variables=factors)
    model = Scorecard(binning, LogisticRegression(max_iter=1000))
    began = time.process_time()
    model.fit(training.drop(columns="y"), training["y"], metric_missing="empirical")
    seconds, table = time.process_time() - began, model.table("detailed")
    probabilities = model.predict_proba(held_out)
    return {"seconds": seconds, "probabilities": probabilities, "bins": (table["Count"] > 0).sum()}


if __name__ == "__main__":
    peer, folder = globals()[sys.argv[1]], Path(sys.argv[2])
    factors = json.loads((folder / "factors.json").read_text())
    training, held_out = (
        pd.read_csv(
            folder / name, dtype=dict.fromkeys(factors, str), keep_default_na=False, na_values=""
        )
        for name in ("training.csv", "held_out.csv")
    )
    np.savez(folder / "result.npz", **peer(training, held_out.drop(columns="y"), factors))
