"""The check behind `/readyz`, which answers soon even if the database does not."""

import asyncio

from service.api.pools import SharedCheck
from service.errors import StorageFull, Unavailable
from service.store.database import unreachable
from service.workflows.context import Context

# How long the database has to answer.
SECONDS = 8
_checking = SharedCheck()


async def check(context: Context) -> None:
    """Raises `Unavailable` unless the database proves in time that it can take writes."""
    try:
        await asyncio.wait_for(_checking.run(context.check_ready), SECONDS)
    except TimeoutError:
        raise unreachable() from None
    except StorageFull as full:  # A failed check is always a 503.
        raise Unavailable(full.code, "The database's disk is full. Free some space.") from None
