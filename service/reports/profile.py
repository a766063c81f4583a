"""The picture of a dataset's profile: the event rate of each bin of its strongest columns."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from service.ml.training.profile import Profile
from service.reports.drawing import GREEN, MUTED, RUST, safe_label
from service.reports.names import class_name

MOST_COLUMNS, ACROSS = 12, 3


def draw(figure: Figure, profile: Profile) -> None:
    """Draws a panel for each column, on one scale. The dashed line is the rate of all the rows."""
    columns = profile.columns[:MOST_COLUMNS]
    across, down = min(len(columns), ACROSS), -(-len(columns) // ACROSS)
    figure.set_size_inches(4.2 * across, 2.3 * down + 0.4)
    panels = figure.subplots(down, across, squeeze=False).ravel()
    highest = max(bin_.event_rate for column in columns for bin_ in column.bins)
    for axes, column in zip(panels, columns, strict=False):
        rates = [bin_.event_rate for bin_ in column.bins]
        bars = axes.barh(
            range(len(rates)),
            rates,
            color=[RUST if rate > profile.event_rate else GREEN for rate in rates],
            tick_label=[safe_label(bin_.label, 30) for bin_ in column.bins],
        )
        counts, ground = [f"{b.rows:,} rows" for b in column.bins], {"color": "white", "pad": 0.5}
        axes.bar_label(bars, counts, padding=3, fontsize=7, bbox=ground)
        axes.axvline(profile.event_rate, color=MUTED, linewidth=1, linestyle="--", zorder=0.8)
        strength = f"IV {column.information_value:.2f}, AUC {column.auc:.2f}"
        title = f"{safe_label(column.name, 24)}\n{strength}"
        axes.set(title=title, xlim=(0, 1.35 * highest), ylim=(max(len(rates), 4) - 0.5, -0.5))
        axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(1.3 * highest, 1)])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(axis="y", labelsize=8)
        axes.grid(axis="y", visible=False)
    for axes in panels[len(columns) :]:
        axes.set_visible(False)
    event = class_name(safe_label(profile.target), safe_label(profile.positive_class))
    figure.suptitle(f"Rate of {event}: {profile.event_rate:.1%} in all", x=0.01, ha="left")
