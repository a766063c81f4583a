"""How far an uploaded dataset is from a model's training rows."""

import numpy as np

from service.errors import Invalid, Notice
from service.ml.evaluation import guards
from service.ml.evaluation.drift import Drift, measure_drift
from service.ml.evaluation.drift_reference import MOST_ROWS, as_weighted, count_bins
from service.ml.features.labelled import read_labelled_with_indices
from service.ml.features.matrices import scoring_matrix
from service.ml.predictors.population import row_weights_in
from service.runtime.arrays import Array
from service.store.resources import MODELS
from service.workflows import datasets, jobs
from service.workflows.context import Context
from service.workflows.overlap import left_out_notice, training_overlap
from service.workflows.serving.model_cache import CachedModel


def drift_of_dataset(context: Context, model: str, dataset: str, label_name: str | None) -> Drift:
    """Compares a dataset's features and scores with the model's drift reference.

    `label_name` is the class whose scores are compared, by default the positive one.
    """
    cached, notices = context.models.get(model), list[Notice]()
    drift_reference, label = cached.drift_reference, cached.model.label_of(label_name)
    feature_rows, score_rows = _rows_to_compare(context, cached, dataset, notices)
    feature_counts = count_bins(drift_reference.bins_of(feature_rows))
    sample = score_rows[np.random.default_rng(0).permutation(len(score_rows))[:MOST_ROWS]]
    score_counts = drift_reference.count_scores(cached.model.predict_proba(sample)[:, label], label)
    inputs = cached.model.description.inputs.features
    drift = measure_drift(drift_reference, cached.id, inputs, feature_counts, score_counts, label)
    drift.warnings += notices
    return drift


def _rows_to_compare(
    context: Context, cached: CachedModel, reference: str, notices: list[Notice]
) -> tuple[Array, Array]:
    """Returns the rows on which to measure feature drift, and those for score drift.

    The model's own training data must not look like drift. Rows that it learned from get more
    extreme scores than new ones, so they are left out of the scores unless there are no others. The
    drift reference is weighted, so the training file is resampled by the same weights.
    """
    dataset, description = datasets.get(context, reference), cached.model.description
    table, record = (
        datasets.load_table(context, dataset),
        jobs.get(context, MODELS, cached.id),
    )
    matrix = scoring_matrix(table, description.inputs)
    try:
        rows, row_numbers = read_labelled_with_indices(
            table, description.inputs, description.target, record.recipe.weight, [], matrix
        )
    except Invalid:  # Without the model's labels, it is not the training data.
        return matrix, matrix
    overlap = training_overlap(context, record, dataset, rows, row_numbers)
    is_learned = np.isin(np.arange(len(matrix)), row_numbers[overlap.is_learned])
    if is_learned.all():
        notices += guards.overlap(is_learned)
    elif is_learned.any():
        notices.append(left_out_notice(is_learned, "The scores"))
    is_scored = ~is_learned | is_learned.all()
    weights = row_weights_in(description.population, rows.labels, rows.weights)
    if weights is None or not overlap.is_own_sample or not is_scored[row_numbers].any():
        return matrix, matrix if is_scored.all() else matrix[is_scored]
    random, is_labelled_row_scored = np.random.default_rng(0), is_scored[row_numbers]
    return as_weighted(rows.matrix, weights, random), as_weighted(
        rows.matrix[is_labelled_row_scored], weights[is_labelled_row_scored], random
    )
