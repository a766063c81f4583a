"""Asking for a search, and running it in a worker. Its winner becomes an ordinary model."""

import time
from typing import Any

from service.errors import notice
from service.ml.candidates import SearchRecipe
from service.ml.effort import training_seconds
from service.ml.plan import make_plan
from service.ml.progress import Report
from service.ml.search import search
from service.ml.train import train
from service.store import jobs, names
from service.store.database import Record
from service.store.queue import SHORT_SECONDS
from service.store.resources import MODELS, SEARCHES
from service.store.tickets import Ticket
from service.workflows import long_work, models
from service.workflows.context import Context


def submit(
    context: Context, dataset: str, name: str | None, request: SearchRecipe, ticket: Ticket | None
) -> Record:
    plan, dataset_ids = models.checked_plan(context, dataset, request.any_recipe)
    request.candidates(plan)
    request.positive_class, request.validation = plan.recipe.positive_class, plan.recipe.validation
    with long_work.queued(context) as connection:
        if name and names.is_taken(connection, name):
            raise names.taken(name)
        values: dict[str, Any] = {
            "model_name": name,
            "recipe": request.model_dump(mode="json"),
            "facts": {"warnings": [], "chosen": models.choices_of(plan)},
        }
        # The budget is no limit, so even the least search counts as long.
        seconds = SHORT_SECONDS + max(request.time_budget, training_seconds(plan))
        return long_work.add(
            context, connection, SEARCHES, ticket, seconds, **dataset_ids, **values
        )


def run(context: Context, attempt: jobs.Attempt, report: Report) -> None:
    record = long_work.get(context, SEARCHES, attempt.job_id)
    request = SearchRecipe.model_validate(record.recipe)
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
    )
    dataset_ids = {
        "dataset_id": record.dataset_id,
        "validation_dataset_id": record.validation_dataset_id,
    }
    with models.staged(context, trained, began) as publish, context.db.write() as connection:
        if not jobs.succeed(connection, attempt):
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
        facts = record.facts | {
            "best_model": model_id,
            "leaderboard": [entry.model_dump() for entry in leaderboard],
            "warnings": notices + trained.notices,
        }
        SEARCHES.update(connection, record.id, facts=facts)
