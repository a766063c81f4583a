"""The arrays that every stage passes around, and their way to bytes and back."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def as_plain(values: Array) -> Array:
    """As contiguous, writeable float64. numba would compile a kernel again for any other form."""
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.writeable else values.copy()


def to_npz(arrays: dict[str, Array]) -> bytes:
    """Named arrays as the bytes of an .npz file, with nothing pickled."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def from_npz(stored: bytes) -> dict[str, Array]:
    """The arrays that `to_npz` was given."""
    with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
        return dict(arrays)
