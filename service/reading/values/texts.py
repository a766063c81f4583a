"""Decides when two texts are the same level or name, and which texts mean a missing value."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from service.reading.values.packing import are_gaps, as_texts, is_packed
from service.runtime.arrays import Array

PADDING = " \t\n\r\0\x1a\xa0\u200b\u202f\u3000\ufeff"  # Stripped from both ends of every cell.
# Zero in Excel's accounting format: a dash, and a space for each decimal and a bracket. It alone
# keeps its padding, since a bare dash as often means missing.
ACCOUNTING_ZERO = "-   "
# In lower case. The second set holds spreadsheets' error values.
MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "null", "\\n", "nan", "-nan", "nat", "?", "."}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!"}
)
# Means missing in a numeric or date column, but is a real level in a categorical one.
NONE_MARKER = "none"

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\0\xad\u200b\u200e\u200f\u2060\ufeff]")
_WITH_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+", re.ASCII)
_NEEDLESS_POINT = re.compile(r"^(-?\d+)\.0$", re.ASCII)
_PLAIN_NUMBER = re.compile(r"([+-]?)0*(\d+?)(?:[.,](\d*?)0*)?", re.ASCII)
_ANY_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?|\d{0,40}\.\d{1,40})(e[+-]?\d{1,2})?", re.ASCII)
_GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{decimal}]\d*)?", re.ASCII)
    for decimal, mark in (".,", ",.")
}


def text_key(text: str) -> str:
    """A key that ignores case, spacing, Unicode form, invisible characters and a last full stop."""
    visible = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return " ".join(visible.casefold().split()).removesuffix(".")


def number_key(key: str) -> str | None:
    """A key that is the same for `7`, `07` and `7.0`, or None if the text is not a number.

    It works on the digits, so long codes stay distinct where floats would round them together.
    """
    if _WITH_THOUSANDS.fullmatch(key):
        return key.replace(",", "")
    if len(key) > 400 or not (match := _PLAIN_NUMBER.fullmatch(key)):
        return None
    sign, whole, fraction = match.groups()
    return ("-" if sign == "-" else "") + whole + (f".{fraction}" if fraction else "")


def number_label(text: str, decimal: str = ".") -> str | None:
    """The number in its shortest plain form, or None if the text is not a number.

    For example, `.00` and `-0` give `0`, and `1.0e+00` gives `1`.
    """
    text = text.strip().lower()
    if _GROUPED[decimal].fullmatch(text):
        text = text.replace("," if decimal == "." else ".", "")
    if not _ANY_NUMBER.fullmatch(text := text.replace(",", ".")):
        return None
    plain = format(Decimal(text) or Decimal(0), "f")
    return plain.rstrip("0").removesuffix(".") if "." in plain else plain


def as_text(value: str | float | bool) -> str:
    """Writes a JSON value as a level or label: `1` rather than `1.0`, and `true` for True."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def missing_markers(extra: Iterable[str]) -> frozenset[str]:
    """The usual texts that mean missing, together with the caller's `extra` ones, in lower case."""
    markers = MISSING_MARKERS | {form for text in extra for form in (text.lower(), text_key(text))}
    return markers | {ACCOUNTING_ZERO} if "-" in markers else markers


def missing_numbers(markers: Iterable[str]) -> list[float]:
    """The markers, such as -999, that mean missing however the number is written."""
    return [float(number) for marker in markers if (number := number_key(marker))]


def are_missing(texts: pl.Series, markers: Collection[str]) -> Array:
    """bool (texts,): which texts are among the lower-case `markers`, ignoring case."""
    if any(marker[-1:].isdigit() for marker in markers):
        return as_texts(texts).str.to_lowercase().is_in(list(markers)).to_numpy(writable=True)
    if is_packed(texts):
        return are_gaps(texts, markers)
    # Changing case is slow, and a text that ends in a digit cannot be one of these markers.
    missing = ~texts.str.slice(-1).is_between(pl.lit("0"), pl.lit("9")).to_numpy()
    missing[missing] = texts.filter(missing).str.to_lowercase().is_in(list(markers)).to_numpy()
    return missing


def per_distinct(cells: pl.Series, read: Callable[[str], Any]) -> Array:
    """Applies `read` to every cell, giving floats. A long column's distinct texts are read once."""
    if len(cells) <= 100:
        return np.array([read(text) for text in as_texts(cells).to_list()], np.float64)
    distinct = cells.unique()
    values = np.array([read(text) for text in as_texts(distinct).to_list()], np.float64)
    positions = cells.replace_strict(distinct, pl.Series(np.arange(len(distinct))))
    return values.take(positions.to_numpy(), axis=0)


def merge_spellings(texts: Sequence[str], counts: Sequence[int]) -> dict[str, str]:
    """Maps each text to the commonest spelling of its level."""
    commonest: dict[str, str] = {}
    ranked = sorted(zip(texts, counts, strict=True), key=lambda pair: (-pair[1], pair[0]))
    levels = {text: _NEEDLESS_POINT.sub(r"\1", text.rstrip(" ")) for text, _ in ranked}
    return {text: commonest.setdefault(text_key(level), level) for text, level in levels.items()}


class NameFinder:
    """Matches a name exactly or, failing that, ignoring case and spacing if only one name fits."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: at for at, name in enumerate(names)}
        self._by_key = unambiguous((text_key(name), at) for at, name in enumerate(names))

    def find(self, name: str) -> int | None:
        """The index of the matching name, or None."""
        at = self._exact.get(name)
        return self._by_key.get(text_key(name)) if at is None else at


def unambiguous(pairs: Iterable[tuple[Any, int]]) -> dict[Any, int]:
    """Makes a dict of (key, index) pairs, leaving out None and any key that occurs twice."""
    index_by_key: dict[Any, int | None] = {}
    for key, at in pairs:
        index_by_key[key] = None if key in index_by_key else at
    return {key: at for key, at in index_by_key.items() if key is not None and at is not None}
