"""A model's curves, plots and report. Costly ones are made on first request, and then stored."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from pydantic import BaseModel

from service.credit.cutoffs import VerdictRates, rates_under
from service.credit.points_table import Scorecard, points_table
from service.credit.policy import Points, Policy, Verdict
from service.errors import Conflict, Invalid, Unavailable, listed
from service.ml.algorithms.scorecard import SCORECARD
from service.ml.evaluation.curves import CURVES, check_options
from service.ml.evaluation.curves.inputs import CurveInputs, CurveOptions, not_applicable
from service.ml.evaluation.importance import Importance
from service.ml.evaluation.metrics import ModelMetrics
from service.ml.evaluation.saved_scores import SavedScores
from service.ml.features.labelled import Rows, read_labelled
from service.ml.features.labels import self_described_bad
from service.ml.features.matrices import source_matrix
from service.ml.training.baseline import Baseline, baseline_of
from service.ml.training.measuring import SAMPLE_ROWS
from service.ml.training.plan import read_weights
from service.store import blobs, models
from service.store import datasets as stored_datasets
from service.store.records import StoredModel
from service.workflows import datasets
from service.workflows.context import Context
from service.workflows.models import find, load_tables, request_of

# How many of the most important features get a partial dependence plot.
FEATURES_IN_THE_REPORT = 4
# One result is computed at a time, which leaves the other cores free for scoring.
_compute_lock = threading.RLock()


def saved_scores_of(context: Context, model: StoredModel) -> SavedScores:
    """Loads the scores and row fingerprints that were saved when the model was trained."""
    return SavedScores.from_bytes(blobs.read(context.db, model.evidence_blob_id))


class Results:
    """The results of one trained model, which is named by its id, its name or a deployment."""

    def __init__(self, context: Context, reference: str) -> None:
        self._context = context
        self.record, self._reference = find(context, reference).require_ready(), reference

    def stored(self, name: str) -> bytes:
        """The JSON of a document that training wrote: `metrics` or `importance`."""
        with self._context.db.read() as connection:
            return models.required_document(connection, self.record.id, name)

    @property
    def metrics(self) -> ModelMetrics:
        return ModelMetrics.model_validate_json(self.stored("metrics"))

    @property
    def importance(self) -> Importance:
        return Importance.model_validate_json(self.stored("importance"))

    @property
    def class_shares(self) -> dict[str, float]:
        """Each class's share of the training rows, by weight."""
        training = self.metrics.training
        assert training is not None
        totals = np.sum(training.confusion.matrix, axis=1)
        return dict(zip(training.confusion.labels, (totals / totals.sum()).tolist(), strict=True))

    def curve(self, name: str, options: CurveOptions) -> bytes:
        """The numbers of the named curve, as JSON."""
        options = self._resolved_options(name, options)

        def make() -> bytes:
            return CURVES[name].compute(self._curve_inputs, options).model_dump_json().encode()

        should_store = CURVES[name].is_costly and _is_cacheable(options)
        return (
            self._get_or_make(document_name(f"{name}.json", options), make)
            if should_store
            else make()
        )

    def plot(self, name: str, kind: str, options: CurveOptions) -> bytes:
        """The named curve as an image in the format `kind`, which is `svg` or `png`."""

        def make() -> bytes:
            from service.reports import charts, drawing  # matplotlib is slow to import.

            numbers = CURVES[name].shape.model_validate_json(self.curve(name, options))
            _check_drawable(numbers)
            return drawing.render(
                partial(charts.CHARTS[name], target=self.record.recipe.target), numbers, kind
            )

        options = self._resolved_options(name, options)
        if _is_cacheable(options):
            return self._get_or_make(document_name(f"{name}.{kind}", options), make)
        with _compute_lock:
            return make()

    def _resolved_options(self, name: str, options: CurveOptions) -> CurveOptions:
        """Checks the options, and makes `cutoffs` default to the bad class if that is known.

        A cut-off approves the applicants who are unlikely to be bad, so it applies to that class.
        """
        check_options(name, options)
        if name != "cutoffs" or options.label is not None:
            return options
        label = self._known_bad_class
        is_default = label == self.record.recipe.positive_class
        return options if is_default else options.model_copy(update={"label": label})

    @property
    def _policy(self) -> Policy | None:
        return self._context.models.served(self._reference).policy

    @property
    def _known_bad_class(self) -> str | None:
        policy = self._policy
        return policy.bad_class if policy else self_described_bad(self.record.facts.classes)

    def scorecard(self, label: str | None = None, **scale: float) -> Scorecard:
        """The table of points. What is not given is as in the deployment's policy, if there is one.

        Failing that the scale is the default one, and the bad class must be named as such.
        """
        model, policy = self._context.models.get(self.record.id).model, self._policy
        points = (policy.points if policy else Points()).model_copy(update=scale)
        name = self._known_bad_class if label is None else label
        table = points_table(model, name, points)
        if name is None:
            detail = (
                f"The labels {listed(model.classes)} do not say which loans went bad, and a guess "
                "could turn the points round. Name the bad class in `label`."
            )
            raise Invalid("bad_class_required", detail)
        return table

    def baseline(self) -> Baseline:
        """How a scorecard does on the same rows. It may raise `Invalid` or `RowsErased`."""

        def make() -> bytes:
            context, record, inputs = self._context, self.record, self._curve_inputs
            tables, request = load_tables(context, record), record.recipe.model_dump()
            found = baseline_of(inputs.model, inputs.saved_scores, request, tables, context.limits)
            return found.model_dump_json().encode()

        return Baseline.model_validate_json(self._get_or_make(models.SCORECARD_BASELINE, make))

    def report(self) -> bytes:
        """The model's report, as one HTML page."""
        # A deployment's policy can change the class of the cut-offs, and a scorecard's points.
        cutoffs = self._resolved_options("cutoffs", CurveOptions())
        name = models.REPORT if cutoffs.label is None else document_name(models.REPORT, cutoffs)
        if self.record.recipe.algorithm == SCORECARD.name and (policy := self._policy):
            name = document_name(name, policy.points)
        return self._get_or_make(name, self._make_report)

    def drawable_plots(self) -> dict[str, tuple[str, CurveOptions]]:
        """The name and options of each plot that applies to the model, by a key for a page.

        Partial dependence is for the most important features, under keys such as `effect age`.
        """
        wanted = {name: (name, CurveOptions()) for name in CURVES if name != "partial_dependence"}
        for feature in self.importance.features[:FEATURES_IN_THE_REPORT]:
            options = CurveOptions(feature=feature.name)
            wanted[f"effect {feature.name}"] = ("partial_dependence", options)
        drawable = {}
        for plot_key, (name, options) in wanted.items():
            with suppress(Invalid, datasets.RowsErased):
                _check_drawable(CURVES[name].shape.model_validate_json(self.curve(name, options)))
                drawable[plot_key] = name, options
        return drawable

    def scorecard_to_show(self) -> Scorecard | None:
        """A scorecard's table, of the positive class if the bad one is not known."""
        if self.record.recipe.algorithm != SCORECARD.name:
            return None
        return self.scorecard(self._known_bad_class or self.record.recipe.positive_class)

    def rates_under(self, policy: Policy) -> dict[Verdict, VerdictRates]:
        """What a policy's cut-offs would do to the held-out rows. It must name its bad class."""
        inputs = self._curve_inputs
        _, scored = inputs.scored(CurveOptions())
        return rates_under(policy, scored, inputs.model.label_of(policy.bad_class))

    def _make_report(self) -> bytes:
        from service.reports.page import render_page

        record, drawable = self.record, self.drawable_plots()
        ids = {"Dataset": record.dataset_id, "Second dataset": record.validation_dataset_id}
        used_datasets = {role: datasets.get(self._context, id_) for role, id_ in ids.items() if id_}
        return render_page(
            "report.html",
            model=record,
            facts=record.facts,
            request=request_of(record),
            warnings=record.facts.warnings + used_datasets["Dataset"].info.warnings,
            datasets=used_datasets,
            metrics=self.metrics,
            importance=self.importance,
            plots={
                key: self.plot(name, "svg", options) for key, (name, options) in drawable.items()
            },
            scorecard=self.scorecard_to_show(),
        )

    def _get_or_make(self, name: str, make: Callable[[], bytes]) -> bytes:
        """Returns the stored document of this name, or makes it and stores it if there is room.

        It is not stored if the dataset was erased meanwhile, since it might quote the erased rows.
        """
        db, model_id, dataset_id = self._context.db, self.record.id, self.record.dataset_id

        def load() -> bytes | None:
            with db.read() as connection:
                return models.get_document(connection, model_id, name)

        if (body := load()) is None:
            with _compute_lock:
                if (body := load()) is None:
                    erased_at = datasets.get(self._context, dataset_id).erased_at
                    body = make()
                    # Storing fails if another process was first or the disk is full. The result can
                    # still be returned.
                    with suppress(Conflict, Unavailable), db.write() as connection:
                        is_current = stored_datasets.erased_at(connection, dataset_id) == erased_at
                        if is_current and models.has_room_for(connection, model_id, name, body):
                            models.put_document(connection, model_id, name, body)
        return body

    @cached_property
    def _curve_inputs(self) -> CurveInputs:
        context, record = self._context, self.record
        return CurveInputs(
            context.models.get(record.id).model,
            self.importance,
            lambda: saved_scores_of(context, record),
            self._samples,
            max(context.threads - 1, 1),
        )

    def _samples(self, saved_scores: SavedScores) -> tuple[Rows, Rows | None]:
        """Loads a sample of the training rows, and one of the validation rows if there are any."""
        description, weight = self._curve_inputs.model.description, self.record.recipe.weight
        table, second = load_tables(self._context, self.record)
        wanted = np.r_[saved_scores.sample, saved_scores.held_out[:SAMPLE_ROWS]]
        weights = read_weights(table, weight)
        rows = Rows(
            source_matrix(table, description.inputs, wanted),
            source_matrix(table, description.inputs.of([description.target]), wanted)[:, 0].astype(
                int
            ),
            None if weights is None else weights[wanted],
        )
        is_sample = np.arange(len(wanted)) < len(saved_scores.sample)
        held_out = None if is_sample.all() else rows.take(~is_sample)
        if second is not None:
            held_out = read_labelled(second, description.inputs, description.target, weight, [])
            held_out = held_out.take(
                np.random.default_rng(0).permutation(len(held_out.labels))[:SAMPLE_ROWS]
            )
        return rows.take(is_sample), held_out


def _is_cacheable(options: CurveOptions) -> bool:
    """Whether these options have few enough possible values for their results to be stored.

    The other options take any number or any pair of features, so they are unbounded.
    """
    return options.model_dump(exclude_none=True).keys() <= {"rows", "label", "feature"}


def document_name(name: str, options: BaseModel) -> str:
    """The name under which a result with these options is stored."""
    options_json = options.model_dump_json(exclude_none=True).encode()
    return f"{name}?{hashlib.sha256(options_json).hexdigest()}"


def _check_drawable(numbers: BaseModel) -> None:
    if isinstance(numbers, Importance):
        if numbers.features[0].auc_drop is None and numbers.features[0].impurity is None:
            raise not_applicable("it has neither trees nor held-out rows to measure importance by")
