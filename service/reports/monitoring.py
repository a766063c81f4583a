"""The chart of a deployment's drift and live calibration."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from service.credit.performance import Performance
from service.ml.evaluation.drift import Drift
from service.reports.charts import diagonal
from service.reports.drawing import BLUE, GREEN, MUTED, RUST, plain

STABLE, SHIFTED = 0.10, 0.25
AMBER = "#d9b44a"


def draw(figure: Figure, numbers: tuple[Drift, Performance | None, Performance | None]) -> None:
    drift, champion, challenger = numbers
    if drift.score_psi is None and drift.features[0].psi is None:
        figure.set_size_inches(7.5, 1)
        figure.text(0.5, 0.5, drift.warnings[0]["message"], ha="center")
        return
    figure.set_size_inches(11 if champion else 7.5, 3.6)
    scores, features, *live = figure.subplots(1, 3 if champion else 2)

    places = np.arange(len(drift.scores))
    scores.bar(
        places - 0.2, [b.expected for b in drift.scores], 0.4, color=MUTED, label="At training"
    )
    scores.bar(places + 0.2, [b.actual for b in drift.scores], 0.4, color=GREEN, label="Now")
    scores.set_xticks(places, [f"{b.start:.2g}" for b in drift.scores], rotation=45)
    title = (
        "No baseline of scores" if drift.score_psi is None else f"Score PSI {drift.score_psi:.3f}"
    )
    scores.set(title=title, xlabel="Probability of the bad class, from", ylabel="Decisions")
    scores.yaxis.set_major_formatter(PercentFormatter(1))
    scores.margins(y=0.2)
    scores.legend(ncols=2, loc="upper left")

    worst = drift.features[:12][::-1]
    values = [feature.psi or 0 for feature in worst]
    colours = [RUST if psi > SHIFTED else AMBER if psi > STABLE else GREEN for psi in values]
    features.barh(
        range(len(worst)), values, color=colours, tick_label=[plain(f.name, 20) for f in worst]
    )
    features.set(title="Feature PSI")
    for band in (STABLE, SHIFTED):
        features.axvline(band, color=MUTED, linewidth=1, linestyle="--")

    for axes in live:
        for name, found, colour in (
            ("Champion", champion, GREEN),
            ("Challenger", challenger, BLUE),
        ):
            if found:
                label = (
                    name if found.auc is None else f"{name}: AUC {found.auc:.3f}, KS {found.ks:.3f}"
                )
                points = zip(
                    *((band.predicted, band.observed) for band in found.calibration), strict=True
                )
                axes.plot(*points, color=colour, marker="o", markersize=4, label=label)
        diagonal(axes, min(max(*axes.get_xlim(), *axes.get_ylim()), 1))
        axes.set(title="Live calibration", xlabel="Predicted bad rate", ylabel="Observed")
        axes.legend(loc="upper left")
