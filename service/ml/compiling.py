"""How kernels are compiled: `kernel` is called from Python, and `step` is inlined into one."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

unsigned: Callable[[Any], Any] = np.uint64
"""Marks an index as never negative, which spares numba the test for wrapping around."""


def _fingerprint() -> str:
    here = Path(__file__)
    shared = [here, here.with_name("rowwise.py"), *sorted(here.parent.glob("trees/*.py"))]
    sources = b"".join(path.read_bytes() for path in shared)
    checked = str(getattr(numba.config, "BOUNDSCHECK", None)).encode()
    return hashlib.sha256(sources + checked).hexdigest()[:12]


_FINGERPRINT = _fingerprint()


def kernel(function: Function) -> Function:
    # numba's cache notices edits to a kernel's own file only. Its name covers the steps that it
    # inlines from other files, so that stale machine code is never loaded.
    function.__qualname__ += f"_{_FINGERPRINT}"
    compile_it = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast(Function, compile_it(cache=True))
    except RuntimeError:  # None of numba's folders can be written, as in a read-only container.
        return cast(Function, compile_it(cache=_cache_in_temporary_folder()))


def _cache_in_temporary_folder() -> bool:
    """The processes that this one starts share it, and so need not compile again."""
    try:
        folder = tempfile.mkdtemp(prefix="woodlot-kernels-")
    except OSError:
        return False
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = folder
    numba.config.reload_config()
    return True


def step(function: Function) -> Function:
    # Steps allocate nothing, so they can do without reference counts (`_nrt`), which would
    # otherwise cost more than the work in a small node.
    compile_inline = numba.njit(
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    return cast(Function, compile_inline(function))
