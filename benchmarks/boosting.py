"""Gradient boosting in process, with binning, beside XGBoost and LightGBM at the same settings."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import xgboost

from benchmarks import data
from benchmarks.report import duration, show, timed
from service.estimators import GradientBoostingClassifier
from service.ml.evaluation.ranking import macro_auc
from service.ml.training.warming import warm_job_kernels, warm_kernels


def with_factors(n_rows):
    """Ten numbers, and twenty factors of 3 to 500 levels that are shuffled cuts of numbers."""
    matrix, labels = data.generated(n_rows, 30)
    random = np.random.default_rng(0)
    for at, n_levels in enumerate([3, 5, 8, 12, 16] * 3 + [30, 50, 100, 200, 500]):
        ranks = matrix[:, at].argsort().argsort()
        matrix[:, at] = random.permutation(n_levels)[ranks * n_levels // n_rows]
    return matrix, labels


def contestants(n_rounds, factors, n_jobs):
    same = {"n_estimators": n_rounds, "learning_rate": 0.1, "n_jobs": n_jobs, "random_state": 0}
    ours = {"max_features": 1.0, "early_stopping": False, "categorical_features": factors}
    best_first = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    return {
        "Woodlot": GradientBoostingClassifier(**ours, **same),
        "XGBoost": xgboost.XGBClassifier(
            **best_first, reg_lambda=3, enable_categorical=True, **same
        ),
        "LightGBM": lightgbm.LGBMClassifier(reg_lambda=3, verbose=-1, **same),
    }


def compare(name, matrix, labels, n_training, n_rounds, factors=(), n_turns=2):
    frame = pd.DataFrame(matrix).add_prefix("x")
    frame = frame.astype({f"x{at}": int for at in factors}).astype(
        {f"x{at}": "category" for at in factors}
    )
    for n_jobs, target in ((1, 2), (2, 1)):
        results, models = {}, contestants(n_rounds, list(factors), n_jobs)
        # They take turns, so that a slow spell of the machine does not fall on one of them alone.
        for who, model in [*models.items()] * n_turns:
            rows = frame if factors and who != "Woodlot" else matrix
            seconds, _ = timed(partial(model.fit, rows[:n_training], labels[:n_training]), 1)
            auc = macro_auc(model.predict_proba(rows[n_training:]), labels[n_training:], None)
            turn = seconds, f"{duration(seconds)}, AUC {auc:.4f}"
            results[who] = min(results.get(who, turn), turn)
        seconds, ours = results.pop("Woodlot")
        against = "; ".join(f"{who} {figures}" for who, (_, figures) in results.items())
        work = f"{name}, {n_rounds} rounds" + ", two threads" * (n_jobs == 2)
        show(work, ours, against, min(results.values())[0] / seconds, target)


def run():
    warm_kernels()
    warm_job_kernels()
    if taiwan := data.taiwan():
        compare("Taiwan 21k x 23", *taiwan, 21_000, 200, n_turns=5)
    compare("Tall, 1M x 20", *data.generated(1_100_000, 20), 1_000_000, 50)
    compare("Wide, 5k x 2,000", *data.generated(8_000, 2_000), 5_000, 30)
    compare("20 factors, 100k x 30", *with_factors(130_000), 100_000, 100, range(20))
    many = data.generated(26_000, 20, n_classes=26, n_clusters_per_class=1)
    compare("26 classes, 20k x 20", *many, 20_000, 20)
