"""Watching a deployment: drift, decision rates and performance, in one pass over its record."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, Field

from service.credit.performance import (
    Group,
    GroupCounter,
    Performance,
    live_miscalibration,
    performance_of,
)
from service.credit.policy import VERDICTS, Verdict
from service.errors import Conflict, Invalid, Notice, notice
from service.ml.evaluation.drift import FEWEST_ROWS, Drift, measure_drift, too_few
from service.ml.evaluation.drift_reference import count_bins
from service.ml.features.labels import label_key
from service.reading.values.texts import NameFinder
from service.runtime.arrays import Array
from service.store import decisions
from service.store.decisions import DecisionColumns, Selection
from service.store.records import StoredRevision
from service.workflows import deployments
from service.workflows.context import Context
from service.workflows.serving.model_cache import CachedModel


class Challenger(BaseModel):
    """The challenger, on the decisions that it scored in the shadow."""

    model: str = Field(description="Its id.")
    rows: int = Field(description="How many it scored.")
    performance: Performance | None = Field(description="Null with under 100 outcomes.")
    champion_auc: float | None = Field(description="The champion's AUC on those same rows.")


class Monitoring(Drift):
    """A deployment over a window of time. Drift and performance are of one model's decisions."""

    rows: int = Field(description="The decisions in the window.")
    rows_by_model: dict[str, int] = Field(description="How many each model made.")
    decision_rates: dict[Verdict, float] | None = Field(description="Of all; null with under 100.")
    outcomes: int = Field(description="How many of this model's decisions have a known outcome.")
    performance: Performance | None = Field(description="Null with under 100 outcomes.")
    challenger: Challenger | None = Field(description="This model's latest challenger, if any.")
    groups: list[Group] | None = Field(description="All the decisions, by the field named in `by`.")


class _Tally:
    """Accumulates the figures for monitoring in one pass over a deployment's decisions.

    Decisions are counted for every revision. Drift and performance cover only the revisions that
    served the monitored model with the bad class that it had most recently.
    """

    def __init__(self, cached: CachedModel, history: Sequence[StoredRevision]) -> None:
        bad_class_by_revision = _bad_classes(history)
        revisions = [
            r for r in history if r.model_id == cached.id and r.revision in bad_class_by_revision
        ]
        if not revisions:
            raise Conflict("no_policy", "That model has never had a policy in this deployment.")
        self.bad_class, self.challenger_id = (
            bad_class_by_revision[revisions[0].revision],
            revisions[0].challenger_id,
        )
        revisions = [r for r in revisions if bad_class_by_revision[r.revision] == self.bad_class]
        self._model_revisions = [r.revision for r in revisions]
        self._challenger_revisions = [
            r.revision for r in revisions if r.challenger_id == self.challenger_id
        ]
        self._cached, self._label = cached, cached.model.label_of(self.bad_class)
        self._is_bad_by_label = {
            label_key(c): float(c == self.bad_class) for c in cached.model.classes
        }
        self._feature_counts = np.zeros_like(cached.drift_reference.features.counts, np.int64)
        self._score_counts, self._n_challenger_scores = np.zeros(256, np.int64), 0
        # One row for each decision with an outcome: champion's score, challenger's score, went bad.
        self._with_outcomes = [np.zeros((0, 3))]
        self.by_revision, self.verdicts = Counter[int](), Counter[str]()

    def add(self, columns: DecisionColumns) -> None:
        _, revisions, verdicts, probabilities, challenger_probabilities, outcomes, bins, _ = columns
        self.by_revision.update(revisions)
        self.verdicts.update(verdicts)
        is_monitored, scores = np.isin(revisions, self._model_revisions), np.array(probabilities)
        went_bad = np.array(list(map(self._went_bad, outcomes)))
        challenger_scores = np.where(
            np.isin(revisions, self._challenger_revisions),
            np.array(challenger_probabilities, float),
            np.nan,
        )
        self._n_challenger_scores += int((~np.isnan(challenger_scores)).sum())
        with_outcomes = np.column_stack([scores, challenger_scores, went_bad])[
            is_monitored & ~np.isnan(went_bad)
        ]
        self._with_outcomes.append(with_outcomes)
        self._score_counts += self._cached.drift_reference.count_scores(
            scores[is_monitored], self._label
        )
        binned = np.frombuffer(b"".join(filter(None, compress(bins, is_monitored))), np.uint8)
        self._feature_counts += count_bins(binned.reshape(-1, len(self._feature_counts)))

    def _went_bad(self, outcome: str | None) -> float:
        """1 for the bad class, 0 for another class, and NaN if unknown.

        An outcome uses the labels of whichever model was deployed when it was recorded, so it may
        match none of this model's classes.
        """
        return np.nan if outcome is None else self._is_bad_by_label.get(label_key(outcome), np.nan)

    @property
    def n_model_decisions(self) -> int:
        return sum(self.by_revision[revision] for revision in self._model_revisions)

    @property
    def n_outcomes(self) -> int:
        return sum(map(len, self._with_outcomes))

    def drift(self) -> Drift:
        cached, counts = self._cached, (self._feature_counts, self._score_counts)
        names = cached.model.description.inputs.names
        return measure_drift(cached.drift_reference, cached.id, names, *counts, self._label)

    def performance(self) -> Performance | None:
        scores, _, went_bad = np.vstack(self._with_outcomes).T
        return self._performance(scores, went_bad)

    def miscalibration(self) -> list[Notice]:
        scores, _, went_bad = np.vstack(self._with_outcomes).T
        return live_miscalibration(scores, went_bad == 1, self.bad_class)

    def challenger(self) -> Challenger | None:
        if not self.challenger_id:
            return None
        with_outcomes = np.vstack(self._with_outcomes)
        scores, challenger_scores, went_bad = with_outcomes[~np.isnan(with_outcomes[:, 1])].T
        champion = self._performance(scores, went_bad)
        return Challenger(
            model=self.challenger_id,
            rows=self._n_challenger_scores,
            performance=self._performance(challenger_scores, went_bad),
            champion_auc=champion and champion.auc,
        )

    def _performance(self, scores: Array, went_bad: Array) -> Performance | None:
        if len(scores) < FEWEST_ROWS:
            return None
        return performance_of(scores, went_bad == 1, self._cached.model.classes, self.bad_class)


