"""One chart for each of a model's evaluation curves.

Each chart function draws its curve on an empty figure, and is told the name of the model's target.
`CHARTS` lists them by name.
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
    RUST,
    class_label,
    safe_label,
)
from service.reports.names import IMPORTANCE_NAMES, ROW_NAMES

MOST_BARS = 20
MOST_IN_A_LEGEND = 10
LEGEND_CHARACTERS = 64  # About as many as fit across a chart.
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


def _legend(axes: Axes, labels: list[str] | None = None) -> None:
    """Puts the legend below the chart, where it covers nothing. `labels` are of the first lines."""
    handles: list[Any]
    handles, labels = (
        axes.get_legend_handles_labels() if labels is None else (axes.get_lines(), labels)
    )
    if len(labels) <= MOST_IN_A_LEGEND:
        across = max(1, min(len(labels), LEGEND_CHARACTERS // (max(map(len, labels)) + 7)))
        # Labels are passed explicitly, because matplotlib otherwise drops any that start with `_`.
        axes.figure.legend(handles[: len(labels)], labels, loc="outside lower center", ncols=across)


def diagonal(axes: Axes, end: float = 1) -> None:
    """Draws the dashed reference line y = x, from 0 to `end`."""
    axes.plot([0, end], [0, end], color=MUTED, linewidth=1, linestyle="--")


def roc(figure: Figure, curve: Roc, target: str) -> None:
    """Draws a line for each class, above the diagonal of chance."""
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
    _legend(axes, [f"{class_label(target, line.label)} ({line.auc:.3f})" for line in curve.lines])
    diagonal(axes)


def confusion(figure: Figure, curve: ConfusionCurve, target: str) -> None:
    """Draws the counts, each shaded by its share of the observed class."""
    counts, size = np.array(curve.matrix, float), len(curve.labels)
    if size > 8:
        figure.set_size_inches(7, 6.5)
    axes = new_axes(
        figure,
        f"Confusion on {ROW_NAMES[curve.measured_on]} rows",
        f"Predicted {safe_label(target)}",
        f"Observed {safe_label(target)}",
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


def importance(figure: Figure, curve: Importance, target: str) -> None:
    """Draws the leading features' bars, in a panel for each measure that the model has."""
    features = curve.features[:MOST_BARS][::-1]
    drawn = ("auc_drop", "tree_error_increase", "impurity")
    available = [name for name in drawn if getattr(features[0], name) is not None]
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
        axes.set(title=IMPORTANCE_NAMES[name], ylim=(-0.7, len(features) - 0.3))
        axes.set_yticks(positions, [safe_label(feature.name) for feature in features])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(False, axis="y")


def error(figure: Figure, curve: ErrorCurve, target: str) -> None:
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
    _legend(axes)


def margins(figure: Figure, curve: Margins, target: str) -> None:
    """Draws the cumulative distribution of the margins. What lies left of zero is an error."""
    axes = new_axes(
        figure, "Margins", "True class's share less the best other", "Rows at or below", "y"
    )
    for rows, values in curve.margins.items():
        axes.plot(values, curve.shares, color=ROW_COLOURS[rows], label=ROW_NAMES[rows])
    axes.axvline(0, color=RUST, linewidth=1)
    axes.set_xlim(-1.02, 1.02)
    _legend(axes)


def calibration(figure: Figure, curve: CalibrationCurve, target: str) -> None:
    """Draws observed against predicted rates. True probabilities lie on the diagonal."""
    title = f"Calibration on {ROW_NAMES[curve.measured_on]} rows"
    axes = new_axes(
        figure,
        title,
        f"Predicted rate of {class_label(target, curve.label)}",
        "Observed rate",
        "xy",
    )
    predicted, observed = zip(
        *((band.predicted, band.observed) for band in curve.bands), strict=True
    )
    label = (
        f"Overall: {curve.overall.predicted:.1%} predicted, {curve.overall.observed:.1%} observed"
    )
    axes.plot(predicted, observed, color=GREEN, marker="o", markersize=4, label=label)
    diagonal(axes, min(1.1 * max(*predicted, *observed), 1))
    _legend(axes)


def gains(figure: Figure, curve: Gains, target: str) -> None:
    """Draws the shares of events and of other rows captured, and marks their widest gap."""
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
    _legend(axes, [class_label(target, curve.label), "the rest"])
    widest = abs(events - others).argmax()
    axes.vlines(rows[widest], others[widest], events[widest], color=INK, linewidth=1)
    diagonal(axes)


