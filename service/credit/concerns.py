"""What a model committee should look at first: the figures that pass a customary threshold."""

from collections.abc import Iterator
from typing import NamedTuple

from service.credit.fairness import FOUR_FIFTHS
from service.credit.monitoring import Monitoring
from service.errors import listed
from service.ml.evaluation.comparison import Comparison
from service.ml.evaluation.drift import SHIFTED, STABLE
from service.ml.evaluation.guards import LEAK

SIGNIFICANT = 0.05
# The warnings that say a model's figures or probabilities should not be trusted.
GRAVE_WARNINGS = (LEAK, "too_accurate", "training_overlap", "miscalibrated")


class Concern(NamedTuple):
    """One sentence for a reviewer."""

    text: str
    is_grave: bool = False


def concerns_of(live: Monitoring, against_scorecard: Comparison | None) -> Iterator[Concern]:
    """Goes through the comparison with a scorecard, then grades, stability and fairness."""
    if (test := against_scorecard) and test.difference_ci[0] <= 0:
        is_worse = test.difference_ci[1] < 0
        how = "worse than" if is_worse else "no better, beyond chance, than"
        yield Concern(f"The model ranks {how} a scorecard, which is easier to explain.", is_worse)
    tested = (grade for grade in live.grades or () if grade.p_value is not None)
    if understated := [grade.name for grade in tested if (grade.p_value or 0) < SIGNIFICANT]:
        yield Concern(
            f"More loans went bad than was predicted in grade {listed(understated)}.", True
        )
    if live.score_psi is not None and live.score_psi > STABLE:
        text = f"Scores have moved since training: their PSI is {live.score_psi:.2f}."
        yield Concern(text, live.score_psi > SHIFTED)
    latest = next((p for p in reversed(live.periods or ()) if p.score_psi is not None), None)
    if latest and (psi := latest.score_psi or 0) > max(STABLE, live.score_psi or 0):
        yield Concern(f"From {latest.start} the scores' PSI is {psi:.2f}.", psi > SHIFTED)
    if moved := [feature for feature in live.features if (feature.psi or 0) > STABLE]:
        text = f"These features have moved since training: {listed([f.name for f in moved])}."
        yield Concern(text, (moved[0].psi or 0) > SHIFTED)
    rated = (g for g in live.groups or () if g.value and g.adverse_impact_ratio is not None)
    if low := [g.value or "" for g in rated if (g.adverse_impact_ratio or 0) < FOUR_FIFTHS]:
        yield Concern(f"The adverse-impact ratio is under {FOUR_FIFTHS} for {listed(low)}.", True)
