"""What can go wrong, in terms that a caller can act on."""

import errno
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

Row = Annotated[int | None, Field(description="The row of data, counted from 1.")]
Column = Annotated[str | None, Field(description="The column or field concerned.")]


class Fault(TypedDict):
    """One place where the input is wrong."""

    message: Annotated[str, Field(description="What is wrong there.")]
    column: NotRequired[Column]
    row: NotRequired[Row]
    line: NotRequired[Annotated[int | None, Field(description="The line of the file.")]]


class Notice(TypedDict):
    """Something that a careful user would want to know."""

    code: Annotated[str, Field(description="A stable name for this kind of warning.")]
    message: Annotated[str, Field(description="What happened, and what to do about it.")]
    column: Column
    row: Row


def notice(code: str, message: str, column: str | None = None, row: int | None = None) -> Notice:
    return {"code": code, "message": message, "column": column, "row": row}


class Refusal(Exception):
    """A request that cannot be met. `detail` names the cause and the mend."""

    def __init__(self, code: str, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.code, self.detail, self.faults = code, detail, list(faults)


class Invalid(Refusal):
    """The input is wrong or ambiguous."""

    @classmethod
    def at(
        cls,
        code: str,
        detail: str,
        column: str | None = None,
        row: int | None = None,
        line: int | None = None,
    ) -> "Invalid":
        return cls(code, detail, [{"message": detail, "column": column, "row": row, "line": line}])


class NotFound(Refusal):
    """Nothing has that id or name."""


class Conflict(Refusal):
    """The request is sound, but not in the present state of things."""


class TooLarge(Refusal):
    """The input is past a stated limit."""


class Unauthenticated(Refusal):
    """No valid key came with the request."""


class Forbidden(Refusal):
    """This caller may not do that."""


class Unavailable(Refusal):
    """The service cannot do this at present, through no fault of the caller."""


class Overloaded(Refusal):
    """Too much is waiting already."""


class StorageFull(Unavailable):
    """A disk is full. What was stored before is unharmed."""

    def __init__(self) -> None:
        detail = "The disk is full, so nothing was stored. Free some space, and try again."
        super().__init__("storage_full", detail)


def as_refusal(error: BaseException) -> Refusal | None:
    """None if it is a fault of ours."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageFull()
    return error if isinstance(error, Refusal) else None


def near_miss(name: str, known: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    found = get_close_matches(name.lower()[:100], by_lower_case, n=1)
    return by_lower_case[found[0]] if found else None


def suggest(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the near miss or, failing that, the choices."""
    if (close := near_miss(name, known)) is not None:
        return f"Did you mean {close!r}?"
    return f"Choose from {listed(known)}."


def unknown_column(option: str, name: str, known: Sequence[str], what: str) -> Invalid:
    """`what` is the kind of column that the option must name, such as "a feature"."""
    detail = f"`{option}` names {name[:100]!r}, which is not {what}. {suggest(name, known)}"
    return Invalid.at("unknown_column", detail, name[:100])


def listed(names: Sequence[str], most: int = 10) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
