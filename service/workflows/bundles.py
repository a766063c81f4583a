"""Exports a model as a bundle, and imports one. See `ml.exports.bundle` for the file itself."""

import hashlib
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import IO, Any

import numpy as np
import orjson
from pydantic import BaseModel, Field

from service.credit.points_table import points_table
from service.credit.policy import Points
from service.errors import Invalid
from service.ml.algorithms import ALGORITHMS
from service.ml.algorithms.scorecard import SCORECARD
from service.ml.evaluation.curves import CURVES
from service.ml.evaluation.curves.inputs import CurveOptions
from service.ml.evaluation.importance import Importance
from service.ml.evaluation.metrics import ModelMetrics
from service.ml.exports.bundle import Bundle, refusing_damage
from service.ml.exports.checking import require
from service.ml.model import Model
from service.ml.predictors.scorecard import ScorecardTrees
from service.ml.training.baseline import Baseline
from service.reading.table import TableSummary
from service.store import blobs, models, names
from service.store import datasets as stored_datasets
from service.store.facts import FeatureView, ModelFacts, Origin
from service.store.leaderboards import ranking_columns
from service.store.recipes import StoredRecipe
from service.store.records import StoredModel
from service.store.resources import MODELS
from service.workflows import datasets, jobs
from service.workflows.context import Context
from service.workflows.idempotency import IdempotencyKey, Remember, create_once
from service.workflows.results import Results, document_name, saved_scores_of

# These curves are computed from training rows, so a bundle carries their numbers.
OF_ROWS = ("error", "diversity", "partial_dependence")
MOST_EFFECTS = 30  # How many of the most important features bring their partial dependence.


class CarriedCurve(BaseModel):
    """The numbers of a curve that cannot be computed without the rows."""

    name: str
    feature: str | None = None
    numbers: dict[str, Any]


class Manifest(BaseModel):
    """All of a bundle that is not arrays. A field added later needs a default."""

    model: str
    name: str | None
    trained_at: datetime
    recipe: StoredRecipe
    facts: ModelFacts
    metrics: ModelMetrics
    importance: Importance
    curves: list[CarriedCurve] = Field(max_length=1000)
    baseline: Baseline | None
    dataset_id: str
    dataset_name: str | None
    dataset_sha256: str = Field(pattern="^[0-9a-f]{64}$")
    dataset_size: int = Field(ge=0, lt=2**63)
    dataset: TableSummary


def export(context: Context, reference: str) -> tuple[str, bytes]:
    """Returns the model's id and its bundle."""
    results = Results(context, reference)
    record, importance = results.record, results.importance
    wanted: list[tuple[str, str | None]] = [(name, None) for name in OF_ROWS]
    wanted += [("partial_dependence", f.name) for f in importance.features[:MOST_EFFECTS]]
    curves, baseline = [], None
    for name, feature in wanted:
        with suppress(Invalid, datasets.RowsErased):
            numbers = orjson.loads(results.curve(name, CurveOptions(feature=feature)))
            curves.append(CarriedCurve(name=name, feature=feature, numbers=numbers))
    if record.recipe.algorithm != SCORECARD.name:
        with suppress(Invalid, datasets.RowsErased):
            baseline = results.baseline()
    dataset, cached = datasets.get(context, record.dataset_id), context.models.get(record.id)
    summary = TableSummary(
        **{name: getattr(dataset.info, name) for name in TableSummary.model_fields}
    )
    manifest = Manifest(
        model=record.id,
        name=record.name,
        trained_at=record.finished_at or record.created_at,
        recipe=record.recipe,
        facts=record.facts,
        metrics=results.metrics,
        importance=importance,
        curves=curves,
        baseline=baseline,
        dataset_id=dataset.id,
        dataset_name=dataset.name,
        dataset_sha256=dataset.sha256,
        dataset_size=dataset.size,
        dataset=stored_datasets.without_values(summary),
    )
    saved_scores, text = saved_scores_of(context, record), manifest.model_dump_json().encode()
    with context.db.block_writes():
        return record.id, Bundle(
            cached.model, cached.drift_reference, saved_scores, text
        ).to_bytes()


def read(content: bytes) -> tuple[Bundle, Manifest, dict[str, bytes]]:
    """Checks all of a bundle. Returns it with its manifest, and the model's documents by name."""
    bundle = Bundle.from_bytes(content)
    with refusing_damage():
        manifest = Manifest.model_validate(orjson.loads(bundle.manifest))
        _check_agreement(manifest, bundle.model)
        _try_out(bundle.model)
        shown = dict(map(_as_document, manifest.curves))
        shown |= {"metrics": manifest.metrics, "importance": manifest.importance}
        if manifest.baseline:
            shown[models.SCORECARD_BASELINE] = manifest.baseline
        bodies = {name: body.model_dump_json().encode() for name, body in shown.items()}
    return bundle, manifest, bodies | {models.DRIFT_REFERENCE: bundle.drift_reference.to_bytes()}


