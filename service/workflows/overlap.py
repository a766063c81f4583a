"""Finds the rows of a dataset that a model was trained on, for evaluations and drift to exclude."""

from typing import Any, NamedTuple

import numpy as np

from service.errors import Notice, notice
from service.ml.evaluation import guards
from service.ml.features.labelled import Rows
from service.runtime.arrays import Array
from service.store.records import StoredDataset, StoredModel
from service.workflows import datasets
from service.workflows.context import Context
from service.workflows.results import saved_scores_of

# A dataset with this share of the training rows is taken to contain the whole training set.
NEARLY_ALL = 0.95


class TrainingOverlap(NamedTuple):
    """How a dataset's labelled rows relate to a model's training rows."""

    is_learned: Array  # bool (rows,): known to be one of the model's training rows
    is_repeat: Array  # bool (rows,): equal to one of them, if only by chance
    is_own_sample: bool  # The dataset is the training file, though perhaps saved again.
    notices: list[Notice]


def training_overlap(
    context: Context, model: StoredModel, dataset: StoredDataset, rows: Rows, numbers: Array
) -> TrainingOverlap:
    """Compares a dataset with a model's training rows, by the file's checksum or by row hashes.

    `rows` are the dataset's labelled rows as the model reads them, and `numbers` are their
    positions in the dataset.
    """
    saved_scores, training_dataset = (
        saved_scores_of(context, model),
        datasets.get(context, model.dataset_id),
    )
    if model.facts.origin:
        message = "The model was imported without its training rows, so Woodlot cannot leave them "
        message += "out. If this dataset holds any, the figures flatter the model."
        unknown, is_own = np.zeros(len(numbers), bool), dataset.sha256 == training_dataset.sha256
        if is_own:
            message = (
                "This is the file that the imported model learned from, so the figures flatter it."
            )
        return TrainingOverlap(unknown, unknown, is_own, [notice(guards.OVERLAP, message)])
    hashes = guards.fingerprints(rows.matrix, rows.labels)
    is_repeat = np.isin(hashes, saved_scores.fingerprints)
    if _origin(dataset) == _origin(training_dataset):
        return TrainingOverlap(~np.isin(numbers, saved_scores.held_out), is_repeat, True, [])
    is_learned = guards.copies(hashes, saved_scores.fingerprints)
    n_found, n_trained = int(is_learned.sum()), len(saved_scores.fingerprints)
    if n_found >= NEARLY_ALL * n_trained:
        return TrainingOverlap(
            is_learned, is_repeat, dataset.info.rows == training_dataset.info.rows, []
        )
    message = (
        f"The dataset holds {n_found:,} of the model's {n_trained:,} training rows exactly. If it "
        "holds others with altered values, such as rounded ones, the figures flatter the model."
    )
    is_in_doubt = n_found > 0 and not is_learned.all()
    return TrainingOverlap(
        is_learned, is_repeat, False, [notice(guards.OVERLAP, message)] * is_in_doubt
    )


def _origin(dataset: StoredDataset) -> tuple[Any, ...]:
    """A value that is equal for two uploads of the same file, if both were read the same way."""
    return dataset.sha256, dataset.info.rows, dataset.info.read_as


def left_out_notice(is_learned: Array, figures: str) -> Notice:
    """The warning that training rows were excluded. `figures` is the subject of its sentence."""
    message = (
        f"{figures} are of {(~is_learned).sum():,} held-out rows alone. The other "
        f"{is_learned.sum():,} are training rows, which a model scores too well."
    )
    return notice("training_rows_left_out", message)
