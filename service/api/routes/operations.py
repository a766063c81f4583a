"""Routes for load balancers and monitors."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import BaseModel, Field

from service.api import instruments, lanes, readiness, tags, turns
from service.api.dependencies import Service

router = APIRouter(tags=[tags.OPERATIONS])


class Health(BaseModel):
    """The answer to a check that passed."""

    status: Literal["ok"] = Field("ok", description="Always `ok`: a failed check is a 503.")


@router.get("/", include_in_schema=False)
async def lead_to_docs(request: Request) -> RedirectResponse:
    return RedirectResponse(f"{request.scope.get('root_path', '')}/docs")


@router.get("/healthz")
@lanes.fast
async def check_alive() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
@lanes.fast
async def check_ready(context: Service) -> Health:
    """The database takes writes. Nothing is served before the kernels and the worker are warm."""
    await readiness.check(context)
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
@lanes.fast
async def get_prometheus_metrics(context: Service) -> Response:
    """For Prometheus: latency by route, queue depth, jobs by state, and use of the model cache."""
    text = await turns.RECORDS.run(instruments.exposition, context)
    return Response(text, media_type=instruments.CONTENT_TYPE)
