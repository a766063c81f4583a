"""What every algorithm on our own grower does with a task: bin it, and judge a tree on it."""

import numpy as np

from service.ml.algorithms.base import Task
from service.ml.algorithms.params import TreeParams
from service.ml.arrays import Array
from service.ml.classes import likeliest
from service.ml.trees.binning import Bins, apply_bins, learn_bins
from service.ml.trees.forest import Tree, join_trees
from service.ml.trees.growing import TrainingSet, training_set
from service.ml.trees.routing import sum_outputs
from service.ml.trees.splitting import MAX_ROWS, Rules


def bin_task(task: Task) -> tuple[Bins, TrainingSet]:
    bins = learn_bins(task.matrix, task.is_factor)
    return bins, training_set(bins, apply_bins(bins, task.matrix), task.labels, task.precedence)


def growth_rules(params: TreeParams, max_features: int, vote: bool) -> Rules:
    depth = params.max_depth or MAX_ROWS
    return Rules(
        depth, params.min_samples_split, params.min_samples_leaf, max_features, params.cp, vote
    )


def misclassified(tree: Tree, data: TrainingSet) -> Array:
    """Which training rows one tree gets wrong."""
    outputs = sum_outputs(join_trees([tree], np.ones(1)), data.binned)
    wrong: Array = likeliest(outputs, data.precedence) != data.labels
    return wrong
