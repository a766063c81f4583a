import io
from datetime import timedelta

import pytest
from dbos import DBOS

from service.errors import Conflict, NotFound
from service.ml.training.recipe import Recipe
from service.reading.options import TableOptions
from service.store import tables
from service.store.resources import MODELS
from service.worker import heartbeat
from service.worker.runner import Worker
from service.workflows import datasets, decisions, deployments, jobs, models
from service.workflows.demo_data import EXAMPLE_ROW, POLICY
from service.workflows.jobs import running
from service.workflows.serving.model_cache import ModelCache
from tests.support.data import as_csv, loans
from tests.support.server import until

pytestmark = pytest.mark.database


def submit(context):
    dataset = datasets.upload(context, io.BytesIO(as_csv(loans())), None, TableOptions(), None)
    return models.submit(context, dataset.id, None, Recipe(target="outcome", algorithm="tree")).id


def train(context):
    model_id = submit(context)
    running.run(context, running.claim(context, model_id), lambda stage, share: None)
    return model_id


def test_the_cache_keeps_the_recently_used_within_its_bytes(context):
    first, second, third = (train(context) for _ in range(3))
    cache = ModelCache(context.db, 2 * context.models.get(first).size)
    for model_id in (first, second, first, third):
        cache.get(model_id)
    assert [bool(cache.cached(model_id)) for model_id in (first, second, third)] == [
        True,
        False,
        True,
    ]


def test_another_process_follows_a_deployment_that_is_deleted_and_made_again(context):
    model, first, second = (train(context) for _ in range(3))
    other = ModelCache(context.db, 2**30)
    for challenger in (first, second):
        promotion = deployments.Promotion(model=model, challenger=challenger, policy=POLICY)
        deployments.put(context, "live", promotion, None)
        other.refresh()
        assert other.served("live").challenger.id == challenger
        deployments.delete(context, "live")
    context.models = other  # Which has not yet heard of the deletion.
    with pytest.raises(NotFound, match="just been deleted"):
        decisions.decide(context, "live", decisions.Applied(None, EXAMPLE_ROW, None))


def test_a_damaged_artifact_is_never_scored(context):
    model = jobs.get(context, MODELS, train(context))
    with context.db.write() as connection:
        own = tables.chunks.c.blob_id == model.blob_id
        data = bytearray(connection.execute(tables.chunks.select().where(own)).one().data)
        data[len(data) // 2] ^= 1
        connection.execute(tables.chunks.update().where(own).values(data=bytes(data)))
    with pytest.raises(Conflict, match="damaged"):
        context.models.get(model.id)


@pytest.mark.system
def test_a_job_whose_queue_entry_was_lost_still_runs_and_old_entries_are_swept(
    context, monkeypatch
):
    with monkeypatch.context() as lossy:
        lossy.setattr(context.queue, "put", lambda connection, job_id, seconds: None)
        model_id = submit(context)
    with Worker(context):
        until(lambda: DBOS.list_workflows(status="SUCCESS"), seconds=120)
        assert jobs.get(context, MODELS, model_id).status == "ready"
        monkeypatch.setattr(heartbeat, "QUEUE_ROWS_KEPT", timedelta(seconds=-5))
        heartbeat.sweep(context)
        assert DBOS.list_workflows() == []
