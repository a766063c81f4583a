"""Fits one model, calibration and all, on the rows that it is given and no others."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from service.errors import Notice, notice
from service.ml import splits
from service.ml.algorithms import ALGORITHMS
from service.ml.algorithms.base import Classifier, Trial
from service.ml.arrays import Array
from service.ml.calibration import calibrate
from service.ml.data.labelled import Rows
from service.ml.data.schema import Schema
from service.ml.evaluation.baseline import sample_to_compare, scores_alike
from service.ml.evaluation.metrics import Scored
from service.ml.model import Description, Model
from service.ml.plan import Plan
from service.ml.predictor import Predictor
from service.ml.progress import Progress, unobserved
from service.ml.rowwise import as_shares
from service.ml.threads import in_threads

INNER_FOLDS = {2_000: 5, splits.MOST_ROWS_FOR_FOLDS: 3}  # Up to so many rows.
FEWEST_MEMBERS_FOR_OOB = 20  # With fewer, out-of-bag shares are too unlike the whole ensemble's.
FEWEST_ROWS_TO_CALIBRATE = 20


@dataclass(frozen=True)
class Fitted:
    model: Model
    estimator: Classifier
    oob_shares: Array | None  # Raw. None if members draw no samples, or if those leak.
    out_of_sample: Scored | None  # Calibrated probabilities for some of the training rows.
    is_steady: bool | None  # Whether a model like it scores new rows much as it does its own.
    notices: list[Notice]


def new_estimator(plan: Plan, schema: Schema, n_jobs: int) -> Classifier:
    recipe, position = plan.recipe, {name: at for at, name in enumerate(schema.names)}
    params = recipe.params.model_dump()
    if isinstance(by_name := params["class_weight"], dict):
        params["class_weight"] = {at: by_name.get(name, 1) for at, name in enumerate(plan.classes)}
    if recipe.monotone:
        sign = {"increasing": 1, "decreasing": -1}
        flip = 1 if plan.positive == 1 else -1
        params["monotonic_cst"] = {
            position[n]: flip * sign[way] for n, way in recipe.monotone.items()
        }
    return ALGORITHMS[recipe.algorithm].estimator(
        **params,
        categorical_features=schema.factors,
        special_values={position[name]: codes for name, codes in recipe.special_values.items()},
        n_jobs=n_jobs,
        random_state=recipe.seed,
    )


def fit_estimator(
    estimator: Classifier,
    rows: Rows,
    holdout: Array | None = None,
    progress: Progress = unobserved,
    wants_trial: bool = False,
) -> Classifier:
    # Penalties are set for rows that weigh about 1, whatever unit the weights are in.
    weights = None if rows.weights is None else rows.weights / rows.weights.mean()
    return estimator.fit(rows.matrix, rows.labels, weights, holdout, progress, wants_trial)


def inner_splits(
    rows: Rows, ordering: splits.Ordering, seed: int
) -> tuple[Array | None, list[Array]]:
    """One holdout, and the folds for out-of-sample scores: both of validation's kind."""
    placed = ordering.positions(rows.labels, np.random.default_rng([seed, 1]))
    holdout = placed >= 1 - splits.INNER_HOLDOUT
    n_folds = next((n for most, n in INNER_FOLDS.items() if len(placed) <= most), None)
    folds = splits.folds(placed, n_folds) if n_folds and ordering.times is None else [holdout]
    usable = [held for held in folds if splits.leaves_every_class(held, rows.labels)]
    return holdout if splits.leaves_every_class(holdout, rows.labels) else None, usable


def fit_model(
    plan: Plan,
    schema: Schema,
    rows: Rows,
    ordering: splits.Ordering,
    n_jobs: int,
    progress: Progress,
) -> Fitted:
    recipe, notices = plan.recipe, []
    holdout, folds = inner_splits(rows, ordering, recipe.seed)
    has_oob = recipe.params.n_bags > 0 and ordering.is_random
    is_oob_enough = has_oob and recipe.params.n_bags >= FEWEST_MEMBERS_FOR_OOB
    folds = [] if recipe.calibration == "none" or is_oob_enough else folds
    takes_trial = recipe.params.trial_can_calibrate(len(rows.labels))
    n_fits = 1 if takes_trial else 1 + len(folds)
    estimator = fit_estimator(
        new_estimator(plan, schema, n_jobs),
        rows,
        None if ordering.is_random else holdout,
        lambda share: progress(share / n_fits),
        wants_trial=takes_trial and bool(folds),
    )
    if estimator.stop_reason_:
        notices.append(notice("stopped_early", f"Training stopped: {estimator.stop_reason_}."))
    oob = estimator.predictor_.predict(rows.matrix, estimator.bags_, n_jobs) if has_oob else None
    if takes_trial and estimator.trial_:
        trials = [estimator.trial_]
    else:
        trials = _fit_folds(estimator, rows, folds, lambda done: progress(min(done / n_fits, 1)))
    shares, is_steady = oob, None
    if trials:
        shares = np.full((len(rows.labels), len(plan.classes)), np.nan)
        for predictor, held in trials:
            shares[held] = predictor.predict(rows.matrix[held], n_jobs=n_jobs)
            if estimator.shares_wander:
                offset = _offset(estimator.predictor_, predictor, rows.matrix, held)
                shares[held] = as_shares((shares[held] + offset).clip(0))
        is_steady = scores_alike(trials[0].predictor, rows.matrix, trials[0].held)
    scored = None if shares is None else Scored(shares, rows.labels, rows.weights).answered()
    calibration = None
    if recipe.calibration != "none" and scored is not None:
        if len(scored.labels) >= FEWEST_ROWS_TO_CALIBRATE and np.ptp(scored.labels) > 0:
            calibration = calibrate(scored, recipe.calibration, np.random.default_rng(recipe.seed))
        else:
            message = "There are too few rows to calibrate, so the probabilities are raw shares."
            notices.append(notice("not_calibrated", message))
    description = Description(
        inputs=schema.with_pooling(estimator.predictor_.bins.is_pooled),
        target=plan.target,
        positive=plan.positive,
        calibration=calibration,
        population=plan.population,
    )
    model = Model(description, estimator.predictor_, estimator.precedence_)
    if scored is not None:
        scored = model.as_served(scored)
    return Fitted(model, estimator, oob, scored, is_steady, notices)


def _offset(final: Predictor, trial: Predictor, matrix: Array, held: Array) -> Array:
    """How far the final model's shares lie from a trial's, on rows that both have learned from."""
    sample = sample_to_compare(matrix, ~held)
    offset: Array = (final.predict(sample) - trial.predict(sample)).mean(axis=0)
    return offset


def _fit_folds(fitted: Classifier, rows: Rows, folds: list[Array], done: Progress) -> list[Trial]:
    """Each takes the parameters that the fitted model chose. `done` is told the count of fits."""
    params: dict[str, Any] = fitted.get_params() | {c.parameter: c.value for c in fitted.chosen_}
    if "early_stopping" in params:
        params["early_stopping"] = False
    n_done = count(2)

    def fit(held: Array) -> Trial:
        estimator = fit_estimator(type(fitted)(**params), rows.take(~held))
        done(next(n_done))
        return Trial(estimator.predictor_, held)

    return in_threads(fit, folds, fitted.n_jobs if fitted.fits_side_by_side else 1)
