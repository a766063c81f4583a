"""Says in words which values a feature's bins hold."""

from itertools import pairwise
from typing import Any

from pydantic import BaseModel, Field

from service.ml.features.binning import Bins
from service.ml.features.schema import Feature
from service.runtime.arrays import Array

MOST_LEVELS_IN_A_LABEL = 20


class BinValues(BaseModel):
    """The values that a bin holds."""

    label: str = Field(description="Which values it holds, in words.")
    low: float | str | None = Field(None, description="Its least number or date, if it has one.")
    high: float | str | None = Field(
        None, description="The least of the next bin, if there is one."
    )
    levels: list[str] | None = Field(None, description="All its levels, if it is of a factor.")


def describe_groups(feature: Feature, at: int, bins: Bins, group_of: Array) -> list[dict[str, Any]]:
    """The `BinValues` of each ordinary group of bins, each special value, and missing values."""
    points, point_bins = bins.of(at)
    is_ordinary = point_bins < bins.counts[at]
    points, groups = points[is_ordinary], group_of[point_bins[is_ordinary]]
    n_ordinary = int(group_of[: bins.counts[at]].max()) + 1
    if feature.type == "categorical":
        of_unseen = group_of[bins.unseen_bins[at]]
        ordinary = [
            _of_levels(
                [feature.shown(code) for code in points[groups == group]], group == of_unseen
            )
            for group in range(n_ordinary)
        ]
    else:
        cuts = [feature.shown(points[groups == group][0]) for group in range(1, n_ordinary)]
        ordinary = [of_range(low, high) for low, high in pairwise([None, *cuts, None])]
    specials = [
        {"label": f"special value {feature.shown(code)}"} for code in feature.special_values
    ]
    return [*ordinary, *specials, {"label": "missing"}]


def _of_levels(levels: list[str], takes_unseen: bool) -> dict[str, Any]:
    shown = levels[:MOST_LEVELS_IN_A_LABEL]
    if len(levels) > len(shown):
        shown.append(f"{len(levels) - len(shown):,} more")
    return {"label": ", ".join(shown + ["any new level"] * bool(takes_unseen)), "levels": levels}


def of_range(low: float | str | None, high: float | str | None) -> dict[str, Any]:
    """The `BinValues` of the numbers from `low` up to `high`."""
    if low is None:
        label = "any value" if high is None else f"under {high}"
    else:
        label = f"from {low}" if high is None else f"from {low} to under {high}"
    return {"label": label, "low": low, "high": high}
