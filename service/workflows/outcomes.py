"""Recording what became of the loans that were decided."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import IO

from pydantic import BaseModel, Field

from service.errors import Invalid, listed
from service.ml.data.grid import no_rows, open_grid
from service.ml.data.layout import Expected
from service.ml.data.options import FileOptions
from service.ml.data.texts import UNSEEN, LevelFinder, NameFinder, missing_markers
from service.store import decisions
from service.workflows.context import Context
from service.workflows.decisions import deployed

OUTCOMES_AT_ONCE = 2_000
Pairs = Callable[[], Iterable[tuple[str, str]]]
"""Gives each reference with its label, from the start each time it is called."""


class Receipt(BaseModel):
    """What became of the outcomes."""

    matched: int = Field(description="Those recorded, each on its reference's latest decision.")
    unmatched: int = Field(description="Those whose reference has no decision. They are not kept.")
    unmatched_references: list[str] = Field(description="The first 20 of those.")
    without_label: int = Field(description="Those passed over because the label is missing.")


def record(context: Context, name: str, pairs: Pairs, options: FileOptions) -> Receipt:
    """Nothing is written unless every label is a class. A later outcome replaces an earlier."""
    classes = deployed(context, name).champion.model.classes
    find = cache(LevelFinder(classes, missing_markers(options.missing)).find)
    receipt = Receipt(matched=0, unmatched=0, unmatched_references=[], without_label=0)
    row = 0
    for row, (_, label) in enumerate(pairs(), 1):
        if (code := find(label)) == UNSEEN:
            detail = f"Row {row} has a label that is none of {listed(classes)}."
            raise Invalid.at("unknown_class", detail, "label", row)
        receipt.without_label += not code >= 0
    if not row:
        raise no_rows()
    labelled = (
        (reference, classes[int(find(label))]) for reference, label in pairs() if find(label) >= 0
    )
    while some := list(islice(labelled, OUTCOMES_AT_ONCE)):
        with context.db.write() as connection:
            found = decisions.set_outcomes(
                connection, name, {r: v for r, v in some if r.isprintable()}
            )
        unmatched = [reference for reference, _ in some if reference not in found]
        receipt.matched += len(some) - len(unmatched)
        receipt.unmatched += len(unmatched)
        receipt.unmatched_references = (receipt.unmatched_references + unmatched)[:20]
    return receipt


def record_file(context: Context, name: str, file: IO[bytes], options: FileOptions) -> Receipt:
    target = deployed(context, name).champion.model.description.target.name
    expected = Expected(["reference", "label", target], header=True)
    with open_grid(file, options, context.limits, expected) as grid:
        reference, label, as_target = map(NameFinder(grid.names).find, expected.names)
        label = as_target if label is None else label
        if reference is None or label is None:
            detail = f"The file needs the columns `reference`, and `label` or {target!r}."
            raise Invalid("missing_column", detail)

        def pairs() -> Iterator[tuple[str, str]]:
            for columns, _, _ in grid.sound_chunks():
                yield from zip(columns[reference].to_list(), columns[label].to_list(), strict=True)

        return record(context, name, pairs, options)
