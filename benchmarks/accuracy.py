"""Held-out AUC, log loss and time at default settings, beside AutoGluon, CatBoost and optbinning.

Everything runs on one thread. Our time is the whole job's; a peer's is the CPU time of its fit.
"""

from functools import partial

from benchmarks import accuracy_peers, credit_sets, quality, services
from benchmarks.report import TABLE_HEAD, duration, show

SETS = {
    name: (source := (credit_sets.HEADLINE | credit_sets.OTHERS)[name])._replace(
        splits=min(source.splits, 3)
    )
    for name in ("German", "HMEQ", "Taiwan", "Telco", "Bank", "Flights", "Adult", "Lending Club")
}
OURS = ("blend", "gradient_boosting", "random_forest", "scorecard")
PEERS = {"AutoGluon": "autogluon", "CatBoost": "catboost", "optbinning": "optbinning"}
AUC, SECONDS = 0, 2


def run():
    bins = {"scorecard": [], "optbinning": []}

    def peer(name, training, held_out):
        result = accuracy_peers.result_of(name, training, held_out)
        if "bins" in result:
            bins[name].append(result["bins"])
        return result["probabilities"], result["seconds"]

    def scorecard(api, training, held_out):
        result = quality.woodlot(api, training, held_out, algorithm="scorecard")
        newest = api.get("/v1/models?limit=1").json()["data"][0]["id"]
        features = api.part(newest, "scorecard", label=1)["features"]
        bins["scorecard"].append(sum(b["rows"] > 0 for f in features for b in f["bins"]))
        return result

    with services.woodlot(threads=1) as server:
        contestants = {name: partial(quality.woodlot, server.api, algorithm=name) for name in OURS}
        contestants["scorecard"] = partial(scorecard, server.api)
        contestants |= {shown: partial(peer, name) for shown, name in PEERS.items()}
        figures = quality.table(SETS, contestants)
    if figures:
        _show_targets(figures)
        ours, theirs = map(sum, bins.values())
        show("scorecard: bins", str(ours), f"optbinning {theirs}", ours / theirs, at_most=1)


def _show_targets(figures):
    print(TABLE_HEAD)
    for name, rival, least in (
        ("blend", "CatBoost", 0.004),
        ("blend", "AutoGluon", 0),
        ("gradient_boosting", "CatBoost", 0),
        ("scorecard", "optbinning", 0.003),
    ):
        ours, theirs = figures[name][AUC].mean(), figures[rival][AUC].mean()
        show(
            f"{name}: mean AUC, ahead by",
            f"{ours:.4f}",
            f"{rival} {theirs:.4f}",
            ours - theirs,
            least,
        )
    for name, most in (("blend", 0.003), ("random_forest", 0.012)):
        gaps = figures["CatBoost"][AUC] - figures[name][AUC]
        show(
            f"{name}: furthest behind",
            list(SETS)[gaps.argmax()],
            "CatBoost",
            gaps.max(),
            at_most=most,
        )
    for name, rival, least in (
        ("blend", "CatBoost", 2),
        ("blend", "AutoGluon", 10),
        ("scorecard", "optbinning", 3),
    ):
        ours, theirs = figures[name][SECONDS], figures[rival][SECONDS]
        against = f"{rival} {duration(theirs.sum())}"
        show(
            f"{name}: jobs, summed", duration(ours.sum()), against, theirs.sum() / ours.sum(), least
        )
        worst = (theirs / ours).argmin()
        against = f"{rival} {duration(theirs[worst])}"
        work = f"{name}: at its worst, {list(SETS)[worst]}"
        show(work, duration(ours[worst]), against, theirs[worst] / ours[worst], least)
