"""Finds the rows of a dataset that a model has learned from. Those cannot measure it."""

import numpy as np

from service.errors import Notice, notice
from service.ml.arrays import Array
from service.ml.evaluation.evidence import Evidence
from service.ml.evaluation.guards import NOTABLE_OVERLAP


def learned_by_number(evidence: Evidence, numbers: Array) -> Array:
    """bool (rows,), from row numbers in the very file that the model was trained on."""
    return ~np.isin(numbers, evidence.held_out)


def learned_by_value(evidence: Evidence, fingerprints: Array) -> Array:
    """bool (rows,), for any other file: it may be the training file saved again, or a part of it.

    With few features, new rows equal training rows by chance, and leaving those out would bias the
    figures. So rows count as learned only if far more are equal than chance would give.
    """
    known, counts = np.unique(evidence.fingerprints, return_counts=True)
    at = np.searchsorted(known, fingerprints).clip(max=len(known) - 1)
    n_twins = counts[at] * (known[at] == fingerprints)
    # A new row has a twin in training about as often as a training row has one.
    by_chance = counts[counts > 1].sum() / counts.sum()
    margin = max(min(by_chance, (1 - by_chance) / 2), NOTABLE_OVERLAP)
    if (n_twins > 0).mean() < by_chance + margin:
        return np.zeros(len(fingerprints), bool)
    # Each training row accounts for one of its twins.
    order = np.argsort(fingerprints, kind="stable")
    ordered, n_earlier = fingerprints[order], np.empty(len(order), np.int64)
    n_earlier[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    is_learned: Array = n_earlier < n_twins
    return is_learned


def left_out_notice(is_learned: Array, figures: str) -> Notice:
    message = (
        f"{figures} are of the {(~is_learned).sum():,} held-out rows alone. The other "
        f"{is_learned.sum():,} are left out, since a model scores its training rows too well."
    )
    return notice("training_rows_left_out", message)
