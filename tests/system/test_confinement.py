"""What a container does to a program: small disks, read-only folders and health checks."""

import os
import shlex
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml

from service.workflows.demo_data import EXAMPLE_ROW as ROW
from tests.support.data import ROOT
from tests.support.server import Server, ok, refused, until

pytestmark = pytest.mark.system


def confined(*mounts):
    """Woodlot's command, in a mount namespace of its own."""
    script = " && ".join([*(f"mount {mount}" for mount in mounts), 'exec "$@"'])
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    return [*unshare, "sh", "-c", script, "sh", sys.executable, "-m", "service"]


def test_a_full_disk_fails_readiness_and_a_deletion_mends_it(tmp_path, request):
    (disk := tmp_path / "disk").mkdir()
    program = confined(f"-t tmpfs -o size=60m small {disk}")
    server = Server(f"sqlite:///{disk}/w.db", tmp_path, "serve", "--demo", program=program)
    request.addfinalizer(server.stop)
    api, numbers = server.api, np.random.default_rng(0).random((600_000, 4))
    file = "\n".join(["a,b,c,d", *(",".join(map(str, row)) for row in numbers.tolist())])
    dataset = api.upload(file)["id"]
    # Another program takes the rest of the disk, and decisions the room that is left in the log.
    subprocess.run(["cp", "/dev/zero", f"/proc/{server.process.pid}/root{disk}/other"], check=False)
    until(lambda: api.decide("demo-loans", ROW | {"note": "x" * 30_000}).status_code == 507, 200, 0)

    refused(api.get("/readyz"), 503, "storage_full")
    assert api.score("demo", [ROW])
    assert api.get("/v1/models/demo/plots/roc.svg").is_success
    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert ok(api.get("/readyz"))
    assert api.decide("demo-loans", ROW).status_code == 201
    until(lambda: os.access(f"/proc/{server.process.pid}/root{disk}/w.db-reserve", os.F_OK))


def test_it_starts_where_no_cache_can_be_written(tmp_path):
    package, nowhere = shlex.quote(str(ROOT / "service")), "/proc/nowhere"
    command = [*confined(f"--bind -o ro {package} {package}"), "migrate"]
    env = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    env |= {"WOODLOT_DATABASE_URL": f"sqlite:///{tmp_path}/w.db"}
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "Up to date" in result.stdout) == (0, True), result.stderr


def test_composes_check_of_the_worker_passes_only_while_it_beats(start_server, tmp_path):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert "WOODLOT_HEALTH_FILE" in services["worker"]["environment"]
    script, file = (
        services["worker"]["healthcheck"]["test"][1].replace("$$", "$"),
        tmp_path / "beat",
    )

    def is_healthy():
        env = os.environ | {"WOODLOT_HEALTH_FILE": str(file)}
        return subprocess.run(["sh", "-c", script], env=env, capture_output=True).returncode == 0

    assert not is_healthy()
    worker = start_server("worker", health_file=file)
    until(is_healthy)
    worker.stop()
    os.utime(file, (time.time() - 31,) * 2)
    assert not is_healthy()
