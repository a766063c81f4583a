"""The errors and warnings that the service reports, in terms that a caller can act on.

An expected failure is a `Refusal`, whose subclass decides the HTTP status (see `api.problems`). A
`Fault` locates one mistake in the input. A `Notice` is a warning that accompanies a result.
"""

import errno
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice, product
from typing import Annotated, NotRequired, Self

from pydantic import Field
from typing_extensions import TypedDict

MOST_NOTICES = 1_000  # Of one kind, in one answer.
MOST_REMEDIES = 12

Row = Annotated[int | None, Field(description="The row of data, counted from 1.")]
Column = Annotated[str | None, Field(description="The column or field concerned.")]


class Fault(TypedDict):
    """One place where the input is wrong."""

    message: Annotated[str, Field(description="What is wrong there.")]
    column: NotRequired[Column]
    row: NotRequired[Row]
    line: NotRequired[Annotated[int | None, Field(description="The line of the file.")]]


class Remedy(TypedDict):
    """Options with which a refused file can be sent again. Only its sender knows which is right."""

    label: Annotated[str, Field(description="What choosing it means.")]
    options: Annotated[dict[str, str], Field(description="The query parameters to add.")]


def remedy(label: str, **options: str) -> Remedy:
    """Builds a remedy from its meaning and the options that it sets."""
    return {"label": label, "options": options}


class Notice(TypedDict):
    """Something that a careful user would want to know."""

    code: Annotated[str, Field(description="A stable name for this kind of warning.")]
    message: Annotated[str, Field(description="What happened, and what to do about it.")]
    column: Column
    row: Row


def notice(code: str, message: str, column: str | None = None, row: int | None = None) -> Notice:
    """Builds a warning, optionally about one column or row."""
    return {"code": code, "message": message, "column": column, "row": row}


def capped(shown: list[Notice], n_in_all: int) -> list[Notice]:
    """The warnings that are shown and, if there were more, one that counts the rest."""
    n_more = n_in_all - len(shown)
    return shown + [notice("more_warnings", f"{n_more:,} more warnings are not shown.")] * (
        n_more > 0
    )


class Refusal(Exception):
    """A request that cannot be met.

    `code` is a stable name for programs to test. `detail` tells a person the cause and the fix.
    """

    def __init__(self, code: str, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.code, self.detail, self.faults = code, detail, list(faults)
        self.remedies: list[Remedy] = []

    def offering(self, *remedies: Remedy) -> Self:
        """Adds the alternative ways to settle this refusal, and returns it."""
        self.remedies = list(remedies[:MOST_REMEDIES])
        return self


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
        """Builds a refusal with a single fault, at this column, row or line."""
        return cls(code, detail, [{"message": detail, "column": column, "row": row, "line": line}])

    @classmethod
    def of_all(cls, refusals: Sequence["Invalid"]) -> "Invalid":
        """One refusal that says all that these say, under the code of the first.

        Each of its remedies combines one from every refusal that has any.
        """
        detail = " ".join(refusal.detail for refusal in refusals)
        combined = cls(refusals[0].code, detail, [f for r in refusals for f in r.faults])
        if not (alternatives := [refusal.remedies for refusal in refusals if refusal.remedies]):
            return combined
        return combined.offering(*map(_joined, islice(product(*alternatives), MOST_REMEDIES)))


def _joined(remedies: Sequence[Remedy]) -> Remedy:
    first, *others = (part["label"] for part in remedies)
    label = ", and ".join([first, *(other[0].lower() + other[1:] for other in others)])
    return remedy(label, **{name: v for part in remedies for name, v in part["options"].items()})


class NotFound(Refusal):
    """Nothing has that id or name."""


class Conflict(Refusal):
    """The request is valid, but conflicts with the current state of a resource."""


class TooLarge(Refusal):
    """The input exceeds a documented limit."""


class Unauthenticated(Refusal):
    """No valid key came with the request."""


class Forbidden(Refusal):
    """This caller may not do that."""


class Unavailable(Refusal):
    """The service cannot do this at present, through no fault of the caller."""


class Overloaded(Refusal):
    """Too many requests or jobs are waiting already."""


class StorageFull(Unavailable):
    """A disk is full. What was stored before is unharmed."""

    def __init__(self) -> None:
        detail = "The disk is full, so nothing was stored. Free some space, and try again."
        super().__init__("storage_full", detail)


def as_refusal(error: BaseException) -> Refusal | None:
    """The refusal that an exception amounts to, or None if it is an internal error."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageFull()
    return error if isinstance(error, Refusal) else None


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most resembles, ignoring case, or None if none is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower()[:100], by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(name: str, known: Sequence[str]) -> str:
    """A sentence that suggests the closest known name or, failing that, lists the choices."""
    if (close := near_miss(name, known)) is not None:
        return f"Did you mean {close!r}?"
    return f"Choose from {listed(known)}."


def unknown_column(option: str, name: str, known: Sequence[str], what: str) -> Invalid:
    """The refusal for an option that names no suitable column.

    `what` is the kind of column that the option must name, such as "a feature".
    """
    detail = f"`{option}` names {name[:100]!r}, which is not {what}. {suggest(name, known)}"
    return Invalid.at("unknown_column", detail, name[:100])


def listed(names: Sequence[str], most: int = 10) -> str:
    """Quotes the first `most` names for a message, and says how many more there are."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
