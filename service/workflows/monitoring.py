"""Watching a deployment: drift, decision rates and performance, overall and period by period."""

import threading
from collections import Counter
from collections.abc import Sequence

import numpy as np
import orjson

from service.credit.book import Book, PeriodLength, live_auc, overrides_of, periods_of
from service.credit.fairness import Group, GroupCounter, Grouping
from service.credit.grades import back_test
from service.credit.monitoring import Challenger, Monitoring
from service.credit.performance import (
    Performance,
    decision_rates,
    like_for_like,
    live_miscalibration,
    performance_of,
)
from service.credit.rules import ABSENT, values_in
from service.errors import Conflict, Notice, notice
from service.ml.evaluation.drift import FEWEST_ROWS, measure_drift, score_psi, too_few
from service.ml.evaluation.drift_reference import count_bins
from service.ml.features.labels import label_key
from service.runtime.arrays import Array
from service.runtime.threads import in_threads
from service.store import decision_figures, decisions
from service.store.decision_figures import Block, Figures
from service.store.decisions import Selection
from service.store.lookup import as_stored
from service.store.records import StoredRevision
from service.store.resources import MODELS
from service.workflows import deployments, jobs
from service.workflows.context import Context
from service.workflows.results import saved_scores_of
from service.workflows.serving.model_cache import CachedModel

MOST_READERS = 4  # Each holds one of the database's connections.


class _Monitored:
    """A model in a deployment's history: the revisions that served it with its latest bad class."""

    def __init__(self, cached: CachedModel, history: Sequence[StoredRevision]) -> None:
        self.cached = cached
        self.bad_keys = {
            r.revision: label_key(r.policy.bad_class or "") for r in history if r.policy
        }
        served = [r for r in history if r.model_id == cached.id and r.policy]
        if not served or (policy := served[0].policy) is None:
            raise Conflict("no_policy", "That model has never had a policy in this deployment.")
        self.policy, self.challenger_id = policy, served[0].challenger_id
        self.bad_class, self.label = policy.bad_class or "", cached.model.label_of(policy.bad_class)
        served = [r for r in served if r.policy and r.policy.bad_class == policy.bad_class]
        self.revisions = [r.revision for r in served]
        self._shadowed = [r.revision for r in served if r.challenger_id == self.challenger_id]

    def book_of(self, block: Figures, labels: list[str]) -> Book:
        is_monitored = np.isin(block.revision, self.revisions)
        classes, went_bad = (
            set(map(label_key, self.cached.model.classes)),
            np.full(len(block.day), np.nan),
        )
        for number, key in enumerate(map(label_key, labels)):
            # An outcome is a label of whichever model was deployed when it was sent, so it may be
            # none of this model's.
            rows = np.flatnonzero((block.outcome == number) & (key in classes or ~is_monitored))
            as_bad = [revision for revision, bad in self.bad_keys.items() if bad == key]
            went_bad[rows] = np.isin(block.revision[rows], as_bad)
        shadow = np.where(
            np.isin(block.revision, self._shadowed), block.challenger_probability, np.nan
        )
        return Book(
            block.verdict,
            block.override,
            block.probability,
            shadow,
            block.day,
            went_bad,
            is_monitored,
        )

    def count_scores(self, probabilities: Array) -> Array:
        return self.cached.drift_reference.count_scores(probabilities, self.label)

    def psi(self, probabilities: Array) -> float | None:
        return score_psi(self.cached.drift_reference, self.count_scores(probabilities), self.label)

    def performance(self, probabilities: Array, went_bad: Array) -> Performance | None:
        if len(probabilities) < FEWEST_ROWS:
            return None
        return performance_of(
            probabilities, went_bad == 1, self.cached.model.classes, self.bad_class
        )

    def challenger(self, book: Book) -> Challenger | None:
        if not self.challenger_id:
            return None
        scored = book.only(np.flatnonzero(~np.isnan(book.challenger_probability)))
        known = scored.with_outcomes
        return Challenger(
            model=self.challenger_id,
            rows=len(scored.day),
            performance=self.performance(known.challenger_probability, known.went_bad),
            champion_auc=live_auc(known),
        )


