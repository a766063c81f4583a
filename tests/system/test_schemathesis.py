import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.system
CHECKS = [
    "not_a_server_error",
    *(f"{kind}_conformance" for kind in ("status_code", "content_type", "response_schema")),
]


def test_no_request_gets_a_5xx_or_an_answer_outside_its_schema(start_server, tmp_path):
    # With no worker and no waiting, whatever is asked for stays queued and costs nothing.
    server = start_server("serve", "--demo", "--no-worker")
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n')
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    options = [
        "--checks",
        ",".join(CHECKS),
        "--seed",
        "1",
        "--max-examples",
        "25",
        "--phases",
        "examples,coverage,fuzzing",
        "--request-timeout",  # Its default of 10 s would time a first report on a busy machine.
        "120",
    ]
    result = subprocess.run(
        [*command, *options, "--suppress-health-check", "all"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-6000:]
    assert '"level":"error"' not in server.log
