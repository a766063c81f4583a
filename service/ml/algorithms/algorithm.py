"""The entry that describes an algorithm to the rest of the service."""

from dataclasses import dataclass, field
from typing import Any

from service.ml.algorithms.estimator import Classifier
from service.ml.algorithms.out_of_sample import FitAndScore


@dataclass(frozen=True)
class Algorithm:
    """Request schemas, Swagger examples, searches and training all work from these entries."""

    name: str
    summary: str
    estimator: type[Classifier]  # It holds the algorithm's `Params`, and its `learn`.
    fit_and_score: FitAndScore  # Its way to out-of-sample scores.
    example_params: dict[str, Any]
    search_space: dict[str, list[Any]] = field(default_factory=dict)
