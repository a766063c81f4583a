"""Fits one model, calibration and all, on the rows that it is given and no others."""

from dataclasses import dataclass

import numpy as np

from service.errors import Notice, notice
from service.ml.algorithms import ALGORITHMS
from service.ml.algorithms.base import FitResult, FoldModel
from service.ml.algorithms.learner import Learner
from service.ml.algorithms.out_of_sample import sample_to_compare
from service.ml.evaluation.drift import psi
from service.ml.evaluation.drift_reference import NUMBER_BINS, Histograms, count_bins
from service.ml.evaluation.metrics import Scored
from service.ml.features.binning import apply_bins
from service.ml.features.labelled import Rows
from service.ml.features.schema import Schema
from service.ml.model import Description, Model
from service.ml.predictors.calibration import Calibration
from service.ml.predictors.population import row_weights_in
from service.ml.predictors.rowwise import tie_precedence
from service.ml.training.calibration import calibrate
from service.ml.training.plan import Plan
from service.ml.training.recipe import Recipe
from service.ml.training.splits import Ordering, inner_splits
from service.runtime.arrays import Array
from service.runtime.progress import Progress

FEWEST_ROWS_TO_CALIBRATE = 20
ALIKE_PSI = 0.05


@dataclass(frozen=True)
class CalibratedFit:
    """A model that is ready to serve, with what fitting learned about it."""

    model: Model
    fit: FitResult
    oob_shares: Array | None  # Raw. None if members draw no samples, or if those leak.
    out_of_sample: Scored | None  # Calibrated probabilities for some of the training rows.
    scores_new_rows_alike: bool | None  # See `scores_alike`. None if no fold model could tell.
    notices: list[Notice]


def fit_model(
    plan: Plan, schema: Schema, rows: Rows, ordering: Ordering, n_jobs: int, progress: Progress
) -> CalibratedFit:
    """Asks the algorithm for a fit with out-of-sample scores, and calibrates it on those."""
    recipe, notices = plan.recipe, list[Notice]()
    splits = inner_splits(rows.labels, ordering, recipe.seed)
    if recipe.calibration == "none":
        splits = splits._replace(folds=[])  # Scores are then not worth a further fit.
    fit, shares, fold_models, oob_shares = ALGORITHMS[recipe.algorithm].fit_and_score(
        learner_for(plan, schema, n_jobs), rows, splits, progress
    )
    if fit.stop_reason:
        notices.append(notice("stopped_early", f"Training stopped: {fit.stop_reason}."))
    scored = None if shares is None else Scored(shares, rows.labels, rows.weights).answered()
    description = Description(
        inputs=schema,
        target=plan.target,
        positive=plan.positive,
        calibration=_calibration(recipe, scored, notices),
        population=plan.population,
    )
    model = Model(description, fit.predictor, tie_precedence(rows.labels, len(plan.classes)))
    is_alike = scores_alike(fold_models[0], rows.matrix) if fold_models else None
    served = None if scored is None else as_served(model, scored)
    return CalibratedFit(model, fit, oob_shares, served, is_alike, notices)


def learner_for(plan: Plan, schema: Schema, n_jobs: int) -> Learner:
    """The recipe's algorithm, with its features and classes given by position instead of name."""
    recipe, class_weight = plan.recipe, plan.recipe.params.class_weight
    by_class = class_weight if isinstance(class_weight, dict) else {}
    # A learner's directions are of the second class, and a recipe's of the positive one.
    rising = 1 if plan.positive == 1 else -1
    signs = {"increasing": rising, "decreasing": -rising, "free": 0}
    return Learner(
        ALGORITHMS[recipe.algorithm].estimator.learn,
        recipe.params,
        schema.is_factor,
        {at: f.special_values for at, f in enumerate(schema.features) if f.special_values},
        np.array([signs[recipe.monotone.get(name, "free")] for name in schema.names]),
        np.array([by_class.get(label, 1) for label in plan.classes], np.float64),
        class_weight == "balanced",
        recipe.seed,
        n_jobs,
    )


def _calibration(
    recipe: Recipe, scored: Scored | None, notices: list[Notice]
) -> Calibration | None:
    if recipe.calibration == "none" or scored is None:
        return None
    if len(scored.labels) < FEWEST_ROWS_TO_CALIBRATE or not np.ptp(scored.labels):
        message = "There are too few rows to calibrate, so the probabilities are raw shares."
        notices.append(notice("not_calibrated", message))
        return None
    random = np.random.default_rng(recipe.seed)
    return calibrate(scored, recipe.calibration, random, recipe.params.is_scorecard)


def as_served(model: Model, raw: Scored) -> Scored:
    """Raw shares of the model's own sample, as the probabilities and weights of its population."""
    weights = row_weights_in(model.description.population, raw.labels, raw.weights)
    return Scored(model.calibrated(raw.probabilities), raw.labels, weights)


def scores_alike(fold_model: FoldModel, matrix: Array) -> bool:
    """Whether a model's scores of its training rows are distributed like those of new rows.

    If so, the training rows' scores can stand as the reference for drift.
    """
    predictor, held = fold_model
    seen, unseen = (predictor.predict(sample_to_compare(matrix, r))[:, :1] for r in (~held, held))
    expected = Histograms.of(seen, np.zeros(1, bool))
    actual = count_bins(apply_bins(expected.bins, unseen))
    by_chance = 2 * NUMBER_BINS * (1 / len(seen) + 1 / len(unseen))
    return psi(expected.counts[0], actual[0]) < ALIKE_PSI + by_chance
