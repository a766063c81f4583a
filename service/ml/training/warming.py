"""Compiles or loads every kernel at start-up, so that no request waits for one."""

import gc

import numpy as np
import polars as pl

from service.ml.algorithms.gradient_boosting import GradientBoostingClassifier
from service.ml.algorithms.logistic import LogisticClassifier
from service.ml.algorithms.random_forest import RandomForestClassifier
from service.ml.algorithms.scorecard import ScorecardClassifier
from service.ml.evaluation.importance import measure_importance
from service.ml.features.ranges import any_outside
from service.ml.predictors.base import ShuffleRows
from service.ml.predictors.boosting.histograms import Columns, histogram_of
from service.ml.predictors.rowwise import sigmoid_map, softmax
from service.reading.formats.rectangles import split_rectangle
from service.reading.values.numbers import read_numbers
from service.reading.values.packing import as_texts


def warm_kernels() -> None:
    """Fits, scores and explains tiny models, which between them call most kernels."""
    matrix, labels = np.arange(24.0).reshape(12, 2), np.arange(12) % 2
    forest = RandomForestClassifier(3, cp=0.01, monotonic_cst={0: 1}, random_state=0)
    split_rectangle("a,b", ",", 1)
    read_numbers(as_texts(pl.Series([0])))
    any_outside(softmax(matrix), np.zeros(2), np.ones(2))
    for estimator in (forest, LogisticClassifier()):
        predictor = estimator.fit(matrix, labels).predictor_
        predictor.explainer(1).contributions(matrix)
        sigmoid_map(predictor.predict(matrix), 1.0, 1.0, 1.0, np.zeros(2))
        probe = ShuffleRows(matrix, labels, None)
        measure_importance(predictor, ["a", "b"], None, probe, estimator.precedence_, 0, 1)
    # The libraries leave so many objects that each full collection would stall a request.
    gc.freeze()


def warm_job_kernels() -> None:
    """The kernels that only training needs, beyond those of `warm_kernels`."""
    matrix, labels = np.arange(24.0).reshape(12, 2), np.arange(12) % 2
    for estimator in (GradientBoostingClassifier(1), ScorecardClassifier()):
        estimator.fit(matrix, labels)
    # Only a large fit on several threads would call this one.
    bins, one = np.zeros((1, 1), np.uint8), np.ones(1, np.int64)
    columns = Columns(bins, bins, np.array([1, 2], np.uint32), np.arange(2), one == 0, one)
    histogram_of(columns, one, np.zeros(1, np.uint32))