def _read(
    context: Context,
    selection: Selection,
    monitored: _Monitored,
    history: Sequence[StoredRevision],
    dated: bool,
) -> tuple[Book, Array, Counter[int]]:
    """The selected decisions, the monitored ones' counts by bin, and each revision's count."""
    served = (jobs.get(context, MODELS, id_) for id_ in {r.model_id for r in history})
    labels = sorted({as_stored(label) for model in served for label in model.facts.classes})
    counts = np.zeros_like(monitored.cached.drift_reference.features.counts, np.int64)
    by_revision, adding = Counter[int](), threading.Lock()

    def read(ids: Block) -> Book:
        block = decision_figures.read(
            context.db, selection, ids, monitored.revisions, labels, dated
        )
        with adding:
            counts[:] += count_bins(np.frombuffer(block.bins, np.uint8).reshape(-1, len(counts)))
            by_revision.update(dict(enumerate(np.bincount(block.revision).tolist())))
        return monitored.book_of(block, labels)

    blocks = decision_figures.blocks_of(context.db, history[0].name, len(counts))
    books = in_threads(read, blocks, min(context.threads, MOST_READERS))
    return Book(*map(np.concatenate, zip(*books, strict=True))), counts, by_revision


def monitor(
    context: Context,
    selection: Selection,
    model: str | None,
    grouping: Grouping,
    period: PeriodLength | None,
) -> Monitoring:
    """Reports on the selected decisions of a deployment.

    Drift, performance and grades are those of `model`, by default the current champion.
    """
    history = deployments.history(context, selection.deployment or "")
    cached = context.models.get(model or history[0].model_id)
    monitored, rows_by_model = _Monitored(cached, history), Counter[str]()
    groups = _groups(context, selection, grouping, monitored.bad_keys) if grouping.by else None
    book, feature_counts, by_revision = _read(
        context, selection, monitored, history, period is not None
    )
    for revision in history:
        rows_by_model[revision.model_id] += by_revision[revision.revision]
    probabilities, known = book.probability[book.is_monitored], book.with_outcomes
    drift = measure_drift(
        cached.drift_reference,
        cached.id,
        cached.model.description.inputs.features,
        feature_counts,
        monitored.count_scores(probabilities),
        monitored.label,
    )
    drift.warnings += _warnings(book, known, rows_by_model[cached.id], monitored.bad_class)
    policy, saved = monitored.policy, saved_scores_of(context, jobs.get(context, MODELS, cached.id))
    went_bad = book.went_bad[book.is_monitored]
    # Without the referrals that people approved, which widen the range of risk and so raise AUC.
    approved = known.only(np.flatnonzero(known.probability < policy.approve_below))
    return Monitoring(
        **drift.__dict__,
        rows=len(book.day),
        rows_by_model=+rows_by_model,
        decision_rates=decision_rates(book.verdict) if len(book.day) >= FEWEST_ROWS else None,
        outcomes=len(known.day),
        performance=monitored.performance(known.probability, known.went_bad),
        challenger=monitored.challenger(book),
        groups=groups,
        like_for_like=like_for_like(
            saved, monitored.label, policy.approve_below, live_auc(approved)
        ),
        grades=back_test(policy.grades, probabilities, went_bad) or None,
        overrides=overrides_of(book),
        periods=period and periods_of(book, period, monitored.psi, monitored.performance),
    )


def _warnings(book: Book, known: Book, n_of_model: int, bad_class: str) -> list[Notice]:
    if len(known.day) < FEWEST_ROWS:
        warnings = [too_few("outcomes to measure performance", len(known.day))]
    else:
        warnings = live_miscalibration(known.probability, known.went_bad == 1, bad_class)
    if n_others := len(book.day) - n_of_model:
        message = f"{n_others:,} decisions were made by other models. "
        warnings.append(notice("other_models", message + "Name one in `model` to see its figures."))
    if n_inverted := n_of_model - int(book.is_monitored.sum()):
        message = f"{n_inverted:,} of this model's decisions had another `bad_class`. They count "
        message += "only in `rows`, `decision_rates` and `groups`; `since` leaves them out."
        warnings.append(notice("other_bad_class", message))
    return warnings


def _groups(
    context: Context, selection: Selection, grouping: Grouping, bad_keys: dict[int, str]
) -> list[Group]:
    """The rates by one field, of the decisions that are not erased."""
    counter = GroupCounter(field := grouping.by or "", grouping.bands, grouping.reference)
    names = ("applicant", "revision", "decision", "outcome")
    for columns in decisions.scan(context.db, selection, names):
        rows = [row for row in zip(*map(columns.__getitem__, names), strict=True) if row[0]]
        values = values_in([orjson.loads(row[0]) for row in rows], field)
        counter.add(
            (
                None if value is ABSENT else value,
                verdict == "approve",
                label_key(outcome) == bad_keys[revision] if outcome else None,
            )
            for value, (_, revision, verdict, outcome) in zip(values, rows, strict=True)
        )
    return counter.groups()


def plot(report: Monitoring, kind: str) -> bytes:
    """Draws a monitoring report as an image in the format `kind`, which is `svg` or `png`."""
    from service.reports import drawing, monitoring  # matplotlib is slow to import.

    return drawing.render(monitoring.draw, report, kind)
