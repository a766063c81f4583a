"""Leaderboards: the models of each dataset and target, from the highest held-out AUC down."""

from pydantic import Field

from service.store import leaderboards
from service.store.leaderboards import Contest, ModelFilter
from service.store.paging import Page, Paging
from service.store.resources import MODELS
from service.workflows import datasets
from service.workflows.context import Context
from service.workflows.views import Model


class Leaderboard(Contest):
    """The models that predict one target from one dataset."""

    models: list[Model] = Field(description="The highest held-out AUC first.")


def page(
    context: Context, paging: Paging, chosen: ModelFilter, top: int, skip: int = 0
) -> Page[Leaderboard]:
    """One page of leaderboards, each with its `top` models after the first `skip`.

    The filter may give its dataset by name.
    """
    if chosen.dataset_id:
        chosen = chosen._replace(dataset_id=datasets.get(context, chosen.dataset_id).id)
    with context.db.read() as connection:

        def ranked(contest: Contest) -> Leaderboard:
            its_own = chosen._replace(dataset_id=contest.dataset, target=contest.target)
            ids = leaderboards.best_ids(connection, its_own, skip, top)
            best = map(Model.of, MODELS.get_all(connection, ids))
            return Leaderboard(**dict(contest), models=list(best))

        return leaderboards.contests(connection, paging, chosen).map(ranked)
