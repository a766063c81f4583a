"""The charts of a deployment's monitoring. Each panel draws one thing on its own axes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from service.credit.fairness import FOUR_FIFTHS
from service.credit.monitoring import Monitoring
from service.credit.policy import VERDICTS
from service.ml.evaluation.drift import SHIFTED, STABLE
from service.reports.charts import diagonal
from service.reports.drawing import BLUE, GREEN, MUTED, RUST, render, safe_label

AMBER = "#d9b44a"
MOST_BARS = 12
Panel = Callable[[Axes, Monitoring], None]


def rows_of_panels(report: Monitoring) -> dict[str, list[Panel]]:
    """The panels that these figures are enough for, by subject."""
    periods = report.periods or []
    has_drift, has_outcomes = (
        report.features[0].psi is not None,
        any(p.performance for p in periods),
    )
    rows: dict[str, list[tuple[Panel, object]]] = {
        "stability": [(_scores, report.scores), (_features, has_drift), (_most_drifted, has_drift)],
        "periods": [
            (_decisions_by_period, any(p.decision_rates for p in periods)),
            (_psi_by_period, any(p.score_psi is not None for p in periods)),
            (_bad_rates_by_period, has_outcomes),
        ],
        "performance": [
            (_calibration, report.performance),
            (_grades, any(grade.outcomes for grade in report.grades or ())),
            (_auc_by_period, has_outcomes),
        ],
        "groups": [(_groups, any(g.approval_rate is not None for g in report.groups or ()))],
    }
    drawn = {name: [panel for panel, is_drawn in row if is_drawn] for name, row in rows.items()}
    return {name: row for name, row in drawn.items() if row}


def draw(figure: Figure, report: Monitoring) -> None:
    """Draws every panel that there are figures for, in one picture."""
    rows = list(rows_of_panels(report).values())
    if not rows:
        figure.set_size_inches(7.5, 1)
        figure.text(0.5, 0.5, report.warnings[0]["message"], ha="center")
        return
    n_groups = min(len(report.groups or ()), MOST_BARS)
    heights = [1.1 + 0.25 * n_groups if panels == [_groups] else 3.3 for panels in rows]
    figure.set_size_inches(11 if max(map(len, rows)) > 1 else 7.5, sum(heights))
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
    parts = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    for part, panels in zip(parts, rows, strict=True):
        for axes, panel in zip(
            part.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            panel(axes, report)


def pictures(report: Monitoring) -> dict[str, list[tuple[str, bytes]]]:
    """By subject, each panel's caption and its own SVG, for a page to fit to its width."""

    def draw_alone(figure: Figure, panel: Panel) -> None:
        figure.set_size_inches(3.8, 3.3)
        panel(figure.add_subplot(), report)

    return {
        subject: [(CAPTIONS[panel], render(draw_alone, panel, "svg")) for panel in panels]
        for subject, panels in rows_of_panels(report).items()
        if subject != "groups"  # A page's table of them says it all.
    }


def _legend_below(axes: Axes, across: int = 3) -> None:
    axes.legend(ncols=across, loc="upper center", bbox_to_anchor=(0.5, -0.2), fontsize=8)


def _scores(axes: Axes, report: Monitoring) -> None:
    at = np.arange(len(report.scores))
    axes.bar(at - 0.2, [b.expected for b in report.scores], 0.4, color=MUTED, label="At training")
    axes.bar(at + 0.2, [b.actual for b in report.scores], 0.4, color=GREEN, label="Now")
    axes.set_xticks(at, [f"{b.start:.2g}" for b in report.scores], rotation=45)
    axes.set(title=f"Score PSI {report.score_psi:.3f}", xlabel="Probability of the bad class, from")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.margins(y=0.2)
    axes.legend(ncols=2, loc="upper left")


def _psi_colour(psi: float) -> str:
    return RUST if psi > SHIFTED else AMBER if psi > STABLE else GREEN


def _features(axes: Axes, report: Monitoring) -> None:
    worst = report.features[:MOST_BARS][::-1]
    values, names = [f.psi or 0 for f in worst], [safe_label(f.name, 20) for f in worst]
    axes.barh(range(len(worst)), values, color=list(map(_psi_colour, values)), tick_label=names)
    axes.set(title="Feature PSI")
    for band in (STABLE, SHIFTED):
        axes.axvline(band, color=MUTED, linewidth=1, linestyle="--")


def _most_drifted(axes: Axes, report: Monitoring) -> None:
    feature = report.features[0]
    moved = sorted(feature.bins, key=lambda bin_: -abs(bin_.actual - bin_.expected))[:MOST_BARS]
    bins = [bin_ for bin_ in feature.bins if bin_ in moved]
    at = np.arange(len(bins))
    axes.barh(at - 0.2, [bin_.expected for bin_ in bins], 0.4, color=MUTED)
    axes.barh(at + 0.2, [bin_.actual for bin_ in bins], 0.4, color=GREEN)
    axes.set_yticks(at, [safe_label(bin_.label, 26) for bin_ in bins], fontsize=8)
    axes.set(title=f"How {safe_label(feature.name, 18)} moved", xlabel="At training (grey) and now")
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.invert_yaxis()


