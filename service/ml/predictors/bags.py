"""Which rows each member of an ensemble drew: a packed bit for each member and row.

A row is *out of bag* for the members that did not draw it, so they can score it as a new row.
"""

import numpy as np

from service.runtime.arrays import Array
from service.runtime.compiling import step, unsigned

NO_BAGS = np.zeros((0, 0), np.uint8)


def bags_of(bags: Array, rows: Array) -> Array:
    """The bags as they concern only these rows."""
    if not len(bags):
        return bags
    drawn = (bags[:, rows >> 3] >> (rows & 7).astype(np.uint8)) & 1
    return np.ascontiguousarray(np.packbits(drawn, axis=1, bitorder="little"))


@step
def is_in_bag(bags: Array, tree: int, row: int) -> bool:
    """Whether that member drew that row. With `NO_BAGS`, none did."""
    return len(bags) > 0 and bool((bags[unsigned(tree), unsigned(row >> 3)] >> (row & 7)) & 1)


def out_of_bag_rows(bag: Array, n_rows: int) -> Array:
    """bool (rows,): the rows that one member did not draw."""
    return np.unpackbits(~bag, count=n_rows, bitorder="little").view(bool)
