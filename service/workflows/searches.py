"""Asking for a search, and running it in a worker. Its winner becomes an ordinary model."""

import time
from functools import partial
from typing import Any

from service.errors import notice
from service.ml.training.candidates import SearchRecipe
from service.ml.training.plan import make_plan
from service.ml.training.search import search
from service.ml.training.train import train
from service.runtime.progress import StageReporter
from service.store import attempts, names
from service.store.attempts import Attempt
from service.store.facts import SearchFacts
from service.store.queue import SHORT_SECONDS
from service.store.records import StoredSearch
from service.store.resources import MODELS, SEARCHES
from service.workflows import jobs, models
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.jobs.effort import training_seconds


def submit(
    context: Context,
    dataset: str,
    name: str | None,
    request: SearchRecipe,
    key: IdempotencyKey | None,
) -> StoredSearch:
    """Checks the request and every candidate against the dataset, and queues the search."""

    def create(remember: Remember) -> StoredSearch:
        plan, dataset_ids = models.checked_plan(context, dataset, request.any_recipe)
        request.candidates(plan)
        request.positive_class, request.validation = (
            plan.recipe.positive_class,
            plan.recipe.validation,
        )
        with jobs.queued(context) as connection:
            if name and names.is_taken(connection, name):
                raise names.taken(name)
            values: dict[str, Any] = {
                "model_name": name,
                "recipe": request,
                "facts": SearchFacts(chosen=list(plan.chosen), warnings=[]),
            }
            # The time budget is not a hard limit, so even the smallest search is queued as a long
            # job.
            seconds = SHORT_SECONDS + max(request.time_budget, training_seconds(plan))
            return jobs.add(
                context, connection, SEARCHES, remember, seconds, **dataset_ids, **values
            )

    return create_once(context, key, create, partial(jobs.get, context, SEARCHES))


def run(context: Context, attempt: Attempt, report: StageReporter) -> None:
    """Runs a search job: ranks the candidates, then trains the winner and stores it as a model."""
    record = jobs.get(context, SEARCHES, attempt.job_id)
    request = SearchRecipe.model_validate(record.recipe.model_dump())
    table, second = models.load_tables(context, record)
    plan = make_plan(table, request.any_recipe, context.limits)
    winner, leaderboard, notices = search(table, plan, request, context.threads, report)

    began, plan = time.perf_counter(), models.plan_again(context, table, winner, record)
    trained = train(
        table,
        second,
        plan,
        context.threads,
        lambda _, share: report("training the winner", 0.85 + 0.15 * share),
        table.parts.clear,
    )
    dataset_ids = {
        "dataset_id": record.dataset_id,
        "validation_dataset_id": record.validation_dataset_id,
    }
    with models.staged(context, trained, began) as publish, context.db.write() as connection:
        if not attempts.succeed(connection, attempt):
            return
        if (name := record.model_name) and names.is_taken(connection, name):
            name = None
            notices.append(
                notice("name_taken", "The name was taken meanwhile, so the model has none.")
            )
        model_id = MODELS.add_ready(connection, name=name, **dataset_ids, **models.columns_of(plan))
        if name:
            names.take(connection, name, model_id)
        publish(connection, model_id)
        facts = SearchFacts(
            chosen=record.facts.chosen,
            leaderboard=leaderboard,
            best_model=model_id,
            warnings=notices + trained.notices,
        )
        SEARCHES.update(connection, record.id, facts=facts)
