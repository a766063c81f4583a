"""Builds the application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool

from service import __version__
from service.api import openapi, problems, tags
from service.api.access import STATIC_FILES, Access
from service.api.routes import batches, datasets, evaluations, models, operations, results, scoring
from service.errors import Forbidden, Invalid, Unauthenticated, Unavailable
from service.ml.warming import warm_kernels
from service.workflows.context import Context

REFRESH_SECONDS = 0.5
# Routes are matched in turn, so the busiest come first. Swagger UI follows the tags instead.
ROUTERS = (scoring, datasets, models, results, evaluations, batches, operations)


def create_app(context: Context) -> FastAPI:
    app = FastAPIOffline(
        title="Woodlot",
        version=__version__,
        description=openapi.INTRODUCTION,
        openapi_tags=[{"name": n, "description": text} for n, text in tags.DESCRIPTIONS.items()],
        responses=problems.documented(Unauthenticated, Forbidden, Invalid, Unavailable),
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redoc_url=None,
        static_url=STATIC_FILES,
        swagger_ui_parameters={"tryItOutEnabled": True, "displayRequestDuration": True},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=_lifespan,
    )
    app.state.context = context
    for routes in ROUTERS:
        app.include_router(routes.router)
    app.add_middleware(Access, settings=context.settings)
    problems.install(app)
    openapi.complete(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    warm_kernels()
    refreshing = asyncio.create_task(_keep_fresh(app.state.context))
    yield
    refreshing.cancel()


async def _keep_fresh(context: Context) -> None:
    """Lets what other processes change hold here within a second."""
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        with suppress(Unavailable):
            await run_in_threadpool(context.models.refresh)