def _over_time(axes: Axes, report: Monitoring, values: list[float | None], **style: Any) -> None:
    starts: Any = [period.start for period in report.periods or ()]
    axes.plot(starts, np.array(values, float), marker="o", markersize=3, **style)
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=7))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))  # type: ignore[no-untyped-call]


def _decisions_by_period(axes: Axes, report: Monitoring) -> None:
    for verdict, colour in zip(VERDICTS, (GREEN, AMBER, RUST), strict=True):
        rates = [
            p.decision_rates[verdict] if p.decision_rates else None for p in report.periods or ()
        ]
        _over_time(axes, report, rates, color=colour, label=verdict.capitalize())
    axes.set(title="Decisions", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _legend_below(axes)


def _psi_by_period(axes: Axes, report: Monitoring) -> None:
    _over_time(axes, report, [period.score_psi for period in report.periods or ()], color=GREEN)
    for band in (STABLE, SHIFTED):
        axes.axhline(band, color=MUTED, linewidth=1, linestyle="--")
    axes.set(title="Score PSI", ylim=(0, None))


def _bad_rates_by_period(axes: Axes, report: Monitoring) -> None:
    measured = [period.performance for period in report.periods or ()]
    predicted = [found.mean_probability if found else None for found in measured]
    observed = [found.event_rate if found else None for found in measured]
    _over_time(axes, report, predicted, color=MUTED, label="Predicted")
    _over_time(axes, report, observed, color=RUST, label="Observed")
    axes.set(title="Bad rate of loans with an outcome", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_below(axes)


def _auc_by_period(axes: Axes, report: Monitoring) -> None:
    values = [p.performance.auc if p.performance else None for p in report.periods or ()]
    _over_time(axes, report, values, color=GREEN, label="Live")
    if report.like_for_like and (auc := report.like_for_like.auc) is not None:
        axes.axhline(
            auc, color=MUTED, linewidth=1, linestyle="--", label="At training, if approved"
        )
    axes.set(title="AUC", ylim=(min([0.5, *(value for value in values if value is not None)]), 1))
    _legend_below(axes)


def _calibration(axes: Axes, report: Monitoring) -> None:
    challenger = report.challenger and report.challenger.performance
    for name, shown, colour in (
        ("Champion", report.performance, GREEN),
        ("Challenger", challenger, BLUE),
    ):
        if shown:
            label = name if shown.auc is None else f"{name}: AUC {shown.auc:.3f}, KS {shown.ks:.3f}"
            points = zip(*((b.predicted, b.observed) for b in shown.calibration), strict=True)
            axes.plot(*points, color=colour, marker="o", markersize=4, label=label)
    diagonal(axes, min(max(*axes.get_xlim(), *axes.get_ylim()), 1))
    axes.set(title="Live calibration", xlabel="Predicted bad rate", ylabel="Observed")
    _legend_below(axes, 1)


def _grades(axes: Axes, report: Monitoring) -> None:
    grades = [grade for grade in report.grades or () if grade.outcomes]
    at = np.arange(len(grades))
    axes.bar(
        at - 0.2, [g.mean_probability or 0 for g in grades], 0.4, color=MUTED, label="Predicted"
    )
    axes.bar(at + 0.2, [g.bad_rate or 0 for g in grades], 0.4, color=RUST, label="Observed")
    axes.set_xticks(at, [safe_label(g.name, 8) for g in grades], rotation=90 * (len(grades) > 7))
    axes.set(title="Bad rate by grade")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _legend_below(axes)


def _groups(axes: Axes, report: Monitoring) -> None:
    rated = [group for group in report.groups or () if group.approval_rate is not None]
    largest = sorted(rated, key=lambda group: (not group.is_reference, -group.rows))[:MOST_BARS]
    groups = [group for group in rated if group in largest]
    ratios = [group.adverse_impact_ratio for group in groups]
    bars = axes.barh(
        range(len(groups)),
        [group.approval_rate or 0 for group in groups],
        color=[RUST if ratio is not None and ratio < FOUR_FIFTHS else GREEN for ratio in ratios],
        tick_label=[safe_label(group.value or "no value") for group in groups],
    )
    notes = [
        "reference" if group.is_reference else "" if ratio is None else f"ratio {ratio:.2f}"
        for group, ratio in zip(groups, ratios, strict=True)
    ]
    axes.bar_label(bars, notes, padding=3)
    title = "Approval rate by group, and its adverse-impact ratio"
    axes.set(title=title, xlim=(0, 1.12), ylim=(len(groups) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))


CAPTIONS: dict[Panel, str] = {
    _scores: "How the scores are spread now, beside their spread at training.",
    _features: "How far each feature has moved. The dashed lines are at 0.10 and 0.25.",
    _most_drifted: "The values of the feature that has moved most.",
    _decisions_by_period: "The share of applicants given each decision.",
    _psi_by_period: "How far each period's scores are from those at training.",
    _bad_rates_by_period: "Where observed is above predicted, risk was understated.",
    _calibration: "On the diagonal, loans go bad as often as predicted.",
    _grades: "Each grade's predicted and observed share of bad loans.",
    _auc_by_period: "How well each period's loans were ranked.",
}
