"""Builds the application."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from service import __version__
from service.api import instruments, openapi, problems, tags
from service.api.access import STATIC_FILES
from service.api.gate import Gate
from service.api.routes import (
    batches,
    datasets,
    decisions,
    deployments,
    evaluations,
    inference,
    mlflow,
    models,
    monitoring,
    operations,
    results,
    scoring,
    searches,
)
from service.api.shortcut import Shortcut
from service.errors import Forbidden, Invalid, StorageFull, Unauthenticated, Unavailable
from service.ml.warming import warm_kernels
from service.store import scrubbing
from service.workflows.context import Context

log = logging.getLogger(__name__)

REFRESH_SECONDS, SCRUB_SECONDS = 0.4, 2
# Routes are matched in turn, so the busier come first. Swagger UI follows the tags instead.
ROUTERS = (
    scoring,
    inference,
    mlflow,
    decisions,
    datasets,
    models,
    results,
    deployments,
    monitoring,
    searches,
    evaluations,
    batches,
    operations,
)


def create_app(context: Context) -> ASGIApp:
    app = FastAPIOffline(
        title="Woodlot",
        version=__version__,
        description=openapi.INTRODUCTION,
        openapi_tags=[{"name": n, "description": text} for n, text in tags.DESCRIPTIONS.items()],
        responses=problems.documented(
            Unauthenticated, Forbidden, Invalid, Unavailable, StorageFull
        ),
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        redoc_url=None,
        static_url=STATIC_FILES,
        swagger_ui_parameters={"tryItOutEnabled": True, "displayRequestDuration": True},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=_lifespan,
    )
    app.state.context = context
    for routes in ROUTERS:
        app.include_router(routes.router)
    problems.install(app)
    openapi.complete(app)
    return Gate(Shortcut(app, context), context)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    warm_kernels()
    context: Context = app.state.context
    context.keyring.refresh()
    # Apart, so that loading a large model cannot delay a revocation.
    work = (
        context.keyring.refresh,
        context.models.refresh,
        partial(instruments.note_cache_use, context),
    )
    tasks = [asyncio.create_task(_keep_doing(step, REFRESH_SECONDS)) for step in work]
    scrub = partial(scrubbing.finish, context.db, tries=3)
    tasks.append(asyncio.create_task(_keep_doing(scrub, SCRUB_SECONDS)))
    yield
    for task in tasks:
        task.cancel()


async def _keep_doing(step: Callable[[], None], seconds: float) -> None:
    """Follows what other processes change, and finishes what they could not."""
    while True:
        await asyncio.sleep(seconds)
        try:
            await asyncio.to_thread(step)  # Not in the requests' pool, which may be full.
        except Unavailable:
            pass
        except Exception:
            log.exception("refresh_failed")
