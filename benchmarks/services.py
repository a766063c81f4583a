"""Starts servers on loopback, and puts load on them with wrk."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from tests.support.data import ROOT
from tests.support.server import Server, free_port, until

KEY = "benchmark"
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open([[{body}]], "rb"):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer {key}"
function done(run, latency)
  local e = run.errors
  print(string.format("[%f, %f, %f, %d]", run.requests / run.duration * 1e6,
    latency:percentile(50) / 1e6, latency:percentile(99) / 1e6, e.status + e.connect + e.read))
end
"""


class Load(NamedTuple):
    rate: float
    median: float
    p99: float


@contextmanager
def woodlot(*arguments, **settings):
    with tempfile.TemporaryDirectory() as folder:
        server = Server(
            f"sqlite:///{folder}/woodlot.db",
            Path(folder),
            "serve",
            *arguments,
            api_key=KEY,
            **settings,
        )
        try:
            yield server
        finally:
            server.stop()


def load(url, body, connections, seconds=5):
    if shutil.which("wrk") is None:
        sys.exit("This benchmark needs wrk.")
    with tempfile.TemporaryDirectory() as folder:
        body_file, script = Path(folder, "body.json"), Path(folder, "post.lua")
        body_file.write_text(json.dumps(body))
        script.write_text(SCRIPT.format(body=body_file, key=KEY))
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script]
        output = subprocess.check_output(["wrk", *options, url], text=True)
    *figures, errors = json.loads(output.splitlines()[-1])
    if errors:
        sys.exit(f"{errors} requests to {url} failed.")
    return Load(*figures)


@contextmanager
def peer(command, folder, ready_path, port=None, **environment):
    """Runs a peer's server, and gives its address. `{port}` in the command is a free port."""
    port = port or free_port()
    url, command = f"http://127.0.0.1:{port}", [str(part).format(port=port) for part in command]
    log = Path(folder, "peer.log")
    with log.open("w") as output:
        env = os.environ | {"PYTHONPATH": str(ROOT), **environment}
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(url + ready_path, trust_env=False).is_success

    try:
        until(is_ready, seconds=180, pause=0.3)
        yield url
    finally:
        family = [*psutil.Process(process.pid).children(recursive=True), process]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
