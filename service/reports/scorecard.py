"""A scorecard's table of points as CSV."""

import json
from typing import Any

import polars as pl

from service.credit.points_table import Scorecard
from service.reading.values.texts import as_text
from service.reports.spreadsheet import csv_header, csv_lines

COLUMNS = (
    "feature",
    "information_value",
    "label",
    "rows",
    "event_rate",
    "woe",
    "points",
    "low",
    "high",
    "levels",
)


def scorecard_csv(card: Scorecard) -> bytes:
    """The base points, and then a line for each bin. A bin's levels are a JSON list."""
    lines: list[dict[str, Any]] = [{"label": "base points", "points": card.base_points}]
    for feature in card.features:
        for line in map(dict, feature.bins):
            line["levels"] = (
                json.dumps(line["levels"], ensure_ascii=False) if line["levels"] else None
            )
            line |= {end: as_text(line[end]) for end in ("low", "high") if line[end] is not None}
            lines.append(
                line | {"feature": feature.name, "information_value": feature.information_value}
            )
    columns = [pl.Series([line.get(name) for line in lines]) for name in COLUMNS]
    return csv_header(list(COLUMNS)) + csv_lines(columns)
