"""The check behind `/readyz`, which answers soon even if the database does not."""

import asyncio

from service.api.turns import SharedCheck
from service.store.database import unreachable
from service.workflows.context import Context

SECONDS = 8
_checking = SharedCheck()


async def check(context: Context) -> None:
    try:
        await asyncio.wait_for(_checking.run(context.check_ready), SECONDS)
    except TimeoutError:
        raise unreachable() from None
