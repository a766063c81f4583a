"""Watching a deployment: drift, decision rates and performance, in one pass over its record."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, Field

from service.errors import Conflict, Invalid, Notice, notice
from service.ml.arrays import Array
from service.ml.credit.performance import (
    Group,
    GroupCounter,
    Performance,
    live_miscalibration,
    performance_of,
)
from service.ml.credit.policy import VERDICTS, Verdict
from service.ml.data.labels import label_key
from service.ml.data.texts import NameFinder
from service.ml.evaluation.baseline import FEWEST_ROWS, Drift, count_bins, too_few
from service.store import decisions
from service.store.database import Record
from service.store.decisions import Selection
from service.workflows import deployments
from service.workflows.context import Context
from service.workflows.model_cache import Loaded

_COLUMNS = ("revision", "decision", "probability", "challenger_probability", "outcome", "bins")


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
    """What one pass over a deployment's decisions gathers, of them all and of one model's."""

    def __init__(self, loaded: Loaded, history: Sequence[Record]) -> None:
        own = [r for r in history if r.model_id == loaded.id and r.policy]
        if not own:
            raise Conflict("no_policy", "That model has never had a policy in this deployment.")
        self.bad_class, self.challenger_id = own[0].policy["bad_class"], own[0].challenger_id
        own = [r for r in own if r.policy["bad_class"] == self.bad_class]
        self._own = [r.revision for r in own]
        self._shadowed = [r.revision for r in own if r.challenger_id == self.challenger_id]
        self._loaded, self._label = loaded, loaded.model.label_of(self.bad_class)
        self._by_label = {label_key(c): float(c == self.bad_class) for c in loaded.model.classes}
        self._of_features = np.zeros_like(loaded.baseline.features.counts, np.int64)
        self._of_scores, self._n_shadowed = np.zeros(256, np.int64), 0
        self._known = [
            np.zeros((0, 3))
        ]  # Where there is an outcome: both scores, and if it is bad.
        self.by_revision, self.verdicts = Counter[int](), Counter[str]()

    def add(self, records: Sequence[Record]) -> None:
        _, revisions, verdicts, bad, shadow, outcomes, bins, *_ = zip(*records, strict=True)
        self.by_revision.update(revisions)
        self.verdicts.update(verdicts)
        is_own, scores = np.isin(revisions, self._own), np.array(bad)
        went_bad = np.array(list(map(self._went_bad, outcomes)))
        shadows = np.where(np.isin(revisions, self._shadowed), np.array(shadow, float), np.nan)
        self._n_shadowed += int((~np.isnan(shadows)).sum())
        known = np.column_stack([scores, shadows, went_bad])[is_own & ~np.isnan(went_bad)]
        self._known.append(known)
        self._of_scores += self._loaded.baseline.count_scores(scores[is_own], self._label)
        binned = np.frombuffer(b"".join(filter(None, compress(bins, is_own))), np.uint8)
        self._of_features += count_bins(binned.reshape(-1, len(self._of_features)))

    def _went_bad(self, outcome: str | None) -> float:
        """An outcome is spelt as the model of its day spelt it, and may be no class of this one."""
        return np.nan if outcome is None else self._by_label.get(label_key(outcome), np.nan)

    @property
    def n_own(self) -> int:
        return sum(self.by_revision[revision] for revision in self._own)

    @property
    def n_outcomes(self) -> int:
        return sum(map(len, self._known))

    def drift(self) -> Drift:
        loaded, counts = self._loaded, (self._of_features, self._of_scores)
        names = loaded.model.description.inputs.names
        return loaded.baseline.drift(loaded.id, names, *counts, self._label)

    def performance(self) -> Performance | None:
        scores, _, went_bad = np.vstack(self._known).T
        return self._performance(scores, went_bad)

    def miscalibration(self) -> list[Notice]:
        scores, _, went_bad = np.vstack(self._known).T
        return live_miscalibration(scores, went_bad == 1, self.bad_class)

    def challenger(self) -> Challenger | None:
        if not self.challenger_id:
            return None
        known = np.vstack(self._known)
        scores, shadows, went_bad = known[~np.isnan(known[:, 1])].T
        champion = self._performance(scores, went_bad)
        return Challenger(
            model=self.challenger_id,
            rows=self._n_shadowed,
            performance=self._performance(shadows, went_bad),
            champion_auc=champion and champion.auc,
        )

    def _performance(self, scores: Array, went_bad: Array) -> Performance | None:
        if len(scores) < FEWEST_ROWS:
            return None
        return performance_of(scores, went_bad == 1, self._loaded.model.classes, self.bad_class)


def monitor(
    context: Context, selection: Selection, model: str | None, by: str | None
) -> Monitoring:
    history = deployments.history(context, selection.deployment or "")
    loaded = context.models.get(model or history[0].model_id)
    tally, counter = _Tally(loaded, history), GroupCounter(by or "")
    bad_in = {revision.revision: (revision.policy or {}).get("bad_class") for revision in history}
    for records in decisions.scan(context.db, selection, *_COLUMNS, *["applicant"] * bool(by)):
        tally.add(records)
        if by:
            counter.add(_by_field(records, by, bad_in))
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
    if n_others := n_rows - rows_by_model[loaded.id]:
        message = f"{n_others:,} decisions were made by other models. "
        message += "Name one in `model` to see its figures."
        drift.warnings.append(notice("other_models", message))
    if n_inverted := rows_by_model[loaded.id] - tally.n_own:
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
    records: Sequence[Record], field: str, bad_in: dict[int, Any]
) -> list[tuple[Any, bool, bool | None]]:
    found, spelled = [], dict[tuple[str, ...], str]()
    for _, revision, decision, _, _, outcome, _, stored in records:
        if stored is None:
            continue
        applicant, name = orjson.loads(stored), field
        if field not in applicant:
            if (given := tuple(applicant)) not in spelled:
                at = NameFinder(given).find(field)
                spelled[given] = field if at is None else given[at]
            name = spelled[given]
        went_bad = outcome and label_key(outcome) == label_key(bad_in[revision])
        found.append((applicant.get(name), decision == "approve", went_bad))
    return found


def plot(report: Monitoring, kind: str) -> bytes:
    from service.reports import drawing, monitoring  # matplotlib is slow to import.

    challenger = report.challenger and report.challenger.performance
    return drawing.render(monitoring.draw, (report, report.performance, challenger), kind)
