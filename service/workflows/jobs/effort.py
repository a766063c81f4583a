"""Guesses how long work will take, well enough to tell seconds from minutes."""

from service.ml.training.plan import Plan

SECONDS_A_CELL = 2e-8  # Of growing one tree
SECONDS_A_TREE, SECONDS_A_NETWORK = 2e-3, 0.2  # On however few rows
MEMBERS_IF_CHOSEN = 1_000  # With the trials that choose them
SECONDS_TO_READ_A_CELL = 1e-6
# Of one row, for each byte of the model. Reasons visit every node, and a score a path in each tree.
SECONDS_TO_EXPLAIN, SECONDS_TO_SCORE = 1e-9, 1e-11
MOST_SECONDS_TO_SCORE = 5e-4


def training_seconds(plan: Plan) -> float:
    params, n_cells = plan.recipe.params, len(plan.labels) * len(plan.columns)
    members = getattr(params, "n_estimators", 50)  # For one, reading and measuring take the time.
    members = members if isinstance(members, int) else MEMBERS_IF_CHOSEN
    is_tree = getattr(params, "base", "tree") == "tree"
    each = (SECONDS_A_TREE if is_tree else SECONDS_A_NETWORK) + SECONDS_A_CELL * n_cells
    return members * each * max(len(plan.folds), 1) * len(plan.classes) / 2


def scoring_seconds(n_rows: int, n_columns: int, model_bytes: int, with_reasons: bool) -> float:
    each = min(model_bytes * SECONDS_TO_SCORE, MOST_SECONDS_TO_SCORE)
    each += model_bytes * SECONDS_TO_EXPLAIN if with_reasons else 0
    return n_rows * (each + n_columns * SECONDS_TO_READ_A_CELL)
