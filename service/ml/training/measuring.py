"""What training measures once a model is fitted: its scores, warnings and importance."""

from typing import NamedTuple

import numpy as np

from service.errors import Notice, notice
from service.ml.evaluation import guards
from service.ml.evaluation.drift import FEWEST_ROWS
from service.ml.evaluation.importance import Importance, measure_importance
from service.ml.evaluation.metrics import Scored
from service.ml.evaluation.saved_scores import RowSet, SavedScores, margins
from service.ml.features.labelled import Rows
from service.ml.features.level_rates import NO_CROSS_FIT
from service.ml.features.schema import Schema
from service.ml.model import Model
from service.ml.predictors.bags import NO_BAGS, bags_of
from service.ml.predictors.base import ShuffleRows
from service.ml.training.fitting import CalibratedFit, as_served
from service.ml.training.plan import Plan
from service.runtime.arrays import Array
from service.runtime.progress import Progress

SAMPLE_ROWS = 10_000  # Of those that curves score again.
MEMBERS_FOR_STEADY_OOB = 300  # With fewer, out-of-bag scores spread wider than the model's.


class Holdout(NamedTuple):
    """A model, with rows that it has not seen."""

    fitted: CalibratedFit
    rows: Rows
    is_repeat: Array  # Which of them also stand among its training rows.
    scores_new_rows_alike: bool | None = None
    is_same_dataset: bool = True  # False for a second dataset, which has its own mix of classes.


def gather_scores(
    plan: Plan,
    served: CalibratedFit,
    training: Rows,
    holdouts: list[Holdout],
    hashes: Array,
    random: np.random.Generator,
    n_jobs: int,
    progress: Progress,
) -> SavedScores:
    """Scores the validation, out-of-bag and training rows. `hashes` are of the training rows."""
    n_done, n_rows = 0, len(training.labels) + sum(len(h.rows.labels) for h in holdouts)

    def predict(model: Model, part: Array) -> Array:
        nonlocal n_done
        progress(n_done / n_rows)
        n_done += len(part)
        return model.predictor.predict(part, n_jobs=n_jobs)

    def scores(
        model: Model, rows: Rows, shares: Array | None = None, is_same_dataset: bool = True
    ) -> tuple[Scored, Array]:
        if shares is None:
            shares = NO_CROSS_FIT.in_blocks(rows.matrix, lambda part, _: predict(model, part))
        raw = Scored(shares, rows.labels, rows.weights).answered()
        scored = as_served(model, raw)
        if not is_same_dataset:
            # A second dataset is measured as it is, so that it tests `population_rate` too.
            scored = scored._replace(weights=raw.weights)
        return scored, margins(raw.probabilities, raw.labels)

    by_rows: dict[RowSet, tuple[Scored, Array]] = {}
    if holdouts:
        of_folds, fold_margins = zip(
            *(scores(h.fitted.model, h.rows, is_same_dataset=h.is_same_dataset) for h in holdouts),
            strict=True,
        )
        by_rows["validation"] = Scored.joined(of_folds), np.concatenate(fold_margins)
    if served.oob_shares is not None and not np.isnan(served.oob_shares).all():
        by_rows["oob"] = scores(served.model, training, served.oob_shares)
    by_rows["training"] = scores(served.model, training)
    sample = random.permutation(len(training.labels))[:SAMPLE_ROWS]
    return SavedScores(
        {name: scored for name, (scored, _) in by_rows.items()},
        {name: margin for name, (_, margin) in by_rows.items()},
        hashes,
        plan.used[plan.training][sample],
        bags_of(served.fit.bags, sample) if "oob" in by_rows else NO_BAGS,
        random.permutation(plan.used[~plan.training]),
        served.fit.cross_fit.take(sample),
    )


def reference_scores(
    served: CalibratedFit, holdouts: list[Holdout], saved_scores: SavedScores
) -> Scored | None:
    """The scores to measure drift against: those most like what the model will give new rows."""
    validation, inner = saved_scores.scored.get("validation"), served.out_of_sample
    is_alike = served.scores_new_rows_alike
    if is_alike is None and holdouts:
        is_alike = holdouts[0].scores_new_rows_alike
    if "oob" in saved_scores.scored and served.model.predictor.n_members >= MEMBERS_FOR_STEADY_OOB:
        best = [saved_scores.scored["oob"], validation]
    elif holdouts and holdouts[0].fitted is served and not guards.overlap(holdouts[0].is_repeat):
        best = [validation, inner]
    elif is_alike:
        # A small model gives only a few different scores, and a refit would give other ones.
        best = [saved_scores.scored["training"]]
    else:
        best = [validation, inner] if holdouts and holdouts[0].fitted is not served else [inner]
    return next(
        (scored for scored in best if scored and len(scored.labels) >= FEWEST_ROWS // 2), None
    )


def data_warnings(
    plan: Plan,
    schema: Schema,
    training: Rows,
    holdouts: list[Holdout],
    hashes: Array,
    random: np.random.Generator,
) -> list[Notice]:
    """What is wrong with the data or its split: leaks, copies and too few events."""
    notices = guards.leaks(schema, training.matrix, training.labels, random)
    if holdouts:
        notices += guards.overlap(np.concatenate([holdout.is_repeat for holdout in holdouts]))
    notices += guards.few_events(training.labels, plan.classes)
    if plan.ordering.groups is None:
        notices += guards.duplication(hashes)
    if plan.training.all() and plan.recipe.validation.method != "dataset":
        message = "The served model learned from every row."
        if holdouts:
            message += " The validation figures are those of models trained alike on fewer."
        notices.append(notice("trained_on_all_rows", message))
    return notices


def feature_importance(
    served: CalibratedFit, training: Rows, holdouts: list[Holdout], seed: int, n_jobs: int
) -> Importance:
    """On out-of-bag rows, or else on the rows held out from the first fold's model."""
    model, rows_to_shuffle, cross_fit = served.model, None, NO_CROSS_FIT
    if served.oob_shares is not None:
        rows_to_shuffle, cross_fit = ShuffleRows(*training, served.fit.bags), served.fit.cross_fit
    elif holdouts:
        model, rows_to_shuffle = holdouts[0].fitted.model, ShuffleRows(*holdouts[0].rows)
    gains = served.fit.gain_shares
    names = model.description.inputs.names
    return measure_importance(
        model.predictor, names, gains, rows_to_shuffle, model.precedence, seed, n_jobs, cross_fit
    )
