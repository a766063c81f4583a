"""Estimates how long a job will take, well enough to tell seconds from minutes."""

from service.ml.training.plan import Plan

SECONDS_A_CELL = 2e-8  # To grow one tree, for each cell of the training data.
SECONDS_A_TREE, SECONDS_A_NETWORK = 2e-3, 0.2  # The fixed cost of one ensemble member.
# The ensemble size assumed when it is chosen automatically, including the trials that choose it.
MEMBERS_IF_CHOSEN = 1_000
SECONDS_TO_READ_A_CELL = 1e-6
# Seconds per row and per byte of the model. Explaining a row visits every node, whereas scoring it
# follows one path in each tree.
SECONDS_TO_EXPLAIN, SECONDS_TO_SCORE = 1e-9, 1e-11
# The cap on the estimate for scoring one row.
MOST_SECONDS_TO_SCORE = 5e-4


def training_seconds(plan: Plan) -> float:
    """The estimated time to train a plan, over all its folds and classes."""
    params, n_cells = plan.recipe.params, len(plan.labels) * len(plan.columns)
    # A single model counts as 50 members, since reading and measuring then take most of the time.
    members = getattr(params, "n_estimators", None) or getattr(params, "members", 50)
    members = members if isinstance(members, int) else MEMBERS_IF_CHOSEN
    is_tree = getattr(params, "base", "tree") == "tree"
    per_member = (SECONDS_A_TREE if is_tree else SECONDS_A_NETWORK) + SECONDS_A_CELL * n_cells
    return members * per_member * max(len(plan.folds), 1) * len(plan.classes) / 2


def scoring_seconds(n_rows: int, n_columns: int, model_bytes: int, with_reasons: bool) -> float:
    """The estimated time to read and score rows, and to explain them if `with_reasons`."""
    seconds_per_row = min(model_bytes * SECONDS_TO_SCORE, MOST_SECONDS_TO_SCORE)
    seconds_per_row += model_bytes * SECONDS_TO_EXPLAIN if with_reasons else 0
    return n_rows * (seconds_per_row + n_columns * SECONDS_TO_READ_A_CELL)
