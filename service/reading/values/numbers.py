"""Parses numbers as people write them: with thousands separators, currencies or percent signs.

Each text is parsed twice, once for a decimal point and once for a decimal comma. `conventions`
chooses between the two results.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from service.reading.columns import LATEST_NOTATION
from service.reading.values.conventions import Readings
from service.reading.values.currencies import SAME_UNIT, UNITS
from service.reading.values.packing import NOT_PLAIN, as_texts, codes_of, read_codes
from service.reading.values.texts import ACCOUNTING_ZERO
from service.runtime.arrays import Array

INFINITY = r"(?i)^[+-]?(inf|infinity|∞|1\.#inf)$"
# The fewest distinct values like 1,169 that `shows_thousands` needs.
GROUPS_THAT_SHOW_THOUSANDS = 10
TENFOLD = 10  # Shares and percentages differ a hundredfold, so this lies midway.
REPEATS_MATTER_FROM = 500  # With so many cells for the full rules, each distinct one is read once.


class Numbers(NamedTuple):
    """Some cells parsed as numbers: first with a decimal point, and second with a decimal comma."""

    readings: Readings
    units: Array | None  # Each cell's currency or percent sign, or ""; None if no cell has one.

    def only(self, cells: slice) -> "Numbers":
        """The numbers of a slice of the cells."""
        units = None if self.units is None or (self.units[cells] == "").all() else self.units[cells]
        return Numbers(Readings(self.readings.first[cells], self.readings.second[cells]), units)


def read_numbers(cells: pl.Series, version: int = LATEST_NOTATION) -> Numbers:
    """Parses cells under both conventions. A unit is recorded but not applied: 12% gives 12.

    Datasets and models stored with `version` 1 take the stop in `kr.500` for a decimal point.
    """
    # Three ways, each slower than the last, take what the one before has left.
    point, comma = readings = read_codes(codes := codes_of(cells))
    if not len(at := np.flatnonzero(codes == NOT_PLAIN)):
        return Numbers(readings, None)
    others = (cells if len(at) == len(cells) else cells.gather(at)).alias("text")
    point[at] = floats = _floats(others)
    comma[at] = np.where(others.str.contains(".", literal=True).to_numpy(), np.nan, floats)
    # The cast would miss that +1.250 may be in thousands.
    if not (is_left := np.isnan(floats) | others.str.starts_with("+").to_numpy()).any():
        return Numbers(readings, None)
    at, others = at[is_left], others.filter(is_left)
    if version == 1:
        others = others.str.replace(r"kr\.([0-9]+[^0-9.,]*)$", "kr0.$1")
    if len(at) < REPEATS_MATTER_FROM:
        parsed = others.to_frame().select(_FULL_RULES)
    else:
        of_each = others.unique().to_frame().with_columns(_FULL_RULES)
        parsed = others.to_frame().join(of_each, on="text", how="left", maintain_order="left")
    point[at], comma[at] = _floats(parsed["point"]), _floats(parsed["comma"])
    units = None
    if parsed["unit"].null_count() < len(at):
        units = np.full(len(cells), "", "U3")
        units[at] = parsed["unit"].fill_null("").to_numpy()
    return Numbers(readings, units)


def are_infinite(texts: pl.Series, unreadable: Array) -> Array:
    """bool (texts,): which of the `unreadable` texts spell infinity, as a ratio over zero gives."""
    is_infinite = unreadable.copy()
    if unreadable.any():
        is_infinite[unreadable] = (
            as_texts(texts.filter(unreadable)).str.contains(INFINITY).to_numpy()
        )
    return is_infinite


def may_be_shares(readings: Readings) -> Array:
    """bool (cells,): which values lie between 0 and 1 in size, so that 0.12 might mean 12%."""
    size = np.fmin(abs(readings.first), abs(readings.second))
    return (size > 0) & (size < 1)  # type: ignore[no-any-return]


def _floats(texts: pl.Series) -> Array:
    values = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values


def _full_rules() -> dict[str, pl.Expr]:
    """Expressions that give a text's unit, and its plain digits under each decimal mark."""
    text = pl.col("text").str.normalize("NFKC")
    bare = (
        # Accounts write zero as "$ -", or as a dash alone.
        text.str.replace(rf"^(?:{UNITS}) *-$|^- *(?:{UNITS})$|^{ACCOUNTING_ZERO}$", "0")
        .str.replace(rf" *(?:{UNITS}) *", "")
        .str.strip_suffix("/-")  # As in Rs. 500/-
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\((.+)\)$|^([^-]+)-$", "-${1}${2}")  # Accounts write -12 as (12) or 12-.
    )

    def with_marks(decimal: str, thousands: str) -> pl.Expr:
        marks = f"[{thousands} '\u2019]"
        grouped = rf"[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+|[1-9][0-9]?([{thousands}][0-9]{{2}})+"
        grouped += rf"[{thousands}][0-9]{{3}}"  # The second form is India's: 12,34,567.
        fraction = f"([{decimal}][0-9]*)?"
        pattern = rf"^[+-]?(({grouped}){fraction}|[0-9]*{fraction}([eE][+-]?[0-9]+)?)$"
        plain = bare.str.replace_all(marks, "").str.replace(decimal, ".", literal=True)
        return pl.when(bare.str.contains(pattern)).then(plain)

    unit = (
        text.str.extract(f"({UNITS})").str.strip_chars(". ").str.to_lowercase().replace(SAME_UNIT)
    )
    return {"point": with_marks(".", ","), "comma": with_marks(",", "."), "unit": unit}


_FULL_RULES = [rule.alias(name) for name, rule in _full_rules().items()]


def shows_thousands(readings: Readings, is_money: bool = False) -> int | None:
    """Guesses the convention when many values like 1,169 and 5,950 stand beside ones like 250.

    Such marks must be thousands separators: decimals would be written either always to three places
    or never with a trailing zero. Money needs no plain ones, if some are like 82,844: only small
    prices have three places. Returns None if the values lack this pattern. It is a hint rather than
    a proof, so it is used only where nothing else decides.
    """
    ambiguous = readings.ambiguous
    first, second = abs(readings.first[ambiguous]), abs(readings.second[ambiguous])
    grouped, plain = np.unique(np.maximum(first, second)), abs(readings.first[~ambiguous])
    plain = np.unique(plain[plain >= 100])
    if len(grouped) < GROUPS_THAT_SHOW_THOUSANDS:
        return None
    is_one_mark = (first > second).all() or (first < second).all()
    has_plain = len(plain) > 1 and plain[-1] < 1000 and (grouped % 10 == 0).any()
    is_shown = has_plain or (is_money and grouped[-1] >= 10_000)
    return int(first[0] < second[0]) if is_one_mark and is_shown else None
