"""The arrays that every stage passes around, and their way to bytes and back."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def as_plain(values: Array) -> Array:
    """Floats in one layout and with one set of flags, so that one compiled kernel serves all."""
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.writeable else values.copy()


def to_npz(arrays: dict[str, Array]) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def from_npz(stored: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
        return dict(arrays)
