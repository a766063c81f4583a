"""How kernels are compiled: `kernel` is called from Python, and `step` is inlined into one."""

import ast
import atexit
import hashlib
import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

unsigned: Callable[[Any], Any] = np.uint64
"""Marks an index as never negative, which spares numba the test for wrapping around."""
signed: Callable[[Any], Any] = np.int64
"""Undoes `unsigned`: numba takes the sum of a signed and an unsigned number for a float."""


@cache
def _source_and_imports(module: str) -> tuple[bytes, list[str]]:
    """A loaded module's source, and the names that it imports which may be modules."""
    source, names = Path(inspect.getfile(sys.modules[module])).read_bytes(), list[str]()
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            names += [statement.module, *(f"{statement.module}.{a.name}" for a in statement.names)]
    return source, names


@cache
def _fingerprint(module: str) -> str:
    """A hash of a module and of all that it imports from its own package, directly or not."""
    digest = hashlib.sha256(str(getattr(numba.config, "BOUNDSCHECK", None)).encode())
    package, modules = module.partition(".")[0] + ".", [module]
    for name in modules:  # The list grows as it is read.
        source, imported = _source_and_imports(name)
        digest.update(source)
        for other in imported:
            if other.startswith(package) and other in sys.modules and other not in modules:
                modules.append(other)
    return digest.hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It runs without the GIL, and is cached on disk."""
    # numba's cache notices edits to a kernel's own file only. So the kernel's name also covers the
    # files whose steps and constants it may inline, and stale machine code is never loaded.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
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
    """Compiles a function to be inlined into kernels. It must not allocate arrays."""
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
