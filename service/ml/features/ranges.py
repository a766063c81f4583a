"""Checks a matrix against each feature's range.

It is compiled because, when a single row is scored, the overhead of numpy's calls would dominate.
"""

from service.runtime.arrays import Array, as_plain
from service.runtime.compiling import kernel


def any_outside(matrix: Array, lowest: Array, highest: Array) -> bool:
    """Whether any value is below its column's lowest or above its highest. NaN is neither."""
    return _any_outside(as_plain(matrix), lowest, highest)


@kernel
def _any_outside(matrix: Array, lowest: Array, highest: Array) -> bool:
    for row in range(len(matrix)):
        for at in range(matrix.shape[1]):
            if matrix[row, at] < lowest[at] or matrix[row, at] > highest[at]:
                return True
    return False
