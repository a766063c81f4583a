"""Real `woodlot` processes on loopback, and a client for them."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress

import httpx
import psutil
import sqlalchemy as sa

from service.server.lanes import slow_lane
from service.worker import child


def until(condition, seconds=60, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def all_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return until(lambda: all(map(is_gone, processes)), seconds=20)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def fresh_database(folder):
    """A new Postgres database if TEST_POSTGRES_URL is set, or else a new SQLite file."""
    name = f"woodlot_{uuid.uuid4().hex}"
    if not (url := os.environ.get("TEST_POSTGRES_URL")):
        yield f"sqlite:///{folder / name}.db"
        return
    admin_url = sa.make_url(url).set(drivername="postgresql+psycopg")
    admin = sa.create_engine(admin_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    yield sa.make_url(url).set(database=name).render_as_string(hide_password=False)
    with admin.connect() as connection:
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def environment(database_url, **settings):
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("WOODLOT_")}
    own = {"database_url": database_url, **settings}
    return inherited | {f"WOODLOT_{name.upper()}": str(value) for name, value in own.items()}


def woodlot(database_url, *arguments, **settings):
    command = [sys.executable, "-m", "service", *arguments]
    env = environment(database_url, **settings)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=180)


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, code, *words):
    """The problem document, after checking its shape and that it says these words."""
    problem = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert (problem["status"], problem["code"]) == (status, code), problem
    for word in words:
        assert word in problem["detail"], problem["detail"]
    return problem


def streamed(content):
    """httpx copies what is left of a body after each send, which is slow for a large one."""
    return io.BytesIO(content) if isinstance(content, bytes) and len(content) > 2**20 else content


class Api(httpx.Client):
    def upload(self, content, **options):
        return ok(self.post("/v1/datasets", content=streamed(content), params=options), 201)

    def ask(self, dataset, target="outcome", wait=0, **request):
        body = {"dataset": dataset, "target": target, **request}
        return self.post("/v1/models", json=body, params={"wait": wait})

    def train(self, dataset, target="outcome", **request):
        model = ok(self.ask(dataset, target, wait=240, **request), 201)
        assert model["status"] == "ready", model
        return model

    def part(self, model, name, **query):
        return ok(self.get(f"/v1/models/{model}/{name}", params=query))

    def rows(self, dataset, limit=50):
        return ok(self.get(f"/v1/datasets/{dataset}/rows", params={"limit": limit}))["data"]

    def offer(self, model, rows, route="predict_proba", **options):
        path = f"/v1/models/{model}/{route}"
        if isinstance(rows, list):
            return self.post(path, json={"rows": rows}, params=options)
        return self.post(path, content=rows, headers={"content-type": "text/csv"}, params=options)

    def score(self, model, rows, **options):
        return ok(self.offer(model, rows, **options))["probabilities"]

    def deploy(self, name, model, **request):
        return self.put(f"/v1/deployments/{name}", json={"model": model, **request})

    def decide(self, name, applicant, reference=None, **options):
        body = {"reference": reference, "applicant": applicant}
        return self.post(f"/v1/deployments/{name}/decisions", json=body, **options)

    def batch(self, model, content, **options):
        form = {"files": {"file": ("rows.csv", streamed(content))}, "data": {"model": model}}
        batch = ok(self.post("/v1/batches", params={"wait": 240, **options}, **form), 201)
        assert batch["status"] == "ready", batch
        return batch, self.get(f"/v1/batches/{batch['id']}/result").text


class Server:
    def __init__(
        self, database_url, folder, *arguments, program=None, port=None, wait=True, **settings
    ):
        self.database_url, self.port = database_url, port or free_port()
        self._log = folder / f"{uuid.uuid4().hex}.log"
        serves = arguments[0] == "serve"
        command = [*(program or [sys.executable, "-m", "service"]), *arguments]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *(["--port", str(self.port)] if serves else [])],
                env=environment(database_url, **settings),
                cwd=folder,
                stdout=log,
                stderr=log,
            )
        self.url = f"http://127.0.0.1:{self.port}"
        key = {"authorization": f"Bearer {settings['api_key']}"} if "api_key" in settings else {}
        self.api = Api(base_url=self.url, timeout=300, headers=key, trust_env=False)
        self._serves = serves
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        try:
            until(
                self._is_ready if self._serves else lambda: "Taking jobs" in self.log, seconds=240
            )
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").status_code == 200

    @property
    def log(self):
        return self._log.read_text()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def job_children(self):
        return self._helpers(child.NICENESS)

    def slow_lanes(self):
        return self._helpers(slow_lane.NICENESS)

    def _helpers(self, niceness):
        def is_one(process):
            with suppress(psutil.NoSuchProcess):  # A library's passing helper, such as uname.
                return process.nice() == min(psutil.Process().nice() + niceness, 19)

        return list(filter(is_one, self.descendants()))

    def stop(self, how=signal.SIGTERM):
        self.api.close()
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
