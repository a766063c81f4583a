"""Short jobs pass long ones."""

import pytest

from service.store.queue import SHORT_SECONDS
from service.workflows.jobs.effort import scoring_seconds
from tests.support.data import as_csv, loans
from tests.support.server import ok, until

pytestmark = [pytest.mark.database, pytest.mark.system]
ENDLESS = {"algorithm": "adaboost", "params": {"n_estimators": 10_000, "max_depth": 8}}


def test_short_jobs_end_while_long_ones_run_and_the_shorter_of_two_goes_first(api):
    dataset = api.upload(as_csv(loans(60_000)))["id"]

    def status(job):
        return ok(api.get(job))["status"]

    def search(seconds):
        request = {"dataset": dataset, "target": "outcome", "time_budget": seconds}
        return api.post("/v1/searches", json=request).headers["location"]

    running = api.ask(dataset, **ENDLESS).headers["location"]
    until(lambda: status(running) == "running")
    hours, minutes = search(20_000), search(600)
    assert api.batch("demo-loans", as_csv(loans(1)))[0]["scored"] == 1
    assert api.train("demo", algorithm="tree")
    evaluation = api.post("/v1/evaluations?wait=200", json={"model": "demo", "dataset": "demo"})
    assert ok(evaluation, 201)["status"] == "ready"
    assert list(map(status, (running, hours, minutes))) == ["running", "queued", "queued"]

    api.delete(running)
    until(lambda: status(minutes) == "running")
    assert status(hours) == "queued"
    for job in (hours, minutes):
        assert api.delete(job).status_code == 204


def test_a_small_file_is_a_long_job_if_its_reasons_come_from_a_large_model():
    assert scoring_seconds(9_000, 11, 30 * 10**6, with_reasons=True) > SHORT_SECONDS
    assert scoring_seconds(9_000, 11, 30 * 10**6, with_reasons=False) < SHORT_SECONDS
    assert scoring_seconds(1, 11, 10**9, with_reasons=True) < SHORT_SECONDS
