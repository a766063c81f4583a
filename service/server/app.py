"""Builds the application."""

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Lifespan

from service import __version__
from service.api import problems
from service.api.openapi import document, swagger, tags
from service.api.route_rules import RouteTable
from service.api.routes import (
    batches,
    datasets,
    decisions,
    deployments,
    evaluations,
    inference,
    leaderboards,
    mlflow,
    models,
    monitoring,
    operations,
    profiles,
    results,
    scoring,
    searches,
)
from service.console.pages import PAGES
from service.errors import Forbidden, Invalid, Overloaded, StorageFull, Unauthenticated, Unavailable
from service.server.fast_path import FastPath
from service.server.lanes import relay
from service.server.lanes.background import fast_lane_tasks
from service.server.lanes.dispatch import LaneDispatcher
from service.server.middleware import RequestMiddleware
from service.workflows.context import Context

# Routes are tried in order, so the busiest come first. Swagger UI is ordered by `tags` instead.
ROUTERS = (
    scoring,
    inference,
    mlflow,
    decisions,
    datasets,
    profiles,
    models,
    leaderboards,
    results,
    deployments,
    monitoring,
    searches,
    evaluations,
    batches,
    operations,
    swagger,
    *PAGES,
)


def create_app(context: Context, slow_lane: relay.Address) -> ASGIApp:
    """Builds the ASGI application that uvicorn serves, which is the fast lane.

    A request passes through the middleware, the fast path and the lane dispatcher, in that order.
    """
    app, routes = create_routes(lambda _: fast_lane_tasks(context))
    dispatcher = LaneDispatcher(app, context, slow_lane)
    return RequestMiddleware(FastPath(dispatcher, context), context, routes)


def create_routes(lifespan: Lifespan[FastAPI] | None = None) -> tuple[FastAPI, RouteTable]:
    """The FastAPI application, which both lanes run, and the table of its routes' rules."""
    app = FastAPIOffline(
        title="Woodlot",
        version=__version__,
        description=document.INTRODUCTION,
        openapi_tags=[{"name": n, "description": text} for n, text in tags.DESCRIPTIONS.items()],
        responses=problems.documented(
            Unauthenticated, Forbidden, Invalid, Overloaded, Unavailable, StorageFull
        ),
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
        static_url="/static",
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    declared_routes = [route for module in ROUTERS for route in module.router.routes]
    routes = RouteTable(declared_routes, public=app.routes)
    for module in ROUTERS:
        app.include_router(module.router)
    problems.install(app)
    document.complete(app, routes)
    return app, routes
