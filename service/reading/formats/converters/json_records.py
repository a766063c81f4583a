"""Converts JSON Lines, or a JSON list of records. A field that a record lacks is an empty cell."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any

from service.reading.formats.converters.output import (
    NO_VALUES,
    Job,
    announce,
    number_text,
    refuse,
    refuse_column,
    write_rows,
)

Records = Callable[[], Iterable[Any]]
"""Gives the records, from the first each time it is called."""


def convert(job: Job) -> None:
    """Reads the records twice: first for the names of their fields, then for the values."""
    encoding = job.encoding or json.detect_encoding(sys.stdin.buffer.read(4))
    sys.stdin.buffer.seek(0)
    text = io.TextIOWrapper(sys.stdin.buffer, encoding)
    try:
        names = _field_names((records := _records_of(text))(), job.columns)
    except UnicodeError:
        refuse("wrong_encoding", "The JSON is not UTF-8. Name its encoding in `encoding`.")
    announce()

    def as_text(value: Any) -> Any:
        if type(value) is float:
            return number_text(value, job.decimal)
        return str(value).lower() if type(value) is bool else value

    def as_row(record: dict[str, Any]) -> list[Any]:
        row = list(map(as_text, map(record.get, names)))
        return row if any(row) or 0 in row else [NO_VALUES, *row[1:]]

    write_rows(chain([names], map(as_row, records())) if names else ())
    text.detach()


def _records_of(text: IO[str]) -> Records:
    def by_line() -> Iterator[Any]:
        text.seek(0)
        return (_parsed(line, number) for number, line in enumerate(text) if line.strip())

    lines = filter(None, map(str.strip, text))
    if next(lines).endswith("}") and next(lines, "").startswith("{"):
        return by_line
    text.seek(0)
    content = _parsed(text.read(), 0)
    if type(content) is dict:  # A list under one name, as in {"rows": [...]}, or a single record.
        lists = [v for v in content.values() if type(v) is list and v and type(v[0]) is dict]
        content = lists[0] if len(lists) == 1 else [content]
    return lambda: content


def _parsed(text: str, lines_before: int) -> Any:
    try:
        return _DECODER.decode(text.removeprefix("\ufeff").rstrip())
    except json.JSONDecodeError as error:
        line = lines_before + error.lineno
        refuse("invalid_json", f"The JSON is not valid on line {line}: {error.msg}.")


def _record(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(fields)) < len(fields):
        name = next(name for name, _ in fields if record.pop(name, fields) is fields)[:100]
        refuse("duplicate_column", f"A JSON record has the field {name!r} twice.", name)
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_record)


def _field_names(records: Iterable[Any], most: int) -> list[str]:
    """Every field, in order of appearance. It stops once there are too many for a table."""
    names: dict[str, Any] = {}
    for record in records:
        if type(record) is not dict or set(map(type, record.values())) in ({dict}, {list}):
            refuse(
                "unreadable_file",
                "The JSON is not a list of records, each an object with a field for every column. "
                'From pandas, write it with `orient="records"`.',
            )
        if not {dict, list}.isdisjoint(map(type, record.values())):
            refuse_column(next(name for name, v in record.items() if type(v) in (dict, list)))
        names |= record
        if len(names) > most:
            announce(too_many_columns=len(names))
            sys.exit()
    return list(names)
