"""The curl calls in the docs, run as they are written."""

import re
import shutil
import subprocess

import pytest

from tests.support.data import ROOT

PAGES = {
    "README.md": ['"probabilities":[['],
    "docs/decisions.md": [
        '"decision":"decline"',
        '"matched":1',
        '"approve_below":0.15',
        '"restores":1',
        '"score_psi"',
        '"recorded":1800',
        '"start":"2025-12-01"',
        '"override":{"decision":"approve"',
        '"swaps"',
        '"format":"datasets"',
        '"origin":{"model"',
    ],
    "docs/files.md": ['{"amount":1250.5,"rate":7.5,', '{"opened":"2024-06-05","income":null}'],
    "docs/models.md": ['"members":[{'],
    "docs/quickstart.md": ['"auc_drop"', '"probabilities":[[', '"best_model":"mdl_'],
    "docs/scoring.md": ['"probabilities":[[', '"contributions"', '"probability_bad"'],
    "docs/worked-example.md": ['"training_rows_left_out"', '"comparison":{"auc"', '"cheapest"'],
}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_calls_work(server, tmp_path, page):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    script = "".join(block for block in blocks if "curl" in block)
    strict = 'set -e; curl() { command curl -sS --fail-with-body --noproxy "*" "$@"; }\n'
    script = strict + script.replace("localhost:8000", f"127.0.0.1:{server.port}")
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-1000:]
    assert '"status":"failed"' not in result.stdout
    for expected in PAGES[page]:
        assert expected in result.stdout
