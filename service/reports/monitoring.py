"""The chart of a deployment's drift and live calibration."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from service.credit.performance import Performance
from service.ml.evaluation.drift import Drift
from service.reports.charts import diagonal
from service.reports.drawing import BLUE, GREEN, MUTED, RUST, safe_label

STABLE, SHIFTED = 0.10, 0.25  # The customary thresholds of the population stability index (PSI).
AMBER = "#d9b44a"


def draw(figure: Figure, numbers: tuple[Drift, Performance | None, Performance | None]) -> None:
    """Draws score drift, feature drift and, once there are outcomes, live calibration.

    `numbers` holds the drift, the champion's performance and the challenger's.
    """
    drift, champion, challenger = numbers
    if drift.score_psi is None and drift.features[0].psi is None:
        figure.set_size_inches(7.5, 1)
        figure.text(0.5, 0.5, drift.warnings[0]["message"], ha="center")
        return
    figure.set_size_inches(11 if champion else 7.5, 3.6)
    score_axes, feature_axes, *calibration_axes = figure.subplots(1, 3 if champion else 2)

    positions = np.arange(len(drift.scores))
    score_axes.bar(
        positions - 0.2, [b.expected for b in drift.scores], 0.4, color=MUTED, label="At training"
    )
    score_axes.bar(positions + 0.2, [b.actual for b in drift.scores], 0.4, color=GREEN, label="Now")
    score_axes.set_xticks(positions, [f"{b.start:.2g}" for b in drift.scores], rotation=45)
    title = (
        "No baseline of scores" if drift.score_psi is None else f"Score PSI {drift.score_psi:.3f}"
    )
    score_axes.set(title=title, xlabel="Probability of the bad class, from", ylabel="Decisions")
    score_axes.yaxis.set_major_formatter(PercentFormatter(1))
    score_axes.margins(y=0.2)
    score_axes.legend(ncols=2, loc="upper left")

    worst = drift.features[:12][::-1]
    values = [feature.psi or 0 for feature in worst]
    colours = [RUST if psi > SHIFTED else AMBER if psi > STABLE else GREEN for psi in values]
    feature_axes.barh(
        range(len(worst)), values, color=colours, tick_label=[safe_label(f.name, 20) for f in worst]
    )
    feature_axes.set(title="Feature PSI")
    for band in (STABLE, SHIFTED):
        feature_axes.axvline(band, color=MUTED, linewidth=1, linestyle="--")

    for axes in calibration_axes:
        for name, performance, colour in (
            ("Champion", champion, GREEN),
            ("Challenger", challenger, BLUE),
        ):
            if performance:
                label = (
                    name
                    if performance.auc is None
                    else f"{name}: AUC {performance.auc:.3f}, KS {performance.ks:.3f}"
                )
                points = zip(
                    *((band.predicted, band.observed) for band in performance.calibration),
                    strict=True,
                )
                axes.plot(*points, color=colour, marker="o", markersize=4, label=label)
        diagonal(axes, min(max(*axes.get_xlim(), *axes.get_ylim()), 1))
        axes.set(title="Live calibration", xlabel="Predicted bad rate", ylabel="Observed")
        axes.legend(loc="upper left")
