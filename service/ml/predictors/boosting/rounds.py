"""Runs rounds of boosting, and turns the trees of the first so many into a `Forest`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from service.ml.predictors.boosting.gradients import Targets, normalise
from service.ml.predictors.boosting.growing import (
    FROM_CALLER,
    LEAF,
    grow,
    new_workspace,
    wanted_rows,
)
from service.ml.predictors.boosting.histograms import Columns, histogram_of
from service.ml.predictors.boosting.splitting import BoostingParams
from service.ml.predictors.trees.forest import (
    EMPTY_SET,
    N_THRESHOLD_SETS,
    NODE,
    SET_WORDS,
    THRESHOLD_SETS,
    Forest,
)
from service.ml.predictors.trees.sampling import new_stream
from service.runtime.arrays import Array
from service.runtime.threads import in_threads, thread_count

CELLS_WORTH_THREADS = 200_000  # Of rows x columns x classes: a round must repay starting them.
CELLS_FOR_A_THREAD = 300_000  # Of a node's rows x columns, for each thread that adds them up.
COST_OF_A_PART = 10  # In the same unit: for each cell of a further histogram, to clear and add it.
RAREST = 1e-9  # The share given to a class that has no weight, whose log must be finite.


class Booster:
    """Learns from the rows that are not `held`, and keeps track of its log loss on those that are.

    A round has a tree for each class or, with two classes, one for the second.
    """

    def __init__(
        self,
        columns: Columns,
        labels: Array,
        weights: Array,
        held: Array,
        n_classes: int,
        params: BoostingParams,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        training = np.where(held, 0.0, weights)
        self._targets = Targets(
            labels.astype(np.int32),
            training,
            training.max(),
            np.flatnonzero(~held).astype(np.uint32),
            np.flatnonzero(held).astype(np.uint32),
            weights[held] / weights[held].sum(),
        )
        shares = (np.bincount(labels, training, n_classes) / training.sum()).clip(RAREST)
        self.intercept: Array = np.log(shares)
        self._columns, self._params = columns, params
        self._powers, self._inverses = (
            np.repeat(shares[:, None], len(labels), 1),
            np.empty(len(labels)),
        )
        self._labels = list(range(n_classes == 2, n_classes))
        # A stream for each class, so that the trees do not depend on which thread grows them.
        seeds = np.random.default_rng(seed).integers(2**63, size=n_classes).tolist()
        self._streams = list(map(new_stream, seeds))
        is_large = columns.bins.size * n_classes > CELLS_WORTH_THREADS
        n_threads = min(thread_count(n_jobs), len(self._labels)) if is_large else 1
        # Threads go to the classes, and those left over to the rows of each large node.
        self._n_adders = thread_count(n_jobs) // n_threads
        # Kept for the whole fit: a thread takes nearly as long to start as a node takes to add up.
        self._helpers = ThreadPoolExecutor(thread_count(n_jobs))
        n_cells = CELLS_FOR_A_THREAD + COST_OF_A_PART * int(columns.starts[-1])
        self._rows_for_a_thread = n_cells // len(columns.bins) + 1
        most_rows = 2 * self._rows_for_a_thread if self._n_adders > 1 else len(labels)
        self._workspaces = [new_workspace(columns, params, most_rows) for _ in range(n_threads)]
        self._trees: dict[int, list[tuple[Array, Array]]] = {label: [] for label in self._labels}
        self.losses = [normalise(self._targets, self._powers, self._inverses)]
        """The held rows' log loss before any round, and after each."""

    def add_rounds(self, count: int) -> None:
        """Grows so many more trees for each class."""
        n_threads = len(self._workspaces)
        for _ in range(count):
            in_threads(self._grow_share, range(n_threads), n_threads)
            self.losses.append(normalise(self._targets, self._powers, self._inverses))

    def _grow_share(self, thread: int) -> None:
        work, fit = self._workspaces[thread], (self._columns, self._targets, self._params)
        for label in self._labels[thread :: len(self._workspaces)]:
            powers, stream = self._powers[label], self._streams[label]
            while not (n_nodes := grow(*fit, work, label, powers, self._inverses, stream)):
                rows = wanted_rows(work)
                n_jobs = min(self._n_adders, len(rows) // self._rows_for_a_thread)
                of_part = partial(histogram_of, self._columns, work.tallies)
                own, *others = np.array_split(rows, n_jobs)
                coming = self._helpers.map(of_part, others)
                work.histograms[FROM_CALLER] = sum(coming, of_part(own))
            sets = work.bin_sets[THRESHOLD_SETS.size :][: n_nodes * SET_WORDS]
            # As bytes, since numpy copies a structured array field by field.
            self._trees[label].append((work.nodes[:n_nodes].view(np.uint8).copy(), sets.copy()))

    def forest(self, n_rounds: int) -> tuple[Forest, Array]:
        """The trees of the first rounds, and each column's gain in them."""
        trees = [self._trees[label][at] for at in range(n_rounds) for label in self._labels]
        grown, sets = map(np.concatenate, zip(*trees, strict=True))
        grown, n_classes = grown.view(self._workspaces[0].nodes.dtype), len(self.intercept)
        sizes = [len(of_tree) // SET_WORDS for _, of_tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        root_of, is_leaf = np.repeat(roots, sizes), grown["left"] == LEAF
        on_factors = ~is_leaf & (grown["bin_set"] >= N_THRESHOLD_SETS)

        nodes = np.zeros(len(grown), NODE)
        nodes["left"] = np.where(is_leaf, np.arange(len(grown)), root_of + grown["left"])
        nodes["feature"] = np.where(is_leaf, 0, grown["feature"])
        nodes["bin_set"] = np.where(is_leaf, EMPTY_SET, grown["bin_set"])
        nodes["bin_set"][on_factors] = N_THRESHOLD_SETS + np.arange(on_factors.sum())
        nodes["output"][is_leaf] = n_classes + np.arange(is_leaf.sum())
        outputs = np.eye(n_classes + is_leaf.sum(), n_classes)
        label_of = np.repeat(self._labels * n_rounds, sizes)
        outputs[nodes["output"][is_leaf], label_of[is_leaf]] = grown["value"][is_leaf]
        forest = Forest(
            nodes,
            ((grown["end"] - grown["start"]) / len(self._targets.rows)).astype(np.float32),
            np.concatenate([THRESHOLD_SETS, sets.reshape(-1, SET_WORDS)[on_factors]]).ravel(),
            outputs,
            roots.astype(np.uint32),
            np.ones(len(roots)),
        )
        gains = np.where(is_leaf, 0, grown["gain"])
        return forest, np.bincount(nodes["feature"], gains, len(self._columns.bins))
