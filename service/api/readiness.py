"""The check behind `/readyz`, which answers soon even if the database does not."""

import asyncio

from service.api.lanes.pools import SharedCheck
from service.errors import StorageFull, Unavailable
from service.store.database import unreachable
from service.workflows.context import Context

SECONDS = 8
_checking = SharedCheck()


async def check(context: Context) -> None:
    try:
        await asyncio.wait_for(_checking.run(context.check_ready), SECONDS)
    except TimeoutError:
        raise unreachable() from None
    except StorageFull as full:  # A failed check is always a 503.
        raise Unavailable(full.code, "The database's disk is full. Free some space.") from None