def cutoffs(figure: Figure, curve: Cutoffs, target: str) -> None:
    """Draws the approval rate and the bad rate against the threshold, and marks the cheapest."""
    title = f"Cut-offs on {ROW_NAMES[curve.measured_on]} rows"
    axes = new_axes(
        figure,
        title,
        f"Approve below this probability of {class_label(target, curve.label)}",
        "",
        "xy",
    )
    table = np.array([(c.threshold, c.approval_rate, c.bad_rate) for c in curve.cutoffs], float).T
    axes.plot(table[0], table[1], color=GREEN, label="Approval rate")
    axes.plot(
        table[0],
        table[2],
        color=RUST,
        label="Bad rate of the approved",
    )
    cheapest, is_even = curve.cheapest.threshold, curve.break_even == 0.5
    axes.axvline(
        cheapest,
        color=BLUE,
        linewidth=1,
        linestyle="--",
        label=f"Fewest mistakes: {cheapest:.0%}" if is_even else f"Cheapest: {cheapest:.0%}",
    )
    _legend(axes)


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


def partial_dependence(figure: Figure, curve: PartialDependence, target: str) -> None:
    """Draws the ordinary values as a curve, and missing and special ones in a panel beside it."""
    labels = [class_label(target, label) for label in curve.probabilities]
    widths = [7, min(1 + len(curve.apart) // 2, 5)] if curve.apart else [1]
    axes, *beside = figure.subplots(
        1, len(widths), sharey=True, squeeze=False, width_ratios=widths
    )[0]
    axes.set(
        title=f"Effect of {safe_label(curve.feature)}",
        xlabel=safe_label(curve.feature, 50),
        ylabel=f"Mean probability of {labels[0]}" if len(labels) == 1 else "Mean probability",
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    positions = _set_up_axis(curve, axes.xaxis, slant_above=30)
    dots: Any = {"linestyle": "", "markersize": 7}
    line_style = dots if curve.type == "categorical" else {"markersize": 3}
    highest = 0.0
    for number, (label, means) in enumerate(curve.probabilities.items()):
        colour = _class_colour(number, len(labels))
        axes.plot(positions, means, color=colour, marker="o", **line_style)
        apart = [by_class.get(label, 0) for by_class in curve.apart.values()]
        highest = max(highest, *means, *apart)
        for panel in beside:
            panel.plot(apart, color=colour if len(labels) > 1 else RUST, marker="D", **dots)
    for panel in beside:
        names = [safe_label(name, 10) for name in curve.apart]
        panel.set_xticks(range(len(names)), names, rotation=90 * (len(names) > 1))
        panel.set_xlim(-0.7, len(names) - 0.3)
    axes.set_ylim(0, 1.15 * highest or 1)
    if len(labels) > 1:
        _legend(axes, labels)


def boundary(figure: Figure, curve: Boundary, target: str) -> None:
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
        figure.colorbar(
            mesh, ax=panel_axes, label=f"Raw score for {class_label(target, curve.label)}"
        )
        return
    shown = np.unique([panel.predicted for panel in curve.panels])[: 2 * MOST_IN_A_LEGEND]
    handles = [Patch(color=colours[n]) for n in shown]
    labels = [safe_label(curve.classes[n], 14) for n in shown]
    figure.legend(
        handles,
        labels,
        title=safe_label(target, 14),
        loc="outside right center",
        ncols=1 + (len(shown) > MOST_IN_A_LEGEND),
    )


def diversity(figure: Figure, curve: Diversity, target: str) -> None:
    """Draws how much of the mean member's Brier score is removed by averaging the members."""
    figure.set_size_inches(4.8, 2.3)
    title = f"Strength {curve.strength:.2f}"
    title += "" if curve.correlation is None else f", correlation {curve.correlation:.2f}"
    axes = new_axes(figure, title, "Brier score, out of bag", "")
    axes.barh(["Ensemble", "Mean member"], curve.ensemble_brier, color=GREEN)
    axes.barh(
        1, curve.variance, left=curve.ensemble_brier, color=RUST, label="Removed by averaging"
    )
    axes.grid(False, axis="y")
    _legend(axes)


CHARTS: dict[str, Callable[..., None]] = {
    draw.__name__: draw
    for draw in (
        roc, confusion, importance, error, margins, calibration, gains, cutoffs, boundary,
        partial_dependence, diversity,
    )
}  # fmt: skip