def _check_agreement(manifest: Manifest, model: Model) -> None:
    """Promotions and reports go by the manifest, so it must say what the model really is."""
    description, recipe, facts = model.description, manifest.recipe, manifest.facts
    positive = None if description.positive is None else model.classes[description.positive]
    is_scorecard = isinstance(model.predictor, ScorecardTrees)
    require(recipe.algorithm in ALGORITHMS, "the algorithm")
    require(is_scorecard == (recipe.algorithm == SCORECARD.name), "the algorithm")
    require(
        (recipe.target, recipe.positive_class) == (description.target.name, positive), "the target"
    )
    require(facts.classes == model.classes, "the classes")
    require(
        facts.features == list(map(FeatureView.of, description.inputs.features)), "the features"
    )
    require(facts.rows and facts.versions is not None and manifest.metrics.training, "the metrics")
    require(
        not facts.metrics or getattr(manifest.metrics, facts.metrics.measured_on), "the metrics"
    )
    for metrics in filter(None, vars(manifest.metrics).values()):
        counts = np.array(metrics.confusion.matrix, np.float64)
        require(metrics.confusion.labels == model.classes, "the metrics")
        require(
            counts.shape == (len(model.classes),) * 2 and counts.min() >= 0 < counts.sum(),
            "the metrics",
        )
    ranked = sorted(feature.name for feature in manifest.importance.features)
    require(ranked == sorted(description.inputs.names), "the importance")


def _try_out(model: Model) -> None:
    """Scores a typical and an empty row, now that the arrays are known to be safe."""
    inputs = model.description.inputs
    typical = inputs.json_schema()["examples"][0]
    matrix = model.encoder.from_json([typical, dict.fromkeys(typical)]).matrix
    model.novelty.notices(matrix)
    require(abs(model.predict_proba(matrix).sum(axis=1) - 1) < 1e-6, "the probabilities")
    if isinstance(model.predictor, ScorecardTrees):
        points_table(model, None, Points())


def _as_document(curve: CarriedCurve) -> tuple[str, BaseModel]:
    require(curve.name in OF_ROWS, "a curve's name")
    numbers = CURVES[curve.name].shape.model_validate(curve.numbers)
    series = [*vars(numbers).values(), *getattr(numbers, "probabilities", {}).values()]
    lengths = {len(values) for values in series if isinstance(values, list)}
    require(len(lengths) <= 1 and 0 not in lengths, "a curve's length")
    return document_name(f"{curve.name}.json", CurveOptions(feature=curve.feature)), numbers


def add(
    context: Context, file: IO[bytes], name: str | None, key: IdempotencyKey | None
) -> StoredModel:
    """Imports a bundle as a ready model."""

    def create(remember: Remember) -> StoredModel:
        file.seek(0)
        bundle, manifest, documents = read(content := file.read())
        origin = manifest.facts.origin or Origin(
            model=manifest.model,
            name=manifest.name,
            dataset=manifest.dataset_id,
            dataset_name=manifest.dataset_name,
            trained_at=manifest.trained_at,
            sha256="",
        )
        origin.sha256, artifact = hashlib.sha256(content).hexdigest(), bundle.model.to_bytes()
        facts = manifest.facts.model_copy(update={"origin": origin, "size_bytes": len(artifact)})
        with (
            blobs.staged(context.db, [artifact]) as blob_id,
            blobs.staged(context.db, [bundle.saved_scores.to_bytes()]) as saved_scores_id,
            context.db.write() as connection,
            models.adding(name),
        ):
            info = stored_datasets.without_values(manifest.dataset)
            dataset_id = stored_datasets.add_without_rows(
                connection, manifest.dataset_sha256, manifest.dataset_size, info
            )
            model_id = MODELS.add_ready(
                connection,
                name=name,
                algorithm=manifest.recipe.algorithm,
                dataset_id=dataset_id,
                recipe=manifest.recipe,
                facts=facts,
                blob_id=blob_id,
                evidence_blob_id=saved_scores_id,
                **ranking_columns(manifest.recipe.target, facts),
            )
            if name:
                names.take(connection, name, model_id)
            for staged_id in (blob_id, saved_scores_id):
                blobs.publish(connection, staged_id)
            for document, body in documents.items():
                models.put_document(connection, model_id, document, body)
            remember(connection, model_id)
            return MODELS.get(connection, model_id)

    return create_once(context, key, create, partial(jobs.get, context, MODELS))
