"""How far an uploaded dataset is from a model's training rows."""

import numpy as np

from service.errors import Invalid, Notice
from service.ml.evaluation import guards
from service.ml.evaluation.drift import Drift, measure_drift
from service.ml.evaluation.drift_reference import MOST_ROWS, as_weighted, count_bins
from service.ml.features.labelled import read_numbered
from service.ml.features.matrices import scoring_matrix
from service.ml.predictors.population import row_weights_in
from service.runtime.arrays import Array
from service.store.resources import MODELS
from service.workflows import datasets, jobs
from service.workflows.context import Context
from service.workflows.overlap import left_out_notice, training_overlap
from service.workflows.serving.model_cache import CachedModel


def drift_of_dataset(context: Context, model: str, dataset: str, label_name: str | None) -> Drift:
    cached, notices = context.models.get(model), list[Notice]()
    drift_reference, label = cached.drift_reference, cached.model.label_of(label_name)
    for_features, to_score = _rows_to_compare(context, cached, dataset, notices)
    of_features = count_bins(drift_reference.bins_of(for_features))
    sample = to_score[np.random.default_rng(0).permutation(len(to_score))[:MOST_ROWS]]
    of_scores = drift_reference.count_scores(cached.model.predict_proba(sample)[:, label], label)
    names = cached.model.description.inputs.names
    drift = measure_drift(drift_reference, cached.id, names, of_features, of_scores, label)
    drift.warnings += notices
    return drift


def _rows_to_compare(
    context: Context, cached: CachedModel, reference: str, notices: list[Notice]
) -> tuple[Array, Array]:
    """The rows for the features' drift, and those for the scores'.

    Training data must not look like drift. Its learned rows get more extreme scores than new ones,
    and the baseline has weighed its rows.
    """
    dataset, description = datasets.get(context, reference), cached.model.description
    table, trained = (
        datasets.load_table(context, dataset),
        jobs.get(context, MODELS, cached.id),
    )
    matrix = scoring_matrix(table, description.inputs)
    try:
        rows, numbers = read_numbered(
            table, description.inputs, description.target, trained.recipe.weight, [], matrix
        )
    except Invalid:  # Without the model's labels, it is not the training data.
        return matrix, matrix
    overlap = training_overlap(context, trained, dataset, rows, numbers)
    is_learned = np.isin(np.arange(len(matrix)), numbers[overlap.is_learned])
    if is_learned.all():
        notices += guards.overlap(is_learned)
    elif is_learned.any():
        notices.append(left_out_notice(is_learned, "The scores"))
    is_scored = ~is_learned | is_learned.all()
    weights = row_weights_in(description.population, rows.labels, rows.weights)
    if weights is None or not overlap.is_own_sample or not is_scored[numbers].any():
        return matrix, matrix if is_scored.all() else matrix[is_scored]
    random, scored = np.random.default_rng(0), is_scored[numbers]
    return as_weighted(rows.matrix, weights, random), as_weighted(
        rows.matrix[scored], weights[scored], random
    )
