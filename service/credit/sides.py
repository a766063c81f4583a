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
# A mean fall in risk below this share of the feature's contribution is too small to show a side.
NOTABLE_FALL = 0.1
# Picks from `Feature.quantiles` the nine deciles and the 1st and 99th percentiles.
DECILES = slice(None, None, 2)
# How many matrix cells (applicants x features) are probed at once, which bounds the memory.
CELLS_AT_ONCE = 200_000


def sides_of(
    model: Model, label: int, matrix: Array, contributions: Array, needs_side: Array, n_jobs: int
) -> Array:
    """int8 (rows, features): HIGH, LOW or NEITHER for each cell in the mask `needs_side`.

    NEITHER means that no other number would notably lower the risk, as when only a missing value
    would be better. Cells outside the mask are NEITHER too. `label` is the bad class.
    """
    sides, (rows, features) = np.zeros(matrix.shape, np.int8), np.nonzero(needs_side)
    for block in blocks(len(rows), max(CELLS_AT_ONCE // matrix.shape[1], 1)):
        cells = rows[block], features[block]
        threshold = NOTABLE_FALL * contributions[cells]
        falls = _falls_in_risk(model, label, matrix[cells[0]], matrix[cells], cells[1], n_jobs)
        # If an applicant has several weaknesses, mending one may change little. The number is then
        # also tried on a typical applicant, where its effect shows more.
        if (unclear := falls.max(axis=1) < threshold).any():
            typical = np.array([f.typical for f in model.description.inputs.features], np.float64)
            ordinary = np.tile(typical, (unclear.sum(), 1))
            falls[unclear] += _falls_in_risk(
                model, label, ordinary, matrix[cells][unclear], cells[1][unclear], n_jobs
            )
        side = np.where(falls[:, 0] > falls[:, 1], HIGH, LOW)
        sides[cells] = np.where(falls.max(axis=1) < threshold, NEITHER, side)
    return sides


def _falls_in_risk(
    model: Model, label: int, applicants: Array, values: Array, features: Array, n_jobs: int
) -> Array:
    """(applicants, 2): the mean fall in risk on moving one feature down from its value, and up."""
    schema = model.description.inputs.features
    deciles = np.array([schema[at].quantiles[DECILES] for at in features.tolist()])
    trial_values = np.column_stack([values, deciles])
    variants = np.repeat(applicants, trial_values.shape[1], axis=0)
    variants[np.arange(len(variants)), np.repeat(features, trial_values.shape[1])] = (
        trial_values.ravel()
    )
    risks = model.explainer(label).outputs(variants, n_jobs).reshape(trial_values.shape)
    falls, is_lower = (risks[:, :1] - risks[:, 1:]).clip(0), deciles < values[:, None]
    return np.column_stack([(falls * is_lower).mean(axis=1), (falls * ~is_lower).mean(axis=1)])