def _bad_classes(history: Sequence[StoredRevision]) -> dict[int, str]:
    """The bad class of each revision that has a policy."""
    return {r.revision: r.policy.bad_class or "" for r in history if r.policy}


def monitor(
    context: Context, selection: Selection, model: str | None, by: str | None
) -> Monitoring:
    """Reports on the selected decisions of a deployment.

    Drift and performance are those of `model`, by default the current champion. `by` names a field
    of the applicants by which to group the decisions.
    """
    history = deployments.history(context, selection.deployment or "")
    cached = context.models.get(model or history[0].model_id)
    tally, counter = _Tally(cached, history), GroupCounter(by or "")
    bad_class_by_revision = _bad_classes(history)
    for columns in decisions.scan_for_monitoring(context.db, selection, bool(by)):
        tally.add(columns)
        if by:
            counter.add(_by_field(columns, by, bad_class_by_revision))
    groups = counter.groups() if by else None
    if groups and [group.value for group in groups] == [None]:
        raise Invalid.at("unknown_column", f"No applicant in the window has {by!r}.", by)

    drift, n_rows, rows_by_model = tally.drift(), tally.verdicts.total(), Counter[str]()
    for revision in history:
        rows_by_model[revision.model_id] += tally.by_revision[revision.revision]
    if tally.n_outcomes < FEWEST_ROWS:
        drift.warnings.append(too_few("outcomes to measure performance", tally.n_outcomes))
    else:
        drift.warnings += tally.miscalibration()
    if n_others := n_rows - rows_by_model[cached.id]:
        message = f"{n_others:,} decisions were made by other models. "
        message += "Name one in `model` to see its figures."
        drift.warnings.append(notice("other_models", message))
    if n_inverted := rows_by_model[cached.id] - tally.n_model_decisions:
        message = f"{n_inverted:,} of this model's decisions had another `bad_class`. They count "
        message += "only in `rows`, `decision_rates` and `groups`; `since` leaves them out."
        drift.warnings.append(notice("other_bad_class", message))
    rates = {verdict: tally.verdicts[verdict] / (n_rows or 1) for verdict in VERDICTS}
    return Monitoring(
        **drift.__dict__,
        rows=n_rows,
        rows_by_model=+rows_by_model,
        decision_rates=rates if n_rows >= FEWEST_ROWS else None,
        outcomes=tally.n_outcomes,
        performance=tally.performance(),
        challenger=tally.challenger(),
        groups=groups,
    )


def _by_field(
    columns: DecisionColumns, field: str, bad_class_by_revision: dict[int, str]
) -> list[tuple[Any, bool, bool | None]]:
    """Returns (the field's value, was approved, went bad) for each decision that is not erased.

    The field's name is matched loosely if an applicant does not have it exactly.
    """
    rows, spelling_by_keys = [], dict[tuple[str, ...], str]()
    for revision, decision, outcome, applicant_json in zip(
        columns.revision, columns.decision, columns.outcome, columns.applicant, strict=True
    ):
        if applicant_json is None:
            continue
        applicant, name = orjson.loads(applicant_json), field
        if field not in applicant:
            if (keys := tuple(applicant)) not in spelling_by_keys:
                position = NameFinder(keys).find(field)
                spelling_by_keys[keys] = field if position is None else keys[position]
            name = spelling_by_keys[keys]
        went_bad = (
            label_key(outcome) == label_key(bad_class_by_revision[revision]) if outcome else None
        )
        rows.append((applicant.get(name), decision == "approve", went_bad))
    return rows


def plot(report: Monitoring, kind: str) -> bytes:
    """Draws a monitoring report as an image in the format `kind`, which is `svg` or `png`."""
    from service.reports import drawing, monitoring  # matplotlib is slow to import.

    challenger = report.challenger and report.challenger.performance
    return drawing.render(monitoring.draw, (report, report.performance, challenger), kind)
