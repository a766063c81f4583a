"""Builds the application."""

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Lifespan

from service import __version__
from service.api import openapi, problems, relay, tags
from service.api.access import STATIC_FILES
from service.api.gate import Gate
from service.api.lanes import Lanes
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
from service.api.upkeep import fast_lane_upkeep
from service.errors import Forbidden, Invalid, Overloaded, StorageFull, Unauthenticated, Unavailable
from service.workflows.context import Context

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


def create_app(context: Context, slow_lane: relay.Address) -> ASGIApp:
    """The fast lane, which the server calls."""
    routes = [route for module in ROUTERS for route in module.router.routes]
    app = create_routes(lambda _: fast_lane_upkeep(context))
    return Gate(Shortcut(Lanes(app, routes, context, slow_lane), context), context)


def create_routes(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """Both lanes have them all."""
    app = FastAPIOffline(
        title="Woodlot",
        version=__version__,
        description=openapi.INTRODUCTION,
        openapi_tags=[{"name": n, "description": text} for n, text in tags.DESCRIPTIONS.items()],
        responses=problems.documented(
            Unauthenticated, Forbidden, Invalid, Overloaded, Unavailable, StorageFull
        ),
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        redoc_url=None,
        static_url=STATIC_FILES,
        swagger_ui_parameters={"tryItOutEnabled": True, "displayRequestDuration": True},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    for routes in ROUTERS:
        app.include_router(routes.router)
    problems.install(app)
    openapi.complete(app)
    return app
