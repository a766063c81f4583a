"""Watching a deployment: drift, decision rates and performance, in one pass over its record."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, Field

from service.errors import Conflict, Invalid, notice
from service.ml.credit.performance import Group, GroupCounter, Performance, performance_of
from service.ml.credit.policy import VERDICTS, Verdict
from service.ml.data.features import foreign_matrix
from service.ml.data.texts import NameFinder
from service.ml.evaluation.baseline import FEWEST_ROWS, MOST_ROWS, Drift, count_bins, too_few
from service.ml.trees.binning import apply_bins
from service.store import decisions
from service.store.database import Record
from service.store.decisions import Selection
from service.workflows import datasets, deployments
from service.workflows.context import Context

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


def monitor(
    context: Context, selection: Selection, model: str | None, by: str | None
) -> Monitoring:
    history = deployments.history(context, selection.deployment or "")
    loaded = context.models.get(model or history[0].model_id)
    own = [revision for revision in history if revision.model_id == loaded.id and revision.policy]
    if not own:
        raise Conflict("no_policy", "That model has never had a policy in this deployment.")
    bad_class, challenger_id = own[0].policy["bad_class"], own[0].challenger_id
    own = [revision for revision in own if revision.policy["bad_class"] == bad_class]
    shadowed = [revision.revision for revision in own if revision.challenger_id == challenger_id]
    label, names = loaded.model.label_of(bad_class), loaded.model.description.inputs.names
    bad_in = {revision.revision: (revision.policy or {}).get("bad_class") for revision in history}

    by_revision, verdicts, n_shadowed = Counter[int](), Counter[str](), 0
    of_features, of_scores = np.zeros((len(names), 256), np.int64), np.zeros(256, np.int64)
    known, groups = [np.zeros((0, 3))], GroupCounter(by) if by else None
    for records in decisions.scan(context.db, selection, *_COLUMNS, *["applicant"] * bool(by)):
        _, revisions, decided, bad, shadow, outcomes, bins, *_ = zip(*records, strict=True)
        by_revision.update(revisions)
        verdicts.update(decided)
        is_own = np.isin(revisions, [revision.revision for revision in own])
        went_bad = np.array(
            [np.nan if outcome is None else outcome == bad_class for outcome in outcomes]
        )
        shadows = np.where(np.isin(revisions, shadowed), np.array(shadow, np.float64), np.nan)
        n_shadowed += int((~np.isnan(shadows)).sum())
        known.append(np.column_stack([bad, shadows, went_bad])[is_own & ~np.isnan(went_bad)])
        of_scores += loaded.baseline.count_scores(np.array(bad)[is_own], label)
        joined = b"".join(
            row for row, counts in zip(bins, is_own.tolist(), strict=True) if row and counts
        )
        of_features += count_bins(np.frombuffer(joined, np.uint8).reshape(-1, len(names)))
        if groups and by:
            groups.add(_by_field(records, by, bad_in))

    drift = loaded.baseline.drift(loaded.id, names, of_features, of_scores, label)
    n_rows, rows_by_model, scored = verdicts.total(), Counter[str](), np.vstack(known)
    for revision in history:
        rows_by_model[revision.model_id] += by_revision[revision.revision]

    def performance(rows: Any, column: int) -> Performance | None:
        if len(rows) < FEWEST_ROWS:
            return None
        return performance_of(rows[:, column], rows[:, 2] == 1, loaded.model.classes, bad_class)

    challenger = None
    if challenger_id:
        both = scored[~np.isnan(scored[:, 1])]
        beside = performance(both, 0)
        challenger = Challenger(
            model=challenger_id,
            rows=n_shadowed,
            performance=performance(both, 1),
            champion_auc=beside and beside.auc,
        )
    if len(scored) < FEWEST_ROWS:
        drift.warnings.append(too_few("outcomes to measure performance", len(scored)))
    if n_others := n_rows - rows_by_model[loaded.id]:
        message = (
            f"{n_others:,} decisions were made by other models. Name one in `model` to "
            "see its figures."
        )
        drift.warnings.append(notice("other_models", message))
    found = groups.groups() if groups else None
    if found and [group.value for group in found] == [None]:
        raise Invalid.at("unknown_column", f"No applicant in the window has {by!r}.", by)
    return Monitoring(
        **drift.__dict__,
        rows=n_rows,
        rows_by_model=+rows_by_model,
        decision_rates={v: verdicts[v] / n_rows for v in VERDICTS}
        if n_rows >= FEWEST_ROWS
        else None,
        outcomes=len(scored),
        performance=performance(scored, 0),
        challenger=challenger,
        groups=found,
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
        found.append(
            (
                applicant.get(name),
                decision == "approve",
                outcome and outcome == bad_in.get(revision),
            )
        )
    return found


def drift_of_dataset(context: Context, model: str, dataset: str, label_name: str | None) -> Drift:
    loaded = context.models.get(model)
    schema, baseline = loaded.model.description.inputs, loaded.baseline
    label = loaded.model.label_of(label_name)
    matrix = foreign_matrix(datasets.load_table(context, datasets.get(context, dataset)), schema)
    of_features = count_bins(apply_bins(baseline.features.bins, matrix))
    sample = matrix[np.random.default_rng(0).permutation(len(matrix))[:MOST_ROWS]]
    of_scores = baseline.count_scores(loaded.model.predict_proba(sample)[:, label], label)
    return baseline.drift(loaded.id, schema.names, of_features, of_scores, label)


def plot(report: Monitoring, kind: str) -> bytes:
    from service.reports import drawing, monitoring  # matplotlib is slow to import.

    challenger = report.challenger and report.challenger.performance
    return drawing.render(monitoring.draw, (report, report.performance, challenger), kind)
