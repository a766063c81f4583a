"""Impact runs: what another model or policy would have done to some applicants."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from service.credit.deciding import APPROVE, rule_on
from service.credit.fairness import Group, GroupCounter, Grouping
from service.credit.impact import Impact, Run, side_of, swaps_of
from service.credit.policy import Policy
from service.credit.rules import ABSENT, Applicants
from service.credit.wording import RULE_NOT_CHECKED
from service.errors import Conflict, Invalid, Notice, counted, notice
from service.ml.evaluation import guards
from service.ml.features.labelled import read_labelled_with_indices
from service.ml.features.labels import label_key
from service.ml.features.levels import LevelFinder
from service.ml.features.matrices import scoring_matrix
from service.reading.table import Table, typed_column
from service.reading.values.texts import NameFinder
from service.runtime.arrays import Array
from service.store import decisions, deployments
from service.store.decisions import Selection
from service.store.records import StoredDataset
from service.store.resources import MODELS
from service.workflows import applicants, datasets, jobs
from service.workflows.context import Context
from service.workflows.overlap import training_overlap
from service.workflows.results import saved_scores_of
from service.workflows.serving.model_cache import CachedModel

RECENT = 10_000  # How many of the latest decisions are run again.


class Candidate(NamedTuple):
    """A model, with a policy that has been resolved for it."""

    cached: CachedModel
    policy: Policy


class _Rows(NamedTuple):
    """The applicants as one candidate reads them, and the index of each one's class or NaN."""

    applicants: Applicants
    classes: Array


def compare(
    context: Context,
    name: str,
    current: Candidate,
    proposed: Candidate,
    dataset: str | None,
    grouping: Grouping,
) -> Impact:
    """Runs both candidates on a dataset, or else on the deployment's latest applicants."""
    candidates, notices = (current, proposed), list[Notice]()
    record = None if dataset is None else datasets.get(context, dataset)
    if record:
        read = _of_dataset(context, record, candidates, notices)
    else:
        read = _of_decisions(context, name, candidates, notices)
    values = read[0].applicants.values_of(grouping.by) if grouping.by else None
    runs, sides = [], []
    # Outcomes are written in the labels of today, whatever those of the proposed model mean.
    classes, bad_class = read[0].classes, current.policy.bad_class
    went_bad = np.where(classes >= 0, classes == current.cached.model.label_of(bad_class), np.nan)
    if label_key(bad_class or "") != label_key(proposed.policy.bad_class or ""):
        message = f"Observed bad rates take {bad_class!r} for bad on both sides, as it is now."
        notices.append(notice("other_bad_class", message))
    for (cached, policy), (rows, _) in zip(candidates, read, strict=True):
        model = cached.model
        ruling = rule_on(model, policy, rows, model.predict_proba(rows.matrix, context.threads))
        runs.append(run := Run(ruling, went_bad))
        groups = None if values is None else _groups(grouping, values, run)
        sides.append(side_of(cached.id, policy, run, groups))
    warnings = (warning for found in runs[1].ruling.warnings.values() for warning in found)
    unchecked = Counter(w["column"] for w in warnings if w["code"] == RULE_NOT_CHECKED)
    for field, count in unchecked.items():
        message = f"A rule on {field!r} could not be checked for {counted(count, 'applicant')}."
        notices.append(notice(RULE_NOT_CHECKED, message, field))
    return Impact(
        rows=len(runs[0].went_bad),
        dataset=record and record.id,
        current=sides[0],
        proposed=sides[1],
        swaps=swaps_of(*runs),
        warnings=notices,
    )


def _groups(grouping: Grouping, values: Sequence[Any], run: Run) -> list[Group]:
    counter = GroupCounter(grouping.by or "", grouping.bands, grouping.reference)
    present = (None if value is ABSENT else value for value in values)
    went_bad = (None if bad != bad else bool(bad) for bad in run.went_bad.tolist())
    counter.add(zip(present, (run.ruling.verdicts == APPROVE).tolist(), went_bad, strict=True))
    return counter.groups()


