"""Recording what became of the loans that were decided."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import IO

from pydantic import BaseModel, Field

from service.errors import Invalid, listed
from service.ml.features.levels import UNSEEN, LevelFinder
from service.reading.layout.header import Expected
from service.reading.options import FileOptions
from service.reading.reader import no_rows, open_table
from service.reading.values.texts import NameFinder, missing_markers
from service.store import decisions
from service.store.decisions import Loan
from service.store.lookup import as_stored
from service.workflows.context import Context
from service.workflows.decisions import deployed

OUTCOMES_AT_ONCE = 250
DECISION_PREFIX = "dec_"
Outcomes = Callable[[], Iterable[tuple[Loan, str | None]]]
"""Gives each loan with its label, from the start each time it is called. None clears an outcome."""


class Receipt(BaseModel):
    """What became of the outcomes."""

    matched: int = Field(description="Those recorded on a decision, or cleared from it.")
    unmatched: int = Field(description="Those that name no decision here. They are not kept.")
    unmatched_references: list[str] = Field(description="The references or ids of the first 20.")
    without_label: int = Field(description="Those passed over because the label is blank.")


def record(context: Context, name: str, outcomes: Outcomes, options: FileOptions) -> Receipt:
    """Records outcomes on a deployment's decisions, replacing any earlier ones.

    A first pass checks the labels, so nothing is written if any of them is not one of the classes.
    """
    target = deployed(context, name).champion.model.description.target
    finder = LevelFinder(target.levels, missing_markers(options.missing), options.decimal or ".")
    find = cache(finder.find)
    receipt = Receipt(matched=0, unmatched=0, unmatched_references=[], without_label=0)
    row = 0
    for row, (_, label) in enumerate(outcomes(), 1):
        if label is not None and find(label) == UNSEEN:
            detail = f"Row {row} has a label that is none of {listed(target.levels)}."
            raise Invalid.at("unknown_class", detail, "label", row)
        receipt.without_label += label is not None and not find(label) >= 0
    if not row:
        raise no_rows()

    stored_as = list(map(as_stored, target.levels))
    changes = (
        (loan, None if label is None else stored_as[int(find(label))])
        for loan, label in outcomes()
        if label is None or find(label) >= 0
    )
    while batch := list(islice(changes, OUTCOMES_AT_ONCE)):
        with context.db.write_step() as connection:
            matched = decisions.set_outcomes(connection, name, batch)
        unmatched = [
            loan.decision_id or loan.reference or "" for loan, _ in batch if loan not in matched
        ]
        receipt.matched += len(batch) - len(unmatched)
        receipt.unmatched += len(unmatched)
        receipt.unmatched_references = (receipt.unmatched_references + unmatched)[:20]
    return receipt


def record_file(context: Context, name: str, file: IO[bytes], options: FileOptions) -> Receipt:
    """Records the outcomes in a file.

    A blank label means that the loan has not ended yet, so it is skipped and clears nothing.
    """
    target = deployed(context, name).champion.model.description.target.name
    expected = Expected(["reference", "decision", "label", target], header=True)
    with open_table(file, options, context.limits, expected) as reader:
        reference, decision, label, as_target = map(NameFinder(reader.names).find, expected.names)
        label = as_target if label is None else label
        if (reference is None and decision is None) or label is None:
            detail = "The file needs a column `reference` or `decision`, and a column `label` or "
            raise Invalid("missing_column", f"{detail}{target!r}.")

        def outcomes() -> Iterator[tuple[Loan, str]]:
            for chunk in reader.valid_chunks():
                references, ids, labels = (
                    [""] * len(chunk.lines) if position is None else chunk.texts(position).to_list()
                    for position in (reference, decision, label)
                )
                # Only cells that look like decision ids count, since a lender's file may well have
                # `approve` and `decline` in a column called `decision`.
                ids = [cell if cell.startswith(DECISION_PREFIX) else None for cell in ids]
                loans = map(Loan, (cell or None for cell in references), ids)
                yield from zip(loans, labels, strict=True)

        return record(context, name, outcomes, options)
