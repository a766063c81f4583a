import numpy as np
import pandas as pd
import pytest

from service.estimators import RandomForestClassifier
from tests.support.data import messy_task

MATRIX, LABELS = messy_task(300)
FRAME = pd.DataFrame(MATRIX, columns=["a", "b", "factor", "d"])


def arrays(**arguments):
    forest = RandomForestClassifier(5, **{"min_samples_leaf": 2, "random_state": 0, **arguments})
    return forest.fit(FRAME, LABELS).predictor_.arrays


@pytest.mark.parametrize(
    ("argument", "plain", "forms"),
    [
        (
            "monotonic_cst",
            {0: 1, 3: -1},
            [[1, 0, 0, -1], np.array([1.0, 0, 0, -1]), {"a": 1, "d": -1}],
        ),
        (
            "categorical_features",
            [2],
            [["factor"], [False, False, True, False], np.arange(4) == 2, np.array([-2])],
        ),
        ("special_values", {1: [0, 7]}, [{"b": (7, 0)}]),
        ("max_features", 4, [None, 1.0, np.int64(4)]),
        ("min_samples_leaf", 15, [0.05]),
        ("min_samples_split", 60, [0.2]),
    ],
)
def test_each_of_scikit_learns_forms_gives_the_same_model(argument, plain, forms):
    expected = arrays(**{argument: plain})
    assert expected["nodes"].tobytes() != arrays()["nodes"].tobytes()
    for form in forms:
        np.testing.assert_equal(arrays(**{argument: form}), expected)


def test_no_limit_on_the_sample_is_all_the_rows():
    np.testing.assert_equal(arrays(max_samples=None), arrays(max_samples=1.0))


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("monotonic_cst", [1, 0]),
        ("monotonic_cst", [2, 0, 0, 0]),
        ("monotonic_cst", {"e": 1}),
        ("monotonic_cst", {4: 1}),
        ("categorical_features", [True, False]),
        ("categorical_features", "from_dtype"),
        ("categorical_features", [0.5]),
        ("special_values", [[-7]]),
        ("class_weight", "balanced_subsample"),
    ],
)
def test_a_wrong_form_is_refused_by_name(argument, value):
    with pytest.raises(ValueError, match=argument):
        arrays(**{argument: value})
