"""What models choose for themselves."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles

from service.estimators import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from tests.support.data import loans
from tests.support.training import trained


def chosen(model):
    return {choice.parameter: choice.value for choice in model.chosen_}


@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_leaves_are_small_for_clean_labels_and_large_for_noisy_ones(kind):
    matrix, labels = make_circles(5000, noise=0.02, random_state=0)
    noisy = labels ^ (np.random.default_rng(0).random(5000) < 0.3)
    clean_leaf, noisy_leaf = (
        chosen(kind(100, random_state=0).fit(matrix, y))["min_samples_leaf"]
        for y in (labels, noisy)
    )
    assert clean_leaf <= 3
    assert noisy_leaf >= 27


def test_adaboost_grows_deeper_trees_for_many_classes():
    matrix, labels = load_digits(return_X_y=True)
    model = AdaBoostClassifier(random_state=0).fit(matrix[::2], labels[::2])
    assert chosen(model)["max_depth"] >= 4
    assert model.score(matrix[1::2], labels[1::2]) > 0.93


def test_with_groups_the_leaf_size_is_not_chosen_on_copies():
    frame = loans(1500).iloc[np.arange(6000) % 1500]
    fooled, honest = (
        trained(
            frame, ignore=["application_id"], validation=validation, params={"n_estimators": 100}
        ).chosen[0]
        for validation in ({}, {"group": "application_id"})
    )
    assert fooled.value == 1
    assert honest.value >= 9
