"""Reads the text of a model's numbers and dates, in the conventions and units of its training."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from service.ml.features.schema import Feature
from service.reading.options import FileOptions
from service.reading.values.batching import in_groups, joined
from service.reading.values.conventions import Readings, column_verdict, file_verdict
from service.reading.values.dates import read_dates
from service.reading.values.numbers import Numbers, may_be_shares, read_numbers, shows_thousands
from service.reading.values.texts import NO_NUMBER, are_missing, missing_markers
from service.runtime.arrays import Array

CELLS_THAT_ONE_PROOF_CARRIES = 10

Proofs = dict[int, Array]
"""By feature: how many of a file's cells prove each of the two conventions."""

UNREADABLE = {
    "numeric": "is not a number in the unit of training. Send a number, or null or nothing if it "
    "is missing.",
    "date": "is not a date. Write it as 2024-01-31, or send null or nothing if it is missing.",
    "categorical": "is a list or an object, not a level.",
}
_MISFIT = {
    "numeric": "has another decimal mark than the rest of its column, or than `decimal` says.",
    "date": "has day and month in another order than the rest of its column or `date_format`.",
}
_AMBIGUOUS = {
    "numeric": "has a mark that may be for decimals or thousands. Leave thousands marks out, send "
    "a JSON number, or give the option `decimal`.",
    "date": "may have the day or the month first. Write it as 2024-01-31, or give the option "
    "`date_format`.",
}


class Texts(NamedTuple):
    """Some of one feature's cells."""

    at: int  # The feature's position.
    rows: Array
    cells: pl.Series


class Values(NamedTuple):
    texts: Texts
    values: Array
    complaints: dict[str, Array]  # Each with the cells that it is about.


class ValueParser:
    def __init__(self, features: list[Feature], trained: FileOptions, given: FileOptions) -> None:
        self._features, self._given = features, given
        self._pattern = given.date_pattern or trained.date_pattern
        self.markers = missing_markers([*trained.missing, *given.missing])
        self.own_markers = self.markers - missing_markers([])

    def add_proofs(self, columns: Iterable[Texts], proofs: Proofs) -> None:
        for texts, readings, _ in self._both_ways(columns, is_file=True):
            proofs[texts.at] = proofs.get(texts.at, 0) + readings.proofs()

    def read(self, columns: Iterable[Texts], known: Proofs, is_file: bool) -> Iterator[Values]:
        """A column that the others must settle comes a second time, at the end."""
        proofs, undecided = dict(known), []
        for texts, readings, unreadable in self._both_ways(columns, is_file):
            feature = self._features[texts.at]
            if (verdict := self._given.convention(feature.type)) is None:
                verdict = column_verdict(proofs.setdefault(texts.at, readings.proofs()))
                trained = feature.notation.convention(feature.type)
                is_as_trained = verdict is not None and trained in (verdict, None)
                if not is_as_trained and readings.ambiguous.any():
                    undecided.append((texts, readings))
            values = readings[verdict or 0]
            complaints = {
                UNREADABLE[feature.type]: unreadable,
                _MISFIT[feature.type]: readings.readable & np.isnan(values),
            }
            yield Values(texts, values, complaints)

        @cache
        def of_file(kind: str) -> _FileProofs:
            alike = [own for at, own in proofs.items() if self._features[at].type == kind]
            return _FileProofs(file_verdict(alike), np.sum(alike, axis=0))

        for texts, readings in undecided:
            feature, own = self._features[texts.at], proofs[texts.at]
            values, in_doubt = _settle(feature, readings, own, of_file(feature.type), is_file)
            yield Values(texts, values, {_AMBIGUOUS[feature.type]: in_doubt})

    def _both_ways(
        self, columns: Iterable[Texts], is_file: bool
    ) -> Iterator[tuple[Texts, Readings, Array]]:
        """Each column's readings, and which of its cells are neither readable nor missing."""
        for group in in_groups(columns, lambda texts: len(texts.cells)):
            read = {
                kind: self._read_together(alike, kind)
                for kind in ("numeric", "date")
                if (alike := [t.cells for t in group if self._features[t.at].type == kind])
            }
            for texts in group:
                feature = self._features[texts.at]
                (readings, units), is_missing = next(read[feature.type])
                readings.drop(_in_another_unit(feature, readings, units, is_file))
                yield texts, readings, ~(readings.readable | is_missing)

    def _read_together(
        self, columns: list[pl.Series], kind: str
    ) -> Iterator[tuple[Numbers, Array]]:
        """Each column's readings, and which of its cells are missing."""
        cells, parts = joined(columns)
        is_date = kind == "date"
        numbers = (
            Numbers(read_dates(cells, self._pattern), None) if is_date else read_numbers(cells)
        )
        if self.own_markers:
            numbers.readings.drop(is_marked := are_missing(cells, self.own_markers))
            if numbers.units is not None:
                numbers.units[is_marked] = ""
        if (is_missing := ~numbers.readings.readable).any():
            unread = cells.filter(is_missing)
            is_missing[is_missing] = are_missing(unread, self.markers | {NO_NUMBER})
        return ((numbers.only(part), is_missing[part]) for part in parts)


def _in_another_unit(
    feature: Feature, readings: Readings, units: Array | None, is_file: bool
) -> Array:
    trained = feature.notation.unit
    foreign: Array = np.zeros(len(readings.first), bool)
    if units is not None and trained:
        foreign = (units != "") & (units != trained)
    elif units is not None and feature.high is not None and feature.high <= 1:
        foreign = units == "%"  # Where training had shares such as 0.12, 12% must not be 12.
    elif is_file and trained == "%" and (feature.typical or 0) > 1:
        if not (np.fmin(*readings) > 1).any():  # A spreadsheet shows 20% and stores 0.2.
            foreign = may_be_shares(readings)
    return foreign


class _FileProofs(NamedTuple):
    """Of all the columns of one type."""

    verdict: int | None
    counts: Array


def _settle(
    feature: Feature, readings: Readings, own: Array, of_file: _FileProofs, is_file: bool
) -> tuple[Array, Array]:
    """The values by the convention that the file proves or else training's, and those in doubt."""
    ambiguous, trained = readings.ambiguous, feature.notation.convention(feature.type)
    nowhere = np.zeros_like(ambiguous)
    if (proved := column_verdict(own)) is None:
        proved = of_file.verdict
    if proved is not None:
        # One mistyped cell must not turn a file round, nor one JSON row change another's score.
        carried = CELLS_THAT_ONE_PROOF_CARRIES * of_file.counts[proved]
        is_sure = trained in (proved, None) or (is_file and carried >= own[2])
        return readings[proved], nowhere if is_sure else ambiguous
    if trained is None:
        return readings.first, ambiguous
    if feature.type == "date" or not feature.notation.whole:
        return readings[trained], nowhere
    # Where training had whole numbers only, 1.169 is more likely 1169 than a fraction.
    shown = shows_thousands(readings)
    values = readings[trained if shown is None else shown]
    return values, ambiguous & (values % 1 != 0)
