"""Seeded draws. Each tree has its own stream, so no result depends on the thread count."""

import numpy as np

from service.runtime.arrays import Array
from service.runtime.compiling import kernel, step, unsigned


def new_stream(seed: int) -> Array:
    """The state of a random generator, which kernels advance in place."""
    return np.array([seed], np.uint64)


@step
def draw_below(stream: Array, limit: int) -> int:
    """A whole number from 0 up to `limit` - 1, by the SplitMix64 generator."""
    stream[0] += unsigned(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    bits ^= bits >> unsigned(31)
    return int(np.int64(((bits >> unsigned(32)) * unsigned(limit)) >> unsigned(32)))


@kernel
def bootstrap(stream: Array, n_rows: int, n_draws: int) -> Array:
    """How often each row comes up in `n_draws` draws with replacement."""
    counts = np.zeros(n_rows)
    for _ in range(n_draws):
        counts[unsigned(draw_below(stream, n_rows))] += 1
    return counts


@step
def draw_candidate(candidates: Array, tried: int, stream: Array) -> int:
    """A feature not yet tried in this node: one step of a Fisher-Yates shuffle."""
    drawn = unsigned(tried + draw_below(stream, len(candidates) - tried))
    candidates[tried], candidates[drawn] = candidates[drawn], candidates[tried]
    return int(np.int64(candidates[tried]))
