"""The routes that batches, evaluations and searches share: get, cancel and delete."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request
from starlette.concurrency import run_in_threadpool

from service.api import waiting
from service.api.dependencies import Service, Wait
from service.api.problems import documented
from service.api.route_rules import route_rules
from service.errors import Conflict
from service.store.resources import JobResource
from service.workflows import jobs
from service.workflows.keys import Role


def add_routes(router: APIRouter, resource: JobResource[Any], view: Any) -> None:
    """Adds the routes that get, cancel and delete one kind of job.

    `view` is the class in `workflows.views` that presents the resource.
    """
    kind, path = resource.kind, f"/{{{resource.kind}}}"
    named = Path(alias=kind, description=f"The {kind}'s id.")

    @router.get(path, name=f"get_{kind}", response_model=view)
    @route_rules(Role.READ)
    async def get(
        request: Request, context: Service, job: Annotated[str, named], wait: Wait = None
    ) -> Any:
        """Its progress and, once it is ready, what came of it."""
        record = await run_in_threadpool(jobs.get, context, resource, job)
        return view.of(await waiting.waited_for(request, resource, record, wait))

    @router.post(
        f"{path}/cancel", name=f"cancel_{kind}", response_model=view, responses=documented(Conflict)
    )
    @route_rules(Role.ADMIN)
    def cancel(context: Service, job: Annotated[str, named]) -> Any:
        """Stops it, if it is queued or running."""
        return view.of(jobs.cancel(context, resource, job))

    @router.delete(path, name=f"delete_{kind}", status_code=204)
    @route_rules(Role.ADMIN)
    def delete(context: Service, job: Annotated[str, named]) -> None:
        """Stops it, and removes all that it has stored."""
        jobs.delete(context, resource, job)
