"""Reads numbers as people write them, with a decimal point and with a decimal comma."""

from typing import NamedTuple

import numpy as np
import polars as pl

from service.reading.values.conventions import Readings
from service.runtime.arrays import Array

UNITS = r"(?:US|[RAC])?\$|[€£¥₩₹₽₺%원]|USD|EUR|GBP|CHF|JPY|KRW|CAD|AUD|PLN|zł|Kč|kr"
SAME_UNIT = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "KRW": "₩", "원": "₩"}
MAY_BE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
GROUPS_THAT_SHOW_THOUSANDS = 10


class Numbers(NamedTuple):
    readings: Readings
    units: Array | None  # Each cell's currency or percent sign, or ""; None if no cell has one.

    def only(self, cells: slice) -> "Numbers":
        units = None if self.units is None or (self.units[cells] == "").all() else self.units[cells]
        return Numbers(Readings(self.readings.first[cells], self.readings.second[cells]), units)


def read_numbers(texts: pl.Series) -> Numbers:
    """A sign such as % or $ is set aside, and the number is kept as it is written."""
    point = _floats(texts)
    has_point = texts.str.contains(".", literal=True).to_numpy()
    comma = np.where(has_point, np.nan, point)
    at = np.flatnonzero(has_point & (point.clip(-1e3, 1e3).round(3) == point))
    if len(at):
        at = at[texts.gather(at).str.contains(MAY_BE_THOUSANDS).to_numpy()]
        comma[at] = np.round(point[at] * 1000)
    # A cast settles most cells. Only the rest pay for the full rules.
    unsettled = np.isnan(point) & (texts.str.len_bytes().to_numpy() > 0)
    if not unsettled.any():
        return Numbers(Readings(point, comma), None)
    at = np.flatnonzero(unsettled)
    read = texts.gather(at).to_frame("text").select(_FULL_RULES)
    point[at], comma[at] = _floats(read["point"]), _floats(read["comma"])
    units = None
    if read["unit"].null_count() < len(at):
        units = np.full(len(texts), "", "U3")
        units[at] = read["unit"].fill_null("").to_numpy()
    return Numbers(Readings(point, comma), units)


def may_be_shares(readings: Readings) -> Array:
    """Where percentages are expected, a bare 0.12 may well mean 12%."""
    size = np.fmin(abs(readings.first), abs(readings.second))
    return (size > 0) & (size < 1)  # type: ignore[no-any-return]


def _floats(texts: pl.Series) -> Array:
    values = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values


def _full_rules() -> dict[str, pl.Expr]:
    text = pl.col("text").str.normalize("NFKC")
    bare = (
        text.str.replace(rf"^(?:{UNITS}) *-$|^- *(?:{UNITS})$", "0")  # Accountants' zero.
        .str.replace(rf" *(?:{UNITS}) *", "")
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\((.+)\)$|^([^-]+)-$", "-${1}${2}")  # Accountants' (12) and 12-.
    )

    def with_marks(decimal: str, thousands: str) -> pl.Expr:
        marks = f"[{thousands} '\u2019]"
        grouped = rf"[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+|[1-9][0-9]?([{thousands}][0-9]{{2}})+"
        grouped += rf"[{thousands}][0-9]{{3}}"  # The second form is India's: 12,34,567.
        fraction = f"([{decimal}][0-9]*)?"
        pattern = rf"^[+-]?(({grouped}){fraction}|[0-9]*{fraction}([eE][+-]?[0-9]+)?)$"
        plain = bare.str.replace_all(marks, "").str.replace(decimal, ".", literal=True)
        return pl.when(bare.str.contains(pattern)).then(plain)

    unit = text.str.extract(f"({UNITS})").replace(SAME_UNIT)
    return {"point": with_marks(".", ","), "comma": with_marks(",", "."), "unit": unit}


_FULL_RULES = [rule.alias(name) for name, rule in _full_rules().items()]


def shows_thousands(readings: Readings) -> int | None:
    """The convention, if many values like 1,169 and 5,950 stand beside plain ones like 250.

    As decimals they would be written either always to three places or never with a last zero.
    This is a sign and not a proof, so it counts only where nothing else decides.
    """
    ambiguous = readings.ambiguous
    first, second = abs(readings.first[ambiguous]), abs(readings.second[ambiguous])
    grouped, plain = np.unique(np.maximum(first, second)), abs(readings.first[~ambiguous])
    plain = np.unique(plain[plain >= 100])
    if len(grouped) < GROUPS_THAT_SHOW_THOUSANDS or not (grouped % 10 == 0).any():
        return None
    is_one_mark = (first > second).all() or (first < second).all()
    return (
        int(first[0] < second[0]) if is_one_mark and len(plain) > 1 and plain[-1] < 1000 else None
    )
