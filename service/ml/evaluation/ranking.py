"""How well scores put events above non-events: AUC, KS, and DeLong's variance."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from service.runtime.arrays import Array, as_plain
from service.runtime.compiling import kernel

Z_95 = NormalDist().inv_cdf(0.975)


class Ranking(NamedTuple):
    """The weight of events and of other rows at each distinct score, lowest score first."""

    scores: Array
    events: Array
    others: Array
    position: Array  # int64 (rows,): where each row's score stands

    @property
    def has_both(self) -> bool:
        return bool(self.events.any() and self.others.any())


def rank(scores: Array, is_event: Array, weights: Array | None = None) -> Ranking:
    """Sorts the scores once, for AUC, KS and the curves to share."""
    scores, weights = as_plain(scores), np.ones(len(scores)) if weights is None else weights
    return Ranking(*_tally(scores, np.argsort(scores), np.array(is_event, bool), as_plain(weights)))


@kernel
def _tally(
    scores: Array, order: Array, is_event: Array, weights: Array
) -> tuple[Array, Array, Array, Array]:
    distinct, position = np.empty(len(scores)), np.empty(len(scores), np.int64)
    at, last = -1, np.nan
    for row in order:
        at += scores[row] != last
        distinct[at] = last = scores[row]
        position[row] = at
    # In row order, so that the sums do not depend on how the sort left its ties.
    totals = np.zeros((2, at + 1))
    for row in range(len(scores)):
        totals[int(is_event[row]), position[row]] += weights[row]
    return distinct[: at + 1], totals[1], totals[0], position


def _share_below(weights: Array) -> Array:
    """At each score, the share of the weight below it, with ties counting half."""
    share: Array = (np.cumsum(weights) - weights / 2) / weights.sum()
    return share


def auc(ranking: Ranking) -> float:
    """The chance that an event scores above another row, with ties counting half."""
    return float((ranking.events * _share_below(ranking.others)).sum() / ranking.events.sum())


def auc_of(scores: Array, is_event: Array, weights: Array | None = None) -> float | None:
    """The AUC of some rows' scores, or None if they are all events or none are."""
    return auc(ranking) if (ranking := rank(scores, is_event, weights)).has_both else None


def ks(ranking: Ranking) -> float:
    """Kolmogorov-Smirnov: the widest gap between the two classes' cumulative shares."""
    events, others = (np.cumsum(side) / side.sum() for side in (ranking.events, ranking.others))
    return float(np.abs(events - others).max())


def macro_auc(probabilities: Array, labels: Array, weights: Array | None) -> float | None:
    """The mean of each present class's AUC against the rest. With two classes they are equal."""
    classes = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    areas = [auc_of(probabilities[:, label], labels == label, weights) for label in classes]
    measured = [area for area in areas if area is not None]
    return float(np.mean(measured)) if measured else None


def placements(ranking: Ranking, is_event: Array) -> Array:
    """For each row, the share of the other class that it is ranked rightly against."""
    of_events, of_others = _share_below(ranking.others), 1 - _share_below(ranking.events)
    return np.where(is_event, of_events[ranking.position], of_others[ranking.position])


def delong_variance(placed: Array, is_event: Array) -> float | None:
    """The variance of an AUC from its placements, or of a difference from their differences."""
    sides = placed[is_event], placed[~is_event]
    if min(map(len, sides)) < 2:
        return None
    return float(sum(side.var(ddof=1) / len(side) for side in sides))


def delong_interval(ranking: Ranking, is_event: Array) -> tuple[float, float] | None:
    """The 95% interval of the AUC. None if a class has under two rows."""
    variance = delong_variance(placements(ranking, is_event), is_event)
    if variance is None:
        return None
    area, reach = auc(ranking), Z_95 * variance**0.5
    return max(area - reach, 0.0), min(area + reach, 1.0)
