import os
import subprocess
import sys

KERNEL = """
from demo.steps import scaled
from service.runtime.compiling import kernel

@kernel
def answer(x):
    return scaled(x)
"""
STEP = """
from demo.constants import FACTOR
from service.runtime.compiling import step

@step
def scaled(x):
    return x * FACTOR + {}
"""
RUN = "from demo.kernels import answer as k; print(k(10), k.stats.cache_hits.total())"


def test_editing_what_a_kernel_inlines_compiles_it_again(tmp_path):
    (package := tmp_path / "demo").mkdir()
    (package / "kernels.py").write_text(KERNEL)

    def answer_and_hits(factor, addend):
        (package / "constants.py").write_text(f"FACTOR = {factor}")
        (package / "steps.py").write_text(STEP.format(addend))
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", RUN]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert answer_and_hits(2, 0) == ["20", "0"]
    assert answer_and_hits(2, 0) == ["20", "1"], "unchanged, it comes from the cache"
    assert answer_and_hits(2, 1) == ["21", "0"]
    assert answer_and_hits(3, 1) == ["31", "0"]
