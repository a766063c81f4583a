"""Parses the text of a model's numeric and date features, in rows that are sent for scoring.

The difficulty is text such as 1,250 or 03/04/2024, which has two readings (see
`service.reading.values.conventions`). The caller's options decide first, then the column's own
cells, then the other columns, and last the convention seen in training. A cell that stays in doubt,
or is in another unit than training's, is reported rather than guessed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.ml.features.schema import Feature
from service.reading.options import FileOptions
from service.reading.values.batching import in_groups, joined
from service.reading.values.conventions import Readings, column_verdict, file_verdict
from service.reading.values.dates import read_dates
from service.reading.values.numbers import (
    TENFOLD,
    Numbers,
    are_infinite,
    may_be_shares,
    read_numbers,
    shows_thousands,
)
from service.reading.values.packing import are_equal, is_packed
from service.reading.values.strays import BAD_CELLS, INFINITE
from service.reading.values.texts import NONE_MARKER, are_missing, missing_markers
from service.runtime.arrays import Array

# To overrule the convention of training, a file needs one proof for every so many ambiguous cells
# in the column.
CELLS_THAT_ONE_PROOF_CARRIES = 10

Proofs = dict[int, Array]
"""By feature: how many of a file's cells prove each of the two conventions."""

# These three tables hold complaints by feature type. Each follows the feature's name in an error.
UNREADABLE = {
    "numeric": "is not a number. Send a number, or null or nothing if it is missing.",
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
_OTHER_UNIT = "is not a number in the unit of training."
_NOT_SHARES = (
    f"{_OTHER_UNIT} It is a percentage, and training had shares: a sheet stores the percent cell "
    "5% as 0.05. Send the workbook itself, or write 0.05."
)
_NOT_PERCENT = (
    f"{_OTHER_UNIT} It seems to be a share, and training had percentages: a sheet stores the "
    "percent cell 5% as 0.05. Save it as CSV with its percent signs, or write 5%."
)
# Why a cell is read as missing, by the code of the warning that says so.
AS_MISSING = {
    BAD_CELLS: "is stray text, and was scored as missing.",
    INFINITE: "is infinite, and was scored as missing.",
}


class FeatureCells(NamedTuple):
    """Some of one feature's cells."""

    at: int  # The feature's index in the schema.
    rows: Array  # The row of the matrix to which each cell belongs.
    cells: pl.Series


class ParsedCells(NamedTuple):
    """The parsed values of some `FeatureCells`, and what was wrong with any of them."""

    texts: FeatureCells
    values: Array
    # For each complaint, or code of `AS_MISSING`, a mask of the cells that it applies to.
    complaints: dict[str, Array]
    # Whether they show training's convention or need none, so that other such cells change nothing.
    is_as_trained: bool = False


class ValueParser:
    """Parses numbers and dates, given the options of the training file and of this request."""

    def __init__(
        self, features: list[Feature], trained: FileOptions, requested: FileOptions
    ) -> None:
        self._features, self._requested = features, requested
        self._pattern = requested.date_pattern or trained.date_pattern
        self.markers = missing_markers([*trained.missing, *requested.missing])
        self.own_markers = self.markers - missing_markers([])  # Only those that a user added.

    def add_proofs(self, columns: Iterable[FeatureCells], proofs: Proofs) -> None:
        """Adds the proofs in these cells to `proofs`, so that a file can be surveyed in chunks."""
        for texts, readings, _ in self._read_both_ways(columns, is_file=True):
            proofs[texts.at] = proofs.get(texts.at, 0) + readings.proofs()

    def read(
        self, columns: Iterable[FeatureCells], known_proofs: Proofs, is_file: bool
    ) -> Iterator[ParsedCells]:
        """Yields the values of each column. `known_proofs` replace those of the cells at hand.

        A column with ambiguous cells, whose own proofs are absent or contradict training, is
        yielded twice: first with provisional values, and again at the end, once all the columns'
        proofs are in. `is_file` is False for JSON rows.
        """
        proofs, undecided = dict(known_proofs), []
        for texts, readings, complaints in self._read_both_ways(columns, is_file):
            feature = self._features[texts.at]
            is_plain = True
            if (verdict := self._requested.convention(feature.type)) is None:
                if texts.at not in proofs:
                    proofs[texts.at] = readings.proofs()
                verdict = column_verdict(proofs[texts.at])
                trained = feature.notation.convention(feature.type)
                is_plain = all(trained == side or not proofs[texts.at][side] for side in (0, 1))
                is_decided = verdict is not None and trained in (verdict, None)
                if not is_decided and readings.ambiguous.any():
                    undecided.append((texts, readings))
            values = readings[verdict or 0]
            complaints[_MISFIT[feature.type]] = readings.readable & np.isnan(values)
            yield ParsedCells(texts, values, complaints, is_plain)

        @cache
        def file_proofs_of(kind: str) -> _FileProofs:
            same_type = [
                column_proofs
                for at, column_proofs in proofs.items()
                if self._features[at].type == kind
            ]
            return _FileProofs(file_verdict(same_type), np.sum(same_type, axis=0))

        for texts, readings in undecided:
            feature, column_proofs = self._features[texts.at], proofs[texts.at]
            values, in_doubt = _resolve_ambiguous(
                feature, readings, column_proofs, file_proofs_of(feature.type), is_file
            )
            yield ParsedCells(texts, values, {_AMBIGUOUS[feature.type]: in_doubt})

    def _read_both_ways(
        self, columns: Iterable[FeatureCells], is_file: bool
    ) -> Iterator[tuple[FeatureCells, Readings, dict[str, Array]]]:
        """Each column's readings, and the complaints about cells that have none."""
        for group in in_groups(columns, lambda texts: len(texts.cells)):
            alike = defaultdict(list)
            for texts in group:
                alike[self._rules_of(texts)].append(texts.cells)
            parsed = {rules: self._read_together(cells, *rules) for rules, cells in alike.items()}
            for texts in group:
                feature = self._features[texts.at]
                (readings, units), is_missing = next(parsed[self._rules_of(texts)])
                stray = ~(readings.readable | is_missing)
                complaints = _in_another_unit(feature, readings, units, is_file)
                for in_another_unit in complaints.values():
                    readings.drop(in_another_unit)
                # Infinity is missing, as at upload, if the model has learned what missing means.
                if is_file and feature.type == "numeric" and feature.has_missing:
                    complaints[INFINITE] = are_infinite(texts.cells, stray)
                    stray &= ~complaints[INFINITE]
                is_refused = self._requested.bad_cells == "refuse"
                complaints[UNREADABLE[feature.type] if is_refused else BAD_CELLS] = stray
                yield texts, readings, complaints

    def _read_together(
        self, columns: list[pl.Series], kind: str, last_year: int | None, version: int, packed: bool
    ) -> Iterator[tuple[Numbers, Array]]:
        """Parses columns of one type in one call. Yields each one's readings and missing cells."""
        cells, parts = joined(columns)
        is_date = kind == "date"
        numbers = (
            Numbers(read_dates(cells, self._pattern, last_year), None)
            if is_date
            else read_numbers(cells, version)
        )
        if self.own_markers:
            numbers.readings.drop(is_marked := are_missing(cells, self.own_markers))
            if numbers.units is not None:
                numbers.units[is_marked] = ""
        # A packed cell that is no number is a gap.
        if (is_missing := ~numbers.readings.readable).any() and (is_date or not packed):
            is_text = is_missing & ~are_equal(cells, "")
            is_missing[is_text] = are_missing(cells.filter(is_text), self.markers | {NONE_MARKER})
        return ((numbers.only(part), is_missing[part]) for part in parts)

    def _rules_of(self, texts: FeatureCells) -> tuple[str, int | None, int, bool]:
        """What columns must share, to be parsed together."""
        feature = self._features[texts.at]
        notation = feature.notation
        return feature.type, notation.last_year, notation.version, is_packed(texts.cells)


def _in_another_unit(
    feature: Feature, readings: Readings, units: Array | None, is_file: bool
) -> dict[str, Array]:
    """The cells that are, or seem to be, in another unit than training's, by their complaint."""
    trained_unit, usual = feature.notation.unit, feature.magnitude
    if units is None and not (is_file and trained_unit == "%"):
        return {}
    sizes = np.fmin(abs(readings.first), abs(readings.second))
    if units is not None and trained_unit:
        complaints = {_OTHER_UNIT: readings.readable & (units != "") & (units != trained_unit)}
        if is_file and trained_unit == "%" and usual and usual > 1:
            complaints[_NOT_PERCENT] = (units == "") & may_be_shares(readings)
        return complaints
    if units is not None:
        if feature.high is None:
            return {}
        is_too_large: Any = feature.high <= 1
        if usual:  # Shares can pass 1, as a limit can be overdrawn.
            is_too_large = (usual <= 1) | (sizes > max(TENFOLD * usual, feature.high))
        return {_NOT_SHARES: (units == "%") & readings.readable & is_too_large}
    if usual and (sizes > 0).any():
        middle = np.median(sizes[sizes > 0])
        # They are small as they stand, and as shares they would be within the range of training.
        if TENFOLD * middle < usual and 100 * middle <= feature.plausible()[1]:
            return {_NOT_PERCENT: sizes > 0}
    if (feature.typical or 0) > 1 and not (np.fmin(*readings) > 1).any():
        return {_NOT_PERCENT: may_be_shares(readings)}
    return {}


class _FileProofs(NamedTuple):
    """The verdict and the summed proofs of all a file's columns of one type."""

    verdict: int | None
    counts: Array


def _resolve_ambiguous(
    feature: Feature,
    readings: Readings,
    column_proofs: Array,
    file_proofs: _FileProofs,
    is_file: bool,
) -> tuple[Array, Array]:
    """Chooses the convention that the file proves, or else the one seen in training.

    Returns the values, and a mask of the cells that remain in doubt.
    """
    ambiguous, trained = readings.ambiguous, feature.notation.convention(feature.type)
    no_cells = np.zeros_like(ambiguous)
    if (proved := column_verdict(column_proofs)) is None:
        proved = file_proofs.verdict
    if proved is not None:
        # One mistyped cell must not switch the convention of a whole file, and one JSON row must
        # not change the score of another.
        n_supported = CELLS_THAT_ONE_PROOF_CARRIES * file_proofs.counts[proved]
        is_sure = trained in (proved, None) or (is_file and n_supported >= column_proofs[2])
        return readings[proved], no_cells if is_sure else ambiguous
    if trained is None:
        return readings.first, ambiguous
    if feature.type == "date" or not feature.notation.whole:
        return readings[trained], no_cells
    # Where training had whole numbers only, 1.169 is more likely 1169 than a fraction.
    hinted = shows_thousands(readings)
    values = readings[trained if hinted is None else hinted]
    return values, ambiguous & (values % 1 != 0)
