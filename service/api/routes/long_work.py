"""The routes that batches, evaluations and searches share: get, cancel and delete."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request

from service.api import waiting
from service.api.dependencies import Service, Wait
from service.api.problems import documented
from service.errors import Conflict
from service.store.jobs import Resource
from service.workflows import long_work


def add_routes(router: APIRouter, resource: Resource, view: Any) -> None:
    kind, path = resource.kind, f"/{{{resource.kind}}}"
    named = Path(alias=kind, description=f"The {kind}'s id.")

    @router.get(path, name=f"get_{kind}", response_model=view)
    async def get(request: Request, job: Annotated[str, named], wait: Wait = None) -> Any:
        """Its progress and, once it is ready, what came of it."""
        return view.of(await waiting.found(request, resource, job, wait))

    @router.post(
        f"{path}/cancel", name=f"cancel_{kind}", response_model=view, responses=documented(Conflict)
    )
    def cancel(context: Service, job: Annotated[str, named]) -> Any:
        """Stops it, if it is queued or running."""
        return view.of(long_work.cancel(context, resource, job))

    @router.delete(path, name=f"delete_{kind}", status_code=204)
    def delete(context: Service, job: Annotated[str, named]) -> None:
        """Stops it, and removes all that it has stored."""
        long_work.delete(context, resource, job)
