"""The parameters that many routes share."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema

from service.api import pools
from service.api.openapi.examples import DEPLOYMENT_NAME
from service.runtime.strict import pattern_in_words
from service.store.paging import Paging
from service.workflows.context import Context
from service.workflows.serving.model_cache import CachedModel

ID_PREFIXES = ("ds_", "mdl_")


def context_of(request: Request) -> Context:
    """The `Context` that the middleware or the slow lane attached to the request."""
    context: Context = request.scope["context"]
    return context


async def _context(request: Request) -> Context:
    return context_of(request)


def _not_an_id(name: str) -> str:
    if name.startswith(ID_PREFIXES):
        raise ValueError(f"must not start like an id ({', '.join(ID_PREFIXES)})")
    return name


def reference(kind: str, example: str | None = "demo") -> Any:
    """Declares a path parameter that takes the id or name of a resource of this kind."""
    examples: Any = {example: {"value": example}} if example else None
    return Path(description=f"The {kind}'s id or name.", openapi_examples=examples)


Service = Annotated[Context, Depends(_context)]
DatasetReference = Annotated[str, reference("dataset")]
ModelReference = Annotated[str, reference("model's or deployment")]
DeploymentName = Annotated[
    str, Path(description="The deployment's name.", openapi_examples=DEPLOYMENT_NAME)
]
NAME_CHARACTERS = "letters, digits, `_`, spaces, `.` and `-`, and not start with the last three"
Name = Annotated[
    str,
    Field(pattern=r"^\w[\w .-]*$", max_length=100),
    pattern_in_words(f"must have only {NAME_CHARACTERS}"),
    AfterValidator(_not_an_id),
    # Swagger UI would apply the pattern itself, and its `\w` is of English letters alone.
    WithJsonSchema({"type": "string", "minLength": 1, "maxLength": 100}),
]
NAME_RULE = (
    f"A unique name, which works wherever the id does. It must have only {NAME_CHARACTERS}. "
    "Default: none."
)
Cursor = Annotated[
    str,
    Field(pattern=r"^[a-z]+_[0-9a-f]{24}$"),
    pattern_in_words("must be the `next_cursor` of the page before"),
]
SEARCH_RULE = "Only those whose name or id contains this text. Default: all."

WAIT_RULE = "Seconds to hold the answer until the work ends, up to 300. Default: none."
# The default is None because Swagger UI would show a default of 0 in place of the example.
Wait = Annotated[
    float | None,
    Query(ge=0, le=300, description=WAIT_RULE, openapi_examples={"a minute": {"value": 60}}),
]


class PageQuery(BaseModel):
    """The query parameters with which a list is paged."""

    model_config = ConfigDict(extra="forbid")

    limit: int = Field(50, ge=1, le=1000, description="The most items to return.")
    cursor: Cursor | None = Field(
        None,
        description="The `next_cursor` of the page before. Default: start with the newest.",
    )

    @property
    def paging(self) -> Paging:
        return Paging(self.limit, self.cursor)


async def cached_model(context: Context, reference: str) -> CachedModel:
    """The model that an id or name refers to, loaded in a thread if it is not in memory."""
    cache = context.models
    return (cache.cached(reference) or await pools.LOADING.run(cache.served, reference)).champion


def key_id(request: Request) -> str | None:
    """The id of the caller's API key, if the service has keys."""
    return request.scope["caller"].key_id  # type: ignore[no-any-return]
