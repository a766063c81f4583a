"""Which decisions each dataset was made from, so that erasing an applicant can name it."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from service.store import lookup
from service.store.database import Connection
from service.store.decisions import Selection
from service.store.records import Source
from service.store.tables import datasets, decisions, sources


def add(connection: Connection, dataset_id: str, made_from: Iterable[Source]) -> None:
    """Records a new dataset's sources."""
    for source in made_from:
        values = dict(source) | {"id": lookup.new_id("src"), "dataset_id": dataset_id}
        connection.execute(sources.insert().values(values))


def of_datasets(connection: Connection, dataset_ids: Sequence[str]) -> list[Source]:
    """The sources of these datasets, each once."""
    columns = sources.c[tuple(Source.model_fields)]
    query = sa.select(*columns).where(sources.c.dataset_id.in_(dataset_ids)).distinct()
    return lookup.every(connection, query, Source)


def holds_erased(connection: Connection, source: Source, selection: Selection) -> bool:
    """Whether any selected decision was read from this source, and has been erased since."""
    window = Selection(source.deployment, since=source.since, until=source.until)
    query = window.narrow(selection.narrow(sa.select(decisions.c.id))).where(
        decisions.c.id <= source.last_decision_id, decisions.c.erased_at >= source.read_at
    )
    return connection.scalar(query.limit(1)) is not None


def datasets_with_erased(connection: Connection, selection: Selection) -> list[str]:
    """The ids of the datasets that still have rows made from the selected, erased decisions."""
    query = sa.select(sources).join_from(sources, datasets).where(datasets.c.erased_at.is_(None))
    return sorted(
        {
            row.dataset_id
            for row in connection.execute(query).all()
            if holds_erased(connection, Source.model_validate(row._asdict()), selection)
        }
    )
