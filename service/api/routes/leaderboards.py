"""The route that ranks models."""

from typing import Annotated

from fastapi import APIRouter, Query

from service.api.dependencies import Service
from service.api.openapi import tags
from service.api.problems import documented
from service.api.route_rules import route_rules
from service.api.schemas.models import LeaderboardQuery
from service.errors import NotFound
from service.store.paging import Page
from service.workflows import leaderboards
from service.workflows.keys import Role
from service.workflows.leaderboards import Leaderboard

router = APIRouter(prefix="/v1/leaderboards", tags=[tags.MODELS])


@router.get("", responses=documented(NotFound))
@route_rules(Role.READ)
def list_leaderboards(
    context: Service, query: Annotated[LeaderboardQuery, Query()]
) -> Page[Leaderboard]:
    """The best models of each dataset and target, starting with the one trained on last. AUCs from
    different validation rows are only a guide: an evaluation tests two models on the same rows.
    """
    return leaderboards.page(context, query.paging, query.chosen, query.top, query.skip)
