"""A loan book of a million decisions, loaded by a batch: each call's time and memory."""

import polars as pl

from benchmarks import services
from benchmarks.report import duration, peak_memory, timed
from service.store import tables
from service.store.database import Database
from service.workflows.demo_data import generate_year
from tests.support.book import FULL_POLICY, RECORDED
from tests.support.server import ok, until

ROWS_A_MONTH = 83_334
PATH = "/v1/deployments/book"


def add_models(db, count):
    """Copies the first model's rows, under new ids."""
    with db.write() as connection:
        model = connection.execute(tables.models.select()).first()._asdict() | {"name": None}
        job = connection.execute(tables.jobs.select().where(tables.jobs.c.id == model["id"])).one()
        for table, row in ((tables.jobs, job._asdict()), (tables.models, model)):
            connection.execute(
                table.insert(), [row | {"id": f"mdl_{n:024x}"} for n in range(count)]
            )


def show(name, work, process):
    before = process.memory_info().rss
    with peak_memory(process) as peak:
        seconds, answer = timed(work, 1)
    answer.raise_for_status()
    print(f"| {name} | {duration(seconds)} | {max(peak[0] - before, 0) / 1e6:.0f} MB |", flush=True)
    return answer


def run():
    print("| With 10,000 models and a million decisions | Time | Memory added |\n|---|---|---|")
    year = generate_year(2024, ROWS_A_MONTH)
    with services.woodlot("--demo") as server:
        api, (lane,) = server.api, server.slow_lanes()
        api.timeout = 3600
        champion, challenger = (
            api.train("demo", algorithm=a)["id"] for a in ("scorecard", "logistic")
        )
        ok(api.deploy("book", champion, challenger=challenger, policy=FULL_POLICY), 201)
        api.get("/v1/deployments/demo-loans/monitoring.svg")  # It imports matplotlib.
        add_models(Database(server.database_url), 10_000)

        def record():
            content = year.drop("outcome").write_csv()
            batch = ok(
                api.post("/v1/batches", params={"model": "book", **RECORDED}, content=content), 202
            )
            path = f"/v1/batches/{batch['id']}"
            until(lambda: ok(api.get(path, params={"wait": 300}))["finished_at"], seconds=3600)
            assert ok(api.get(path))["recorded"] == len(year)
            return api.get(path)

        show("Record them, as one batch", record, server.job_children()[0])
        ended = year.filter(pl.int_range(pl.len()) % 2 == 0)
        outcomes = ended.select(reference="application_id", label="outcome").write_csv()
        reference = year["application_id"][77]
        (found,) = ok(api.get("/v1/decisions", params={"reference": reference}))["data"]
        final = {"decision": "approve", "note": "Checked"}

        def get(path):
            return lambda: api.get(path)

        def post(path, body):
            return lambda: api.post(path, json=body)

        for name, work in {
            "Add 500,000 outcomes": lambda: api.post(f"{PATH}/outcomes", content=outcomes),
            "List 50 models": get("/v1/models?status=ready&algorithm=random_forest"),
            "Find a decision by reference": get(
                f"/v1/decisions?deployment=book&reference={reference}"
            ),
            "List 50 open referrals": get("/v1/decisions?deployment=book&waiting=true"),
            "Console: the leaderboards": get("/ui/models"),
            "Console: ranks 9,001 on": get("/ui/models?dataset=demo&target=outcome&skip=9000"),
            "Console: models by a part of their name": get("/ui/models?search=emo&status=ready"),
            "Console: the latest decisions": get("/ui/decisions"),
            "Console: the waiting referrals": get("/ui/decisions?deployment=book&waiting=true"),
            "Console: a deployment": get("/ui/deployments/book"),
            "Console: monitoring by month": get("/ui/deployments/book/monitoring"),
            "Override one": post(f"/v1/decisions/{found['id']}/override", final),
            "Monitoring": get(f"{PATH}/monitoring"),
            "Monitoring, by month": get(f"{PATH}/monitoring?period=month"),
            "Monitoring, of one month": get(f"{PATH}/monitoring?since=2024-12-01"),
            "Monitoring, by a field": get(f"{PATH}/monitoring?by=gender"),
            "Monitoring, by month, as a picture": get(f"{PATH}/monitoring.svg?period=month"),
            "The validation report": get(f"{PATH}/report"),
            "Impact on recent applicants": post(
                f"{PATH}/impact", {"model": challenger, "by": "gender"}
            ),
            "Make a dataset of them all": post(f"{PATH}/dataset", {"name": "decided"}),
            "Combine it with another": post(
                "/v1/datasets/combine", {"datasets": ["demo", "decided"]}
            ),
            "Profile it": get("/v1/datasets/decided/profile?target=outcome"),
            "Impact on that dataset": post(
                f"{PATH}/impact", {"model": challenger, "dataset": "decided"}
            ),
            "Promote, with its impact run": lambda: api.patch(PATH, json={"model": challenger}),
            "Erase one applicant": post("/v1/decisions/erase", {"reference": reference}),
            "Export the decisions": get("/v1/decisions/export"),
        }.items():
            show(name, work, lane)
        bundle = show(
            "Export the demo's forest as a bundle",
            get("/v1/models/demo/export?format=bundle"),
            lane,
        )
        show("Import it", lambda: api.post("/v1/models/import", content=bundle.content), lane)
