"""Held-out AUC, log loss and time with default settings, beside the peers' on the same splits."""

import time
from functools import partial

import catboost
import lightgbm
import numpy as np
from sklearn import ensemble

from benchmarks import credit_sets, services
from benchmarks.report import TABLE_HEAD, duration, show
from service.ml.evaluation.metrics import Scored, log_loss
from service.ml.evaluation.ranking import macro_auc
from tests.support.data import as_csv
from tests.support.server import ok

DEFAULT, BOOSTING = "Woodlot", "Woodlot `gradient_boosting`"


def woodlot(api, training, held_out, route="models", **request):
    """The whole job, with its metrics, calibration and importance."""
    body = {
        "dataset": api.upload(as_csv(training))["id"],
        "target": "y",
        "validation": {"method": "none"},
    }
    began = time.perf_counter()
    made = ok(api.post(f"/v1/{route}?wait=300", json=body | request), 201)
    seconds, model = time.perf_counter() - began, made.get("best_model", made["id"])
    parts = (held_out[first : first + 50_000] for first in range(0, len(held_out), 50_000))
    return np.vstack([api.score(model, as_csv(part)) for part in parts]), seconds


def peer(make, prepare, training, held_out):
    features = prepare(training.drop(columns="y"))
    began = time.perf_counter()
    model = make(features).fit(features, training["y"])
    seconds = time.perf_counter() - began
    return model.predict_proba(prepare(held_out.drop(columns="y"))), seconds


def levels_of(frame):
    return list(frame.select_dtypes(exclude="number"))


def as_codes(frame, above=0):
    return frame.assign(
        **{n: frame[n].cat.codes for n in levels_of(frame) if len(frame[n].cat.categories) > above}
    )


def as_texts(frame):
    return frame.assign(
        **{name: frame[name].astype(object).fillna("") for name in levels_of(frame)}
    )


PEERS = {
    "scikit-learn forest": partial(
        peer,
        lambda x: ensemble.RandomForestClassifier(
            500 if len(x) < 15_000 else 200, n_jobs=2, random_state=0
        ),
        as_codes,
    ),
    "scikit-learn boosting": partial(
        peer,
        lambda x: ensemble.HistGradientBoostingClassifier(random_state=0),
        partial(as_codes, above=255),
    ),
    "LightGBM": partial(
        peer, lambda x: lightgbm.LGBMClassifier(verbose=-1, random_state=0), lambda frame: frame
    ),
    "CatBoost": partial(
        peer,
        lambda x: catboost.CatBoostClassifier(
            cat_features=levels_of(x), verbose=0, allow_writing_files=False
        ),
        as_texts,
    ),
}


def table(sources, contestants):
    """Prints a line for each set. Returns each contestant's AUC, log loss and time, by set."""
    print(
        f"| Data (splits): AUC, log loss, seconds | {' | '.join(contestants)} "
        f"|\n|{'---|' * (len(contestants) + 1)}"
    )
    results = []
    for name, source in sources.items():
        if (frame := credit_sets.frame_of(source)) is None:
            continue
        figures = []
        for training, held_out in credit_sets.splits_of(frame, source.splits):
            runs = (contestant(training, held_out) for contestant in contestants.values())
            scored = (
                (Scored(probabilities, held_out["y"].to_numpy()), spent)
                for probabilities, spent in runs
            )
            figures.append([(macro_auc(*own), log_loss(own), spent) for own, spent in scored])
        results.append(np.mean(figures, axis=0))
        cells = (f"{auc:.3f}, {loss:.3f}, {spent:.1f}" for auc, loss, spent in results[-1])
        print(f"| {name} ({source.splits}) | {' | '.join(cells)} |", flush=True)
    print()
    return (
        dict(zip(contestants, np.transpose(results, (1, 2, 0)), strict=True)) if results else None
    )


def ours(api):
    algorithms = {
        f"Woodlot `{name}`": partial(woodlot, api, algorithm=name)
        for name in ("gradient_boosting", "adaboost")
    }
    return {DEFAULT: partial(woodlot, api), **algorithms}


def run():
    with services.woodlot() as server:
        found = table(credit_sets.HEADLINE, ours(server.api) | PEERS)
    if found is None:
        return
    print(TABLE_HEAD)
    for name, rival in ((DEFAULT, "CatBoost"), (BOOSTING, "LightGBM")):
        auc, theirs = found[name][0].mean(), found[rival][0].mean()
        show(f"{name}: mean AUC, ahead by", f"{auc:.4f}", f"{rival} {theirs:.4f}", auc - theirs, 0)
    gap = (np.max([found[name][0] for name in PEERS], axis=0) - found[DEFAULT][0]).max()
    show("Furthest behind the best peer", "", "", gap, at_most=0.01)
    spent, theirs = found[DEFAULT][2].sum(), found["CatBoost"][2].sum()
    show(
        "Whole jobs, summed",
        duration(spent),
        f"CatBoost's fits {duration(theirs)}",
        spent / theirs,
        at_most=0.25,
    )


def run_other_sets():
    with services.woodlot() as server:
        table(credit_sets.OTHERS, ours(server.api) | PEERS)


def run_searches():
    with services.woodlot() as server:
        found = table(
            credit_sets.HEADLINE, {"search": partial(woodlot, server.api, route="searches")}
        )
    if found:
        print(TABLE_HEAD)
        show("A 60-second search: mean AUC", "", "", found["search"][0].mean(), 0.839)
