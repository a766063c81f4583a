"""Runs `accuracy_peer.py` on a split. The peers take hours, so their results are kept."""

import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support.data import ROOT, as_csv

CACHE = ROOT / ".benchmark_cache"
PROGRAM = Path(__file__).with_name("accuracy_peer.py")
ENVIRONMENTS = {"catboost": "autogluon", "autogluon": "autogluon", "optbinning": "optbinning"}


def result_of(peer, training, held_out):
    """Its held-out `probabilities`, its CPU `seconds` and, from optbinning, its `bins`."""
    files = {
        "training.csv": as_csv(training),
        "held_out.csv": as_csv(held_out),
        "factors.json": json.dumps(list(training.select_dtypes(exclude="number"))).encode(),
    }
    kept = CACHE / f"{peer}-{hashlib.sha256(b''.join(files.values())).hexdigest()[:16]}.npz"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            python = ROOT / f".venv-{ENVIRONMENTS[peer]}/bin/python"
            env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            subprocess.run([python, "-P", PROGRAM, peer, folder], env=env, check=True)
            CACHE.mkdir(exist_ok=True)
            kept.write_bytes(Path(folder, "result.npz").read_bytes())
    return dict(np.load(kept))
