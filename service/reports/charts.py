"""One chart for each of a model's evaluation curves.

Each chart function draws its curve on an empty figure. `CHARTS` lists them by name, to be passed to
`drawing.render`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from service.ml.evaluation.curves.effects import Axis, Boundary, PartialDependence
from service.ml.evaluation.curves.members import Diversity, ErrorCurve
from service.ml.evaluation.curves.scores import (
    CalibrationCurve,
    ConfusionCurve,
    Cutoffs,
    Gains,
    Margins,
    Roc,
)
from service.ml.evaluation.importance import Importance
from service.reports.drawing import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ROW_COLOURS,
    ROW_NAMES,
    RUST,
    safe_label,
)

MOST_BARS = 20
MOST_IN_A_LEGEND = 10
# Colour maps, for a class's share in the boundary chart and for the confusion matrix.
SHARES = LinearSegmentedColormap.from_list("shares", [GREEN, "#f7f5ef", RUST])
COUNTS = LinearSegmentedColormap.from_list("counts", ["#f4f7f5", GREEN])


def new_axes(figure: Figure, title: str, x: str, y: str, percent: str = "") -> Axes:
    """Adds labelled axes. `percent` names those to show as percentages: "x", "y" or "xy"."""
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    for name in percent:
        getattr(axes, f"{name}axis").set_major_formatter(PercentFormatter(1))
    return axes


def _class_colour(index: int, n_classes: int) -> Any:
    if n_classes == 1:
        return GREEN
    return colormaps["tab10"](index) if n_classes <= 10 else colormaps["turbo"](index / n_classes)


def _legend(axes: Axes, labels: list[str], **options: Any) -> None:
    # Labels are passed explicitly, because matplotlib otherwise drops any that start with `_`.
    if len(labels) <= MOST_IN_A_LEGEND:
        axes.legend(axes.get_lines()[: len(labels)], labels, **options)


def diagonal(axes: Axes, end: float = 1) -> None:
    """Draws the dashed reference line y = x, from 0 to `end`."""
    axes.plot([0, end], [0, end], color=MUTED, linewidth=1, linestyle="--")


def roc(figure: Figure, curve: Roc) -> None:
    auc = np.mean([line.auc for line in curve.lines])
    title = f"ROC on {ROW_NAMES[curve.measured_on]} rows: AUC {auc:.3f}"
    axes = new_axes(figure, title, "False positive rate", "True positive rate", "xy")
    for number, line in enumerate(curve.lines):
        colour = _class_colour(number, len(curve.lines))
        axes.plot(line.false_positive_rate, line.true_positive_rate, color=colour)
        if len(curve.lines) == 1:
            axes.fill_between(
                line.false_positive_rate, line.true_positive_rate, color=GREEN, alpha=0.08
            )
    _legend(
        axes,
        [f"{safe_label(line.label)} ({line.auc:.3f})" for line in curve.lines],
        loc="lower right",
    )
    diagonal(axes)


def confusion(figure: Figure, curve: ConfusionCurve) -> None:
    counts, size = np.array(curve.matrix, float), len(curve.labels)
    if size > 8:
        figure.set_size_inches(7, 6.5)
    axes = new_axes(
        figure, f"Confusion on {ROW_NAMES[curve.measured_on]} rows", "Predicted", "Observed"
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    axes.pcolormesh(shares, cmap=COUNTS, vmin=0, vmax=1, edgecolors="white", rasterized=size > 30)
    middles, labels = np.arange(size) + 0.5, [safe_label(label, 14) for label in curve.labels]
    axes.set_xticks(middles, labels, rotation=90 * (size * max(map(len, labels)) > 60))
    axes.set_yticks(middles, labels)
    axes.invert_yaxis()
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    for row, column in np.argwhere((counts > 0) | (size <= 8)) if size <= 30 else ():
        text = f"{counts[row, column]:,.6g}" + (f"\n{shares[row, column]:.0%}" if size <= 4 else "")
        colour = "white" if shares[row, column] > 0.6 else INK
        style: Any = {
            "ha": "center",
            "va": "center",
            "color": colour,
            "size": 10 if size <= 8 else 6,
        }
        axes.text(middles[column], middles[row], text, **style)


def importance(figure: Figure, curve: Importance) -> None:
    features = curve.features[:MOST_BARS][::-1]
    titles = {
        "auc_drop": "AUC lost when shuffled",
        "tree_error_increase": "Each tree's added error ± 2 SE",
        "impurity": "Share of gain, %",
    }
    available = [name for name in titles if getattr(features[0], name) is not None]
    figure.set_size_inches(1.8 + 2.6 * len(available), 1 + 0.22 * len(features))
    positions = np.arange(len(features))
    for name, axes in zip(
        available, figure.subplots(1, len(available), sharey=True, squeeze=False)[0], strict=True
    ):
        errors = [2 * (feature.tree_error_increase_se or 0) for feature in features]
        axes.barh(
            positions,
            [getattr(feature, name) for feature in features],
            xerr=errors if name == "tree_error_increase" else None,
            color=GREEN if name == available[0] else "#9dbbae",
            error_kw={"linewidth": 1, "ecolor": INK},
        )
        axes.set(title=titles[name], ylim=(-0.7, len(features) - 0.3))
        axes.set_yticks(positions, [safe_label(feature.name) for feature in features])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(False, axis="y")


def error(figure: Figure, curve: ErrorCurve) -> None:
    """Draws the error rate against the number of members in the ensemble."""
    axes = new_axes(figure, "Error as members are added", "Members", "Error rate", "y")
    for rows, colour in ROW_COLOURS.items():
        if (errors := getattr(curve, rows)) is not None:
            axes.plot(
                curve.members,
                np.array(errors, float),
                color=colour,
                label=ROW_NAMES[rows],
                linewidth=1.3,
            )
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend()


def margins(figure: Figure, curve: Margins) -> None:
    axes = new_axes(
        figure, "Margins", "True class's share less the best other", "Rows at or below", "y"
    )
    for rows, values in curve.margins.items():
        axes.plot(values, curve.shares, color=ROW_COLOURS[rows], label=ROW_NAMES[rows])
    axes.axvline(0, color=RUST, linewidth=1)
    axes.set_xlim(-1.02, 1.02)
    axes.legend(loc="upper left")


def calibration(figure: Figure, curve: CalibrationCurve) -> None:
    title = f"Calibration on {ROW_NAMES[curve.measured_on]} rows"
    axes = new_axes(
        figure, title, f"Predicted rate of {safe_label(curve.label)}", "Observed rate", "xy"
    )
    predicted, observed = zip(
        *((band.predicted, band.observed) for band in curve.bands), strict=True
    )
    label = (
        f"Overall: {curve.overall.predicted:.1%} predicted, {curve.overall.observed:.1%} observed"
    )
    axes.plot(predicted, observed, color=GREEN, marker="o", markersize=4, label=label)
    diagonal(axes, min(1.1 * max(*predicted, *observed), 1))
    axes.legend(loc="upper left")


def gains(figure: Figure, curve: Gains) -> None:
    title = f"Gains on {ROW_NAMES[curve.measured_on]} rows: KS {curve.ks:.3f}"
    axes = new_axes(figure, title, "Rows, highest scores first", "Captured", "xy")
    rows, events, others = np.array(
        [
            (0, 0, 0),
            *((d.share_of_rows, d.share_of_events, d.share_of_others) for d in curve.deciles),
        ]
    ).T
    axes.plot(rows, events, color=RUST, marker="o", markersize=3)
    axes.plot(rows, others, color=GREEN, marker="o", markersize=3)
    _legend(axes, [safe_label(curve.label), "the rest"], loc="lower right")
    widest = abs(events - others).argmax()
    axes.vlines(rows[widest], others[widest], events[widest], color=INK, linewidth=1)
    diagonal(axes)


def cutoffs(figure: Figure, curve: Cutoffs) -> None:
    title = f"Cut-offs on {ROW_NAMES[curve.measured_on]} rows"
    axes = new_axes(
        figure, title, f"Approve below this probability of {safe_label(curve.label)}", "", "y"
    )
    table = np.array([(c.threshold, c.approval_rate, c.bad_rate) for c in curve.cutoffs], float).T
    axes.plot(table[0], table[1], color=GREEN, label="Approval rate")
    axes.plot(
        table[0],
        table[2],
        color=RUST,
        label=f"Approved who are {safe_label(curve.label, 12)}",
    )
    cheapest = curve.cheapest.threshold
    axes.axvline(
        cheapest, color=BLUE, linewidth=1, linestyle="--", label=f"Cheapest: {cheapest:.2f}"
    )
    axes.legend(loc="upper left", bbox_to_anchor=(0.42, 0.65), frameon=True, edgecolor="white")


def _set_up_axis(axis: Axis, plot_axis: Any, slant_above: int) -> Any:
    """Sets the ticks of `plot_axis` for a feature's values, and returns their coordinates.

    Each level gets a tick. Their labels are slanted if they total over `slant_above` characters.
    """
    if axis.type == "numeric":
        plot_axis.set_major_locator(MaxNLocator(5))
        return np.array(axis.values, float)
    if axis.type == "date":
        plot_axis.set_tick_params(rotation=30)
        return np.array(axis.values, "datetime64[s]")
    labels = [safe_label(value, 16) for value in axis.values]
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    plot_axis.set_ticks(
        range(len(labels)), labels, **(slanted if sum(map(len, labels)) > slant_above else {})
    )
    return np.arange(len(labels))


def partial_dependence(figure: Figure, curve: PartialDependence) -> None:
    labels = [safe_label(label) for label in curve.probabilities]
    y = f"Mean probability of {labels[0]}" if len(labels) == 1 else "Mean probability"
    axes = new_axes(
        figure,
        f"Partial dependence on {safe_label(curve.feature)}",
        safe_label(curve.feature, 50),
        y,
        "y",
    )
    positions = _set_up_axis(curve, axes.xaxis, slant_above=40)
    line_style: Any = (
        {"linestyle": "", "markersize": 8} if curve.type == "categorical" else {"markersize": 3}
    )
    for number, means in enumerate(curve.probabilities.values()):
        axes.plot(
            positions, means, color=_class_colour(number, len(labels)), marker="o", **line_style
        )
    axes.set_ylim(0, 1.15 * max(map(max, curve.probabilities.values())) or 1)
    if len(labels) > 1:
        _legend(axes, labels)


def boundary(figure: Figure, curve: Boundary) -> None:
    """Draws the predictions over two features, with one panel for each size of the ensemble."""
    figure.set_size_inches(1.8 + 2.6 * len(curve.panels), 3.2)
    panel_axes = figure.subplots(1, len(curve.panels), sharey=True, squeeze=False)[0]
    colours = np.array([_class_colour(n, len(curve.classes)) for n in range(len(curve.classes))])
    for axes, panel in zip(panel_axes, curve.panels, strict=True):
        positions = (
            _set_up_axis(curve.x, axes.xaxis, slant_above=20),
            _set_up_axis(curve.y, axes.yaxis, slant_above=999),
        )
        cells = colours[np.array(panel.predicted)] if curve.label is None else panel.shares
        scale: Any = {} if curve.label is None else {"cmap": SHARES, "vmin": 0, "vmax": 1}
        mesh = axes.pcolormesh(*positions, cells, shading="nearest", rasterized=True, **scale)
        axes.set(
            title=f"{panel.members:,} member{'s' * (panel.members > 1)}",
            xlabel=safe_label(curve.x.feature),
        )
        axes.grid(False)
    panel_axes[0].set_ylabel(safe_label(curve.y.feature))
    if curve.label is not None:
        figure.colorbar(mesh, ax=panel_axes, label=f"Share of {safe_label(curve.label)}")
        return
    shown = np.unique([panel.predicted for panel in curve.panels])[: 2 * MOST_IN_A_LEGEND]
    handles = [Patch(color=colours[n]) for n in shown]
    labels = [safe_label(curve.classes[n], 14) for n in shown]
    figure.legend(
        handles, labels, loc="outside right center", ncols=1 + (len(shown) > MOST_IN_A_LEGEND)
    )


def diversity(figure: Figure, curve: Diversity) -> None:
    """Draws how much of the mean member's Brier score is removed by averaging the members."""
    figure.set_size_inches(4.8, 2)
    title = f"Strength {curve.strength:.2f}"
    title += "" if curve.correlation is None else f", correlation {curve.correlation:.2f}"
    axes = new_axes(figure, title, "Brier score, out of bag", "")
    axes.barh(["Ensemble", "Mean member"], curve.ensemble_brier, color=GREEN)
    axes.barh(
        1, curve.variance, left=curve.ensemble_brier, color=RUST, label="Removed by averaging"
    )
    axes.grid(False, axis="y")
    axes.legend(loc="lower right")


CHARTS: dict[str, Callable[[Figure, Any], None]] = {
    draw.__name__: draw
    for draw in (
        roc, confusion, importance, error, margins, calibration, gains, cutoffs, boundary,
        partial_dependence, diversity,
    )
}  # fmt: skip
