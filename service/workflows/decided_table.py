"""Turns a window of decisions into a table of their applicants and outcomes."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import polars as pl

from service.credit.rules import ABSENT, values_in
from service.errors import Conflict, Invalid, Notice, listed, notice
from service.ml.model import Model
from service.reading.assembling import assemble, numbers_as_text
from service.reading.options import Decimal, ReadAs, TableOptions
from service.reading.table import Table
from service.reading.values.texts import PADDING, as_text, text_key
from service.store import decisions
from service.store.decisions import Selection
from service.workflows import applicants
from service.workflows.context import Context

DATE = "applied_at"
_PLAIN_DECIMAL = re.compile(
    r"-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))%?"
)  # Its point cannot be for thousands.


class DecidedTable:
    """Reads a window of decisions twice: for the names of the applicants' fields, then as cells."""

    def __init__(self, context: Context, selection: Selection, model: Model, dated: bool) -> None:
        self._context, self._selection, self._model = context, selection, model
        self._schema, self._target = model.description.inputs, model.description.target.name
        numbers = (f.notation.decimal for f in self._schema.features if f.type == "numeric")
        self._decimal: Decimal = next(numbers, ".")
        self.revisions = set[int]()
        self._added = [DATE] * dated + [self._target]
        self.last_id, spellings, self._nested = "", dict[str, Any](), set[str]()
        for columns in decisions.scan(context.db, selection, ["applicant", "revision"]):
            self.last_id = columns["id"][-1]
            self.revisions.update(columns["revision"])
            for applicant in map(orjson.loads, filter(None, columns["applicant"])):
                spellings |= applicant
            if len(spellings) > context.limits.columns:
                raise context.limits.too_many_columns(len(spellings))
        if not spellings:
            raise Conflict(
                "no_applicants", "There is no applicant in that window, or all are erased."
            )
        # The model's spelling of a name comes first, and then the first that was sent.
        taken = set(map(text_key, [*self._schema.names, *self._added]))
        others = {text_key(name): name for name in reversed(spellings) if name.strip()}
        self._others = [
            name
            for name in spellings
            if others.get(key := text_key(name)) == name and key not in taken
        ]

    def table(self) -> Table:
        features = self._schema.features
        options = TableOptions(
            decimal=self._decimal,
            missing=self._schema.options.missing,
            date_format=self._schema.options.date_format,
            numeric=[feature.name for feature in features if feature.type == "numeric"],
            categorical=[feature.name for feature in features if feature.type == "categorical"],
        )
        names = [*self._schema.names, *self._others, *self._added]
        if len(set(names)) < len(names):
            raise Invalid(
                "duplicate_column", f"The model has a feature {DATE!r}. Leave out `dated`."
            )
        table = assemble(names, self._chunks(), options, ReadAs(format="decisions"), [])
        table.info.warnings += self._warnings(table)
        return table

    def _chunks(self) -> Iterator[list[pl.Series]]:
        wanted, is_empty = ["applicant", "outcome", "applied_at", "created_at"], True
        for columns in decisions.scan(self._context.db, self._selection, wanted):
            ids, stored = columns["id"], columns["applicant"]
            if not (
                kept := [at for at, id_ in enumerate(ids) if stored[at] and id_ <= self.last_id]
            ):
                continue
            # Unlike orjson, json keeps every digit of a long id.
            rows, is_empty = [json.loads(stored[at]) for at in kept], False
            cells = [*self._features(rows), *(self._texts(rows, name) for name in self._others)]
            if DATE in self._added[:-1]:
                moments = (columns["applied_at"][at] or columns["created_at"][at] for at in kept)
                cells.append(pl.Series([f"{moment:%Y-%m-%dT%H:%M:%S}" for moment in moments]))
            yield [*cells, pl.Series([columns["outcome"][at] or "" for at in kept])]
        if is_empty:
            raise Conflict("changed_meanwhile", "The applicants have just been erased.")

    def _features(self, rows: list[dict[str, Any]]) -> Iterator[pl.Series]:
        """Numbers and dates as the model reads them or, where it cannot, as they were sent."""
        matrix, is_read, _ = applicants.encode(self._model, rows)
        unread = np.flatnonzero(~is_read)
        for feature, column in zip(self._schema.features, matrix.T, strict=True):
            if feature.type == "categorical":
                yield self._texts(rows, feature.name)
                continue
            if feature.type == "date":
                cells = pl.Series([feature.shown(day) or "" for day in column])
            else:
                cells = numbers_as_text(column, self._decimal, feature.notation.unit)
            as_sent = self._texts([rows[at] for at in unread], feature.name)
            yield cells.scatter(unread, as_sent)

    def _texts(self, rows: list[dict[str, Any]], name: str) -> pl.Series:
        def text_of(value: Any) -> str:
            if type(value) in (list, dict):
                self._nested.add(name)
            elif type(value) is float or (type(value) is str and _PLAIN_DECIMAL.fullmatch(value)):
                return as_text(value).replace(".", self._decimal)
            elif value is not None and value is not ABSENT:
                return as_text(value).strip(PADDING)
            return ""

        return pl.Series(list(map(text_of, values_in(rows, name))), dtype=pl.String)

    def _warnings(self, table: Table) -> list[Notice]:
        warnings, by_name = [], table.info.by_name
        if n_unknown := by_name[self._target].missing:
            message = (
                f"{n_unknown:,} of {table.info.rows:,} applicants have no outcome, and training "
                "leaves them out. A model of approved loans alone knows little of those declined."
            )
            warnings.append(notice("rows_without_target", message, self._target))
        if others := [name for name in self._others if not by_name[name].identifier]:
            message = (
                f"The deployed model does not use {listed(others)}, and a new one would. Name "
            )
            warnings.append(notice("other_fields", message + "any that it must not in `ignore`."))
        message = "holds lists or objects, which are missing here."
        return warnings + [
            notice("nested_field", f"{n!r} {message}", n) for n in sorted(self._nested)
        ]
