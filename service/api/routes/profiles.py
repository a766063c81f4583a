"""Routes for a dataset's profile against a target."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import FiniteFloat

from service.api import pictures, pools
from service.api.dependencies import DatasetReference, Service
from service.api.openapi import examples, tags
from service.api.problems import documented
from service.api.route_rules import route_rules
from service.errors import Conflict, NotFound
from service.ml.training.profile import Profile
from service.workflows import profiles
from service.workflows.keys import Role

router = APIRouter(
    prefix="/v1/datasets/{dataset}", tags=[tags.DATASETS], responses=documented(NotFound, Conflict)
)


async def _profile(
    context: Service,
    dataset: DatasetReference,
    target: Annotated[
        str, Query(description="The column to be predicted.", openapi_examples=examples.TARGET_NAME)
    ],
    positive_class: Annotated[
        str | None, Query(description="The event. Default: the one that training would choose.")
    ] = None,
    special_values: Annotated[
        list[FiniteFloat] | None,
        Query(max_length=20, description="Codes such as -9, to bin apart. Default: none."),
    ] = None,
) -> Profile:
    return await pools.DATASETS.run(
        profiles.of_dataset, context, dataset, target, positive_class, special_values or []
    )


Profiled = Annotated[Profile, Depends(_profile)]


@router.get("/profile")
@route_rules(Role.READ)
async def get_profile(profile: Profiled) -> Profile:
    """What each column says about a target by itself, strongest first, in a scorecard's bins."""
    return profile


@router.get("/profile.{format}", response_class=Response, responses=pictures.ANSWER)
@route_rules(Role.READ)
async def plot_profile(profile: Profiled, format: pictures.Format) -> Response:
    """The twelve strongest columns as a picture."""
    kind = pictures.require_choice(format, pictures.MEDIA_TYPES, "format")
    return pictures.response(await pools.RESULTS.run(profiles.plot, profile, kind), kind)
