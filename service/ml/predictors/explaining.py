"""Splits a model's raw output for one class among the features, exactly."""

from typing import Literal, Protocol

from service.runtime.arrays import Array

Scale = Literal["share", "log_odds", "class_score"]


class Explainer(Protocol):
    """For every row, `base` and the features' contributions add up to the raw output."""

    scale: Scale
    base: float  # The mean output over the training rows.

    def contributions(self, matrix: Array, n_jobs: int = 1) -> Array:
        """(rows, features): each feature's Shapley value."""

    def outputs(self, matrix: Array, n_jobs: int = 1) -> Array:
        """(rows,): the raw outputs alone, which cost far less than their contributions."""


def class_score(scores: Array, label: int) -> Array:
    """From scores by class, on the last axis: the log-odds of two classes, or else the score."""
    score: Array = scores[..., label]
    return score - scores[..., 1 - label] if scores.shape[-1] == 2 else score
