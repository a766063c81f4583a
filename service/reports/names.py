"""The names by which charts, reports and the console all call the same things."""

ROW_NAMES = {"validation": "validation", "oob": "out-of-bag", "training": "training"}
IMPORTANCE_NAMES = {
    "auc_drop": "AUC lost",
    "error_increase": "Error added",
    "tree_error_increase": "Error added per tree",
    "impurity": "Share of gain, %",
}


def class_name(target: str, label: str) -> str:
    """A class with its column, such as `BAD = 1`, since a label alone may mean nothing."""
    return f"{target} = {label}"


def in_words(name: str) -> str:
    """One of our own names, such as `random_forest`, as a heading."""
    return "AdaBoost" if name == "adaboost" else name.replace("_", " ").capitalize()
