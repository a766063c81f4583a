"""Guesses how long work will take, well enough to tell seconds from minutes."""

from service.ml.plan import Plan

SECONDS_A_CELL = 2e-8  # Of growing one tree
SECONDS_A_TREE, SECONDS_A_NETWORK = 2e-3, 0.2  # On however few rows
MEMBERS_IF_CHOSEN = 1_000  # With the trials that choose them
BYTES_A_CELL = 8
SECONDS_A_BYTE, TIMES_MORE_WITH_REASONS, TIMES_MORE_IF_PACKED = 2e-7, 100, 10


def training_seconds(plan: Plan) -> float:
    params, n_cells = plan.recipe.params, len(plan.labels) * len(plan.columns)
    members = getattr(params, "n_estimators", 50)  # For one, reading and measuring take the time.
    members = members if isinstance(members, int) else MEMBERS_IF_CHOSEN
    is_tree = getattr(params, "base", "tree") == "tree"
    each = (SECONDS_A_TREE if is_tree else SECONDS_A_NETWORK) + SECONDS_A_CELL * n_cells
    return members * each * max(len(plan.folds), 1) * len(plan.classes) / 2


def scoring_seconds(n_bytes: int, is_packed: bool = False, with_reasons: bool = False) -> float:
    seconds = n_bytes * SECONDS_A_BYTE * (TIMES_MORE_IF_PACKED if is_packed else 1)
    return seconds * (TIMES_MORE_WITH_REASONS if with_reasons else 1)
