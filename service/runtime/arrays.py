"""The arrays that every stage passes around, and their way to bytes and back."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ROWS_TO_MOVE = 2_000


def as_plain(values: Array) -> Array:
    """As contiguous, writeable float64. numba would compile a kernel again for any other form."""
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.writeable else values.copy()


def move_to_front(matrix: Array, chosen: Array) -> None:
    """Puts the chosen rows before the others in place, keeping the order within each."""
    others, rows = matrix[~chosen], np.flatnonzero(chosen)
    for start in range(0, len(rows), ROWS_TO_MOVE):  # A row only ever moves towards the front.
        moved = rows[start : start + ROWS_TO_MOVE]
        matrix[start : start + len(moved)] = matrix[moved]
    matrix[len(rows) :] = others


def to_npz(arrays: dict[str, Array]) -> bytes:
    """Named arrays as the bytes of an .npz file, with nothing pickled."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def from_npz(stored: bytes) -> dict[str, Array]:
    """The arrays that `to_npz` was given."""
    with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
        return dict(arrays)
