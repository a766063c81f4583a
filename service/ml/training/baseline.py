"""Compares a model with the scorecard that its own request would give, on its held-out rows."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from service.errors import Invalid
from service.ml.algorithms.scorecard import SCORECARD
from service.ml.evaluation.comparison import Comparison, paired_test
from service.ml.evaluation.metrics import Metrics
from service.ml.evaluation.saved_scores import SavedScores
from service.ml.model import Model
from service.ml.training.plan import make_plan
from service.ml.training.recipe import Recipe
from service.ml.training.train import train
from service.reading.options import Limits
from service.reading.table import Table


class Baseline(BaseModel):
    """A scorecard with default parameters, and the model's own features, split and seed."""

    metrics: Metrics = Field(description="The scorecard's, on the validation rows.")
    test: Comparison | None = Field(description="Null unless the rows are the same and equal.")


def baseline_of(
    model: Model,
    saved: SavedScores,
    request: dict[str, Any],
    tables: tuple[Table, Table | None],
    limits: Limits,
) -> Baseline:
    """Trains that scorecard. Raises `Invalid` if there can be none, or no rows to measure it on."""
    if (ours := saved.scored.get("validation")) is None:
        raise Invalid("not_applicable", "No rows were held out of training to compare them on.")
    # An earlier release may have taken features that are now left out unless they are named.
    changes: dict[str, Any] = {"include": model.description.inputs.names, "calibration": "auto"}
    changes |= {"algorithm": SCORECARD.name, "params": {}}
    plan = make_plan(tables[0], Recipe.model_validate(request | changes), limits)
    card = train(*tables, plan, 1, lambda stage, share: None)
    theirs, test = card.saved_scores.scored["validation"], None
    assert card.metrics.validation is not None
    is_paired = np.array_equal(ours.labels, theirs.labels) and card.model.classes == model.classes
    is_weighted = ours.weights is not None and plan.weights is not None
    if is_paired and not is_weighted and plan.ordering.groups is None and np.ptp(ours.labels):
        test = paired_test(ours.probabilities[:, 1], theirs.probabilities[:, 1], ours.labels == 1)
    return Baseline(metrics=card.metrics.validation, test=test)
