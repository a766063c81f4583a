"""Tells whether an applicant's number counts against them for being too high, or too low.

A Shapley value says that a feature raised the risk, but not how: both very few and very many credit
lines can. So the model is asked again, with the number set to each of its training deciles and the
rest of the applicant unchanged. If risk falls mostly at lower numbers, the applicant's is high.
"""

import numpy as np

from service.ml.model import Model
from service.runtime.arrays import Array
from service.runtime.threads import blocks

HIGH, NEITHER, LOW = 1, 0, -1
NOTABLE_FALL = 0.1  # Of the contribution. A smaller mean fall in risk shows no side.
DECILES = slice(None, None, 2)  # Of a feature's quantiles, with the 1st and 99th percentiles.
CELLS_AT_ONCE = 200_000  # Of applicants x features, which bounds the memory.


def sides_of(
    model: Model, label: int, matrix: Array, contributions: Array, asked: Array, n_jobs: int
) -> Array:
    """int8 (rows, features): HIGH, LOW or NEITHER, wherever `asked` is set.

    NEITHER is for a number that no other would improve on, as when the only better thing is to
    have none.
    """
    sides, (rows, features) = np.zeros(matrix.shape, np.int8), np.nonzero(asked)
    for block in blocks(len(rows), max(CELLS_AT_ONCE // matrix.shape[1], 1)):
        cells = rows[block], features[block]
        least = NOTABLE_FALL * contributions[cells]
        falls = _falls_in_risk(model, label, matrix[cells[0]], matrix[cells], cells[1], n_jobs)
        # With several faults, mending one may change little. An ordinary applicant shows more.
        if (unclear := falls.max(axis=1) < least).any():
            typical = np.array([f.typical for f in model.description.inputs.features], np.float64)
            ordinary = np.tile(typical, (unclear.sum(), 1))
            falls[unclear] += _falls_in_risk(
                model, label, ordinary, matrix[cells][unclear], cells[1][unclear], n_jobs
            )
        side = np.where(falls[:, 0] > falls[:, 1], HIGH, LOW)
        sides[cells] = np.where(falls.max(axis=1) < least, NEITHER, side)
    return sides


def _falls_in_risk(
    model: Model, label: int, applicants: Array, values: Array, features: Array, n_jobs: int
) -> Array:
    """(applicants, 2): the mean fall in risk on moving one feature down from its value, and up."""
    schema = model.description.inputs.features
    deciles = np.array([schema[at].quantiles[DECILES] for at in features.tolist()])
    tried = np.column_stack([values, deciles])
    variants = np.repeat(applicants, tried.shape[1], axis=0)
    variants[np.arange(len(variants)), np.repeat(features, tried.shape[1])] = tried.ravel()
    risks = model.explainer(label).outputs(variants, n_jobs).reshape(tried.shape)
    falls, is_lower = (risks[:, :1] - risks[:, 1:]).clip(0), deciles < values[:, None]
    return np.column_stack([(falls * is_lower).mean(axis=1), (falls * ~is_lower).mean(axis=1)])
