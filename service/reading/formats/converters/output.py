"""What the converters share: their job, and the form in which they write."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

# A number such as 1.250 is written as 1.2500, so that the reader cannot mistake its decimal mark
# for a thousands separator.
THREE_DECIMALS = re.compile(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$")
# Stands first in a record that has no values, which would otherwise pass for an empty line.
NO_VALUES = "NULL"


class Job(NamedTuple):
    """What to convert, by which of the caller's options, and within what limits."""

    format: str
    converter: str  # A module of this package.
    function: (
        str | None
    )  # The function of its library that reads this format, if there is a choice.
    decimal: str
    encoding: str | None
    sheet: str | None
    columns: int
    memory: int
    seconds: int


def announce(**facts: Any) -> None:
    """Writes the line of JSON that starts the output."""
    print(json.dumps(facts), flush=True)


def refuse(code: str, detail: str, column: str | None = None) -> NoReturn:
    """Reports a fault in the file, in place of its table."""
    announce(refusal=[code, detail, column])
    sys.exit()


def refuse_column(name: str) -> NoReturn:
    """Reports a column of lists, objects or other values that no cell can hold."""
    detail = f"Column {name[:100]!r} holds something other than numbers, text or dates. Drop it."
    refuse("unreadable_column", detail, name[:100])


def number_text(number: float, decimal: str) -> str:
    """A number as the reader cannot mistake it."""
    text = repr(number).removesuffix(".0")
    return (text + "0" if THREE_DECIMALS.match(text) else text).replace(".", decimal)


def write_rows(rows: Iterable[Iterable[Any]]) -> None:
    """Writes rows to standard output, in which None is an empty cell."""
    output = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "replace", newline="")
    csv.writer(output, delimiter="\t").writerows(rows)
    output.detach().flush()
