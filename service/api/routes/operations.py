"""Routes for load balancers and monitors."""

import logging
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from service.api import pools, prometheus, readiness
from service.api.dependencies import Service
from service.api.openapi import tags
from service.api.route_rules import PUBLIC, Lane, route_rules
from service.workflows.keys import Role

router = APIRouter(tags=[tags.OPERATIONS])


class Health(BaseModel):
    """The answer to a check that passed."""

    status: Literal["ok"] = Field("ok", description="Always `ok`: a failed check is a 503.")


@router.get("/healthz")
@route_rules(PUBLIC, lane=Lane.FAST, log_level=logging.DEBUG)
async def check_alive() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
@route_rules(PUBLIC, lane=Lane.FAST, log_level=logging.DEBUG)
async def check_ready(context: Service) -> Health:
    """The database takes writes. Nothing is served before the kernels and the worker are warm."""
    await readiness.check(context)
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
@route_rules(Role.READ, lane=Lane.FAST, log_level=logging.DEBUG)
async def get_prometheus_metrics(context: Service) -> Response:
    """For Prometheus: latency by route, queue depth, jobs by state, and use of the model cache."""
    text = await pools.RECORDS.run(prometheus.exposition, context)
    return Response(text, media_type=prometheus.CONTENT_TYPE)
