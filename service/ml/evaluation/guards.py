"""Warnings about the ways in which a model looks better than it is."""

import numpy as np

from service.errors import Notice, listed, notice
from service.ml.evaluation.importance import Importance
from service.ml.evaluation.metrics import Metrics, Scored
from service.ml.features.binning import MISSING_BIN, apply_bins, learn_bins
from service.ml.features.schema import Schema
from service.runtime.arrays import Array

LEAK_AUC, LEAK_AUC_OF_ONE_CLASS = 0.98, 0.999
FEWEST_ROWS_TO_JUDGE = 10  # Of the rarest class: fewer can be told apart by chance.
MOST_ROWS = 20_000
FEW_EVENTS = 50
NOTABLE_OVERLAP = 0.01
HEAVY_DUPLICATION = 0.1
LEADING_SHARE, MOST_LEADING = 0.05, 5  # Of the first feature's importance.
NOTABLE_ODDS_RATIO = 1.25  # As 10% against 12.2%.
BEYOND_CHANCE, BEYOND_CHANCE_OF_MANY = 3, 4  # Standard errors, with two classes and with more.
LEAK, OVERLAP = "target_leak", "training_overlap"


def leaks(
    schema: Schema, matrix: Array, labels: Array, random: np.random.Generator
) -> list[Notice]:
    """Names each feature that alone nearly gives the target away."""
    # Classes are sampled apart, so that a rare one is not lost. AUC does not depend on their sizes.
    n_classes = labels.max() + 1
    of_class = [random.permutation(np.flatnonzero(labels == label)) for label in range(n_classes)]
    judged = [
        rows[: MOST_ROWS // n_classes] for rows in of_class if len(rows) >= FEWEST_ROWS_TO_JUDGE
    ]
    if len(judged) < 2:
        return []
    rows, labels = np.concatenate(judged), np.repeat(np.arange(len(judged)), list(map(len, judged)))
    is_factor = schema.is_factor
    binned = apply_bins(learn_bins(matrix[rows], is_factor), matrix[rows]).astype(np.int64)
    cells = (np.arange(len(rows)) % 2 * len(judged) + labels) * 256
    notices = []
    for name, column, factor in zip(schema.names, binned.T, is_factor, strict=True):
        counts = np.bincount(cells + column, minlength=2 * len(judged) * 256).reshape(2, -1, 256)
        areas = _auc_alone(counts, is_ordered=not factor)
        auc = areas.max() if areas.max() >= LEAK_AUC_OF_ONE_CLASS else areas.mean()
        if auc >= LEAK_AUC:
            message = (
                f"{name!r} alone nearly gives the target away, with an AUC of {auc:.3f}. If it is "
                "known only after the outcome, name it in `ignore`."
            )
            notices.append(notice(LEAK, message, name))
    return notices


def _auc_alone(counts: Array, is_ordered: bool) -> Array:
    """Each class's, from counts by half, class and bin: one half ranks the other's bins."""
    learned, tested = counts
    rates = (learned + learned.sum(axis=1, keepdims=True) / learned.sum()) / (
        learned.sum(axis=0) + 1
    )
    areas = _auc_in_order(tested, np.argsort(rates, axis=1, kind="stable"))
    if is_ordered:  # Few rows spread over many bins show no rates, but do show an order.
        rising = np.broadcast_to(np.arange(256), learned.shape)
        for order in (rising, np.roll(rising, 256 - MISSING_BIN, axis=1)):
            areas = np.maximum(areas, 0.5 + abs(_auc_in_order(learned + tested, order) - 0.5))
    return areas


def _auc_in_order(counts: Array, order: Array) -> Array:
    events = np.take_along_axis(counts, order, axis=1)
    others = counts.sum(axis=0)[order] - events
    below = np.cumsum(others, axis=1) - others / 2
    areas: Array = (events * below).sum(axis=1) / (events.sum(axis=1) * others.sum(axis=1))
    return areas


def too_accurate(held_out: Metrics, labels: Array, importance: Importance) -> list[Notice]:
    """Several features together can give a target away, though none does alone."""
    counts = np.bincount(labels, minlength=2)
    if len(held_out.confusion.labels) > 2 or counts.min() < FEWEST_ROWS_TO_JUDGE:
        return []
    if (held_out.auc or 0) < LEAK_AUC:
        return []
    ranked = importance.features[:MOST_LEADING]
    least = LEADING_SHARE * (ranked[0].auc_drop or 0)
    leading = [feature.name for feature in ranked if (feature.auc_drop or 0) >= least]
    leading = leading or [feature.name for feature in ranked]
    message = (
        f"An AUC of {held_out.auc:.3f} on held-out rows is rarely real. The model leans most on "
        f"{listed(leading)}. If any feature is known only after the outcome, name it in `ignore`."
    )
    return [notice("too_accurate", message, leading[0])]


def miscalibration(scored: Scored, classes: list[str], positive: int | None) -> list[Notice]:
    """Warns if a class's mean probability is further from its rate than matters, or than chance."""
    n_rows = len(scored.labels)
    shares = np.ones(n_rows) if scored.weights is None else scored.weights
    shares = shares / shares.sum()
    errors = BEYOND_CHANCE_OF_MANY if positive is None else BEYOND_CHANCE
    for label in range(len(classes)) if positive is None else [positive]:
        predicted, is_event = scored.probabilities[:, label], scored.labels == label
        mean, rate = scored.mean(predicted), scored.mean(is_event)
        # The first misses the noise of weighted classes, and the second that of very few events.
        variance = max(
            scored.mean(predicted * (1 - predicted)) / n_rows,
            float(((shares * (is_event - predicted)) ** 2).sum()),
        )
        lower, higher = sorted((mean * (1 - rate), rate * (1 - mean)))
        if higher > NOTABLE_ODDS_RATIO * lower and abs(mean - rate) > errors * variance**0.5:
            message = (
                f"The mean probability of {classes[label]!r} is {mean:.1%}, but {rate:.1%} of "
                "these rows are of that class. If they are like those that will be scored, the "
                "probabilities are wrong. Train again with `calibration` on and, if the training "
                "sample has another mix of classes, with `population_rate`."
            )
            return [notice("miscalibrated", message)]
    return []


def fingerprints(matrix: Array, labels: Array) -> Array:
    """A 64-bit hash of each labelled row. It is stored, so it must never change."""
    hashes = labels.astype(np.uint64)
    for first in range(0, len(matrix), 4096):
        block = np.nan_to_num(matrix[first : first + 4096] + 0.0, nan=-np.inf).view(np.uint64)
        mixed: Array = block + np.arange(1, block.shape[1] + 1, dtype=np.uint64) * np.uint64(
            0x9E3779B97F4A7C15
        )
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
        hashes[first : first + 4096] += (mixed ^ (mixed >> np.uint64(31))).sum(axis=1)
    return hashes


def copies(hashes: Array, of_training: Array) -> Array:
    """bool (rows,): which of these rows are training rows, going by their fingerprints.

    With few features, new rows equal training rows by chance, and leaving those out would bias the
    figures. So rows count as copies only if far more are equal than chance would give.
    """
    distinct, counts = np.unique(of_training, return_counts=True)
    at = np.searchsorted(distinct, hashes).clip(max=len(distinct) - 1)
    n_twins = counts[at] * (distinct[at] == hashes)
    # A new row has a twin in training about as often as a training row has one.
    by_chance = counts[counts > 1].sum() / counts.sum()
    margin = max(min(by_chance, (1 - by_chance) / 2), NOTABLE_OVERLAP)
    if (n_twins > 0).mean() < by_chance + margin:
        return np.zeros(len(hashes), bool)
    # Each training row accounts for one of its twins.
    order = np.argsort(hashes, kind="stable")
    ordered, n_earlier = hashes[order], np.empty(len(order), np.int64)
    n_earlier[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    is_copy: Array = n_earlier < n_twins
    return is_copy


def overlap(is_repeat: Array) -> list[Notice]:
    """`is_repeat` marks the measured rows that also stand among the training rows."""
    if is_repeat.mean() < NOTABLE_OVERLAP:
        return []
    message = (
        f"{is_repeat.sum():,} of the {len(is_repeat):,} rows that measure the model also stand in "
        "its training rows, so the figures flatter it. Measure it on other rows."
    )
    return [notice(OVERLAP, message)]


def duplication(hashes: Array) -> list[Notice]:
    """Warns if many training rows are copies, going by their fingerprints."""
    ordered = np.sort(hashes)
    if (share := float((ordered[1:] == ordered[:-1]).sum() / len(hashes))) < HEAVY_DUPLICATION:
        return []
    message = (
        f"{share:.0%} of the training rows repeat another. A row's copy can be in the bag while it "
        "is out, which inflates the out-of-bag figures. Remove the copies, or name a `group`."
    )
    return [notice("duplicate_rows", message)]


def few_events(labels: Array, classes: list[str]) -> list[Notice]:
    """Warns if the rarest class has too few rows to learn or measure well."""
    counts = np.bincount(labels)
    if counts.min() >= FEW_EVENTS:
        return []
    message = (
        f"The class {classes[counts.argmin()]!r} has only {counts.min()} training rows, so the "
        "model and its figures are unsure. Gather more, or validate with `cv`."
    )
    return [notice("few_events", message)]