def _of_decisions(
    context: Context, name: str, candidates: Sequence[Candidate], notices: list[Notice]
) -> list[_Rows]:
    with context.db.read() as connection:
        latest = decisions.latest_applicants(connection, Selection(name), RECENT)
        history = deployments.history(connection, name)
    if not latest:
        raise Conflict("no_applicants", "The deployment has no applicants yet. Name a `dataset`.")
    rows = [orjson.loads(applicant) for applicant, *_ in latest]
    encoded = [applicants.encode(cached.model, rows) for cached, _ in candidates]
    kept = np.flatnonzero(np.all([is_read for _, is_read, _ in encoded], axis=0)).tolist()
    if error := next((error for *_, error in encoded if error), None):
        cause = error.faults[0]["message"]
        if not len(kept):
            detail = f"The models cannot both read any recent applicant: {cause} Name a `dataset`."
            raise Invalid(error.code, detail)
        message = (
            f"Left out {counted(len(rows) - len(kept), 'applicant')} that a model cannot read: "
        )
        notices.append(notice("unreadable_applicants", message + cause))
    rows, read, is_learned = [rows[at] for at in kept], [], np.zeros(len(kept), bool)
    bad_key = label_key(candidates[0].policy.bad_class or "")
    alike = {
        r.revision for r in history if r.policy and label_key(r.policy.bad_class or "") == bad_key
    }
    # Under another bad class, an outcome's label may have meant the opposite.
    outcomes = [latest[at][1] if latest[at][2] in alike else None for at in kept]
    for (cached, _), (matrix, *_) in zip(candidates, encoded, strict=True):
        find = cache(LevelFinder(cached.model.classes, [""], ".").find)
        classes = np.array([find(outcome or "") for outcome in outcomes])
        read.append(_Rows(Applicants.from_json(matrix[kept], rows), classes))
        if len(known := np.flatnonzero(classes >= 0)):
            hashes = guards.fingerprints(matrix[kept][known], classes[known].astype(np.int64))
            trained = saved_scores_of(context, jobs.get(context, MODELS, cached.id)).fingerprints
            is_learned[known] |= guards.copies(hashes, trained) if len(trained) else False
    return _without_learned(read, is_learned, notices)


def _without_learned(read: list[_Rows], is_learned: Array, notices: list[Notice]) -> list[_Rows]:
    """Sets aside the outcomes of the rows that either model learned from."""
    if n_learned := int(is_learned.sum()):
        message = f"Observed bad rates leave out the {n_learned:,} rows that a model learned from, "
        notices.append(notice("training_rows_left_out", message + "as they would flatter it."))
    return [rows._replace(classes=np.where(is_learned, np.nan, rows.classes)) for rows in read]


def _of_dataset(
    context: Context, record: StoredDataset, candidates: Sequence[Candidate], notices: list[Notice]
) -> list[_Rows]:
    """Every row is decided. The outcomes of those that a model learned from are set aside."""
    table, read = datasets.load_table(context, record), []
    is_learned, is_sample = np.zeros(table.info.rows, bool), False
    for cached, _ in candidates:
        description, classes = cached.model.description, np.full(table.info.rows, np.nan)
        inputs, target = description.inputs, description.target
        matrix = scoring_matrix(table, inputs)
        at = NameFinder(list(table.info.by_name)).find(target.name)
        if at is not None and table.info.columns[at].distinct:
            rows, numbers = read_labelled_with_indices(table, inputs, target, None, [], matrix)
            model = jobs.get(context, MODELS, cached.id)
            overlap = training_overlap(context, model, record, rows, numbers)
            classes[numbers], is_learned[numbers[overlap.is_learned]] = rows.labels, True
            notices += [warning for warning in overlap.notices if warning not in notices]
            is_sample |= overlap.is_own_sample and bool(
                description.population or model.recipe.weight
            )
        read.append(_Rows(Applicants(matrix, partial(_values, table)), classes))
    if is_sample:
        message = "A model took these rows for a weighted sample. Here each counts once, so the "
        notices.append(notice("unweighted_sample", message + "rates are not the population's."))
    return _without_learned(read, is_learned, notices)


def _values(table: Table, field: str) -> list[Any]:
    if (at := NameFinder(list(table.info.by_name)).find(field)) is None:
        return [ABSENT] * table.info.rows
    (cells,) = table.cells([column := table.info.columns[at]])
    return typed_column(cells, column, table.info)
