"""Factors of many levels: they help where they can, and never flatter a figure."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.preprocessing import TargetEncoder

from service.estimators import RandomForestClassifier, TreeClassifier
from service.ml.features import level_rates
from tests.support.data import as_csv, as_json_rows, loans
from tests.support.server import ok
from tests.support.training import trained

TREES = {
    "random_forest": {"n_estimators": 100},
    "bagging": {"n_estimators": 30},
    "adaboost": {"n_estimators": 50, "max_depth": 2},
    "gradient_boosting": {},
    "blend": {},
    "scorecard": {},
    "tree": {},
}


def towns(n_rows, n_towns=600, effect=1.2, seed=0):
    """A number and a town bear on the outcome. `ticket` is a random id that repeats."""
    random = np.random.default_rng(seed)
    x, town = random.normal(size=n_rows), random.integers(0, n_towns, n_rows)
    risk = expit(x + effect * np.random.default_rng(99).normal(size=n_towns)[town] - 1)
    return pd.DataFrame(
        {
            "x": x,
            "town": [f"t{code}" for code in town],
            "ticket": [f"k{code}" for code in random.integers(0, n_rows // 3, n_rows)],
            "outcome": np.where(random.random(n_rows) < risk, "bad", "good"),
        }
    )


@pytest.mark.parametrize("algorithm", TREES)
def test_a_large_factor_helps_and_random_ids_add_nothing(algorithm):
    frame, request = towns(12_000), {"algorithm": algorithm, "params": TREES[algorithm]}
    result, without_ids, without_both = (
        trained(frame, ignore=ignored, **request)
        for ignored in ([], ["ticket"], ["ticket", "town"])
    )
    auc = result.metrics.validation.auc
    assert auc > without_both.metrics.validation.auc + 0.05
    assert auc == pytest.approx(without_ids.metrics.validation.auc, abs=0.006)
    ticket = result.importance.features[-1]
    assert (ticket.name, ticket.auc_drop, ticket.impurity) == ("ticket", 0, 0)
    assert result.metrics.validation.mean_probability == pytest.approx(
        result.metrics.validation.event_rate, abs=0.025
    )


@pytest.mark.parametrize("algorithm", ["random_forest", "blend"])
def test_out_of_bag_figures_are_no_better_than_those_of_new_rows(api, algorithm):
    training, new = (api.upload(as_csv(towns(n, 2500, seed=n)))["id"] for n in (10_000, 30_000))
    request = {"algorithm": algorithm, "params": TREES[algorithm], "validation": {"dataset": new}}
    model = api.train(training, **request)["id"]
    metrics = api.part(model, "metrics")
    assert -0.025 < metrics["oob"]["auc"] - metrics["validation"]["auc"] < 0.005
    assert metrics["training"]["auc"] > metrics["oob"]["auc"] + 0.08, "the stored rates do leak"
    errors = api.part(model, "curves/error")
    assert errors["oob"][-1] > errors["validation"][-1] - 0.01
    assert ok(api.offer(model, as_json_rows(towns(3, 9000, seed=5))))["warnings"] == []


def test_copies_in_one_group_do_not_make_random_ids_look_useful():
    once = towns(1500).assign(customer=np.arange(1500))
    frame = pd.concat([once] * 4)
    fooled, honest = (
        {
            f.name: f.impurity
            for f in trained(
                frame, ignore=["customer"], algorithm="tree", validation=v
            ).importance.features
        }
        for v in ({}, {"group": "customer"})
    )
    assert fooled["ticket"] > 5
    assert honest["ticket"] == 0


def test_bins_follow_scikit_learns_target_encoding_and_a_new_level_takes_the_mean():
    frame = towns(8000, 200)
    codes = frame["town"].str[1:].astype(float).to_numpy()[:, None]
    labels = (frame["outcome"] == "bad").to_numpy()
    bins = TreeClassifier(categorical_features=[0]).fit(codes, labels).predictor_.bins
    encoder = TargetEncoder(smooth=level_rates.PRIOR_ROWS).fit(codes, labels)
    in_order = bins.point_bins[np.argsort(encoder.encodings_[0])].astype(int)
    assert (np.diff(in_order) >= 0).all()
    assert len(set(in_order)) > 50
    below = (encoder.encodings_[0] < encoder.target_mean_).sum()
    assert in_order[below - 1] <= bins.unseen_bins[0] <= in_order[below]


def test_many_classes_gain_from_a_large_factor_too():
    random = np.random.default_rng(0)
    town = random.integers(0, 300, 9000)
    labels = np.where(random.random(9000) < 0.7, town % 3, random.integers(0, 3, 9000))
    matrix = np.column_stack([town, random.normal(size=9000)])
    model = RandomForestClassifier(50, categorical_features=[0], random_state=0)
    assert model.fit(matrix[:6000], labels[:6000]).score(matrix[6000:], labels[6000:]) > 0.74


def test_a_new_level_is_still_warned_of_where_training_had_no_rare_ones():
    model = trained(towns(4000, 25), ignore=["ticket"], algorithm="tree").model
    matrix = model.encoder.from_json([{"x": 0, "town": "elsewhere"}]).checked()
    assert [warning["code"] for warning in model.novelty.notices(matrix)] == ["unseen_level"]


@pytest.mark.parametrize("algorithm", ["gradient_boosting", "scorecard", "random_forest"])
@pytest.mark.parametrize("n_levels", [20, 150])
def test_one_risky_level_among_ordinary_ones_is_found(algorithm, n_levels):
    random = np.random.default_rng(0)
    brokers = np.r_[np.zeros(60, int), random.integers(1, n_levels, 6000)]
    is_bad = random.random(6060) < np.where(brokers == 0, 0.65, 0.16)
    frame = pd.DataFrame({"broker": [f"b{b}" for b in brokers], "outcome": is_bad.astype(int)})
    # The level has 1% of the rows, too few for a bin of a default scorecard.
    params = (TREES | {"scorecard": {"min_bin_share": 0.005}})[algorithm]
    request = {"params": params, "validation": {"method": "none"}}
    model = trained(frame, algorithm=algorithm, **request).model
    rows = model.encoder.from_json([{"broker": "b0"}, {"broker": "b1"}]).checked()
    risky, ordinary = model.predict_proba(rows)[:, 1]
    assert risky > 0.35 > 0.25 > ordinary


def test_a_factor_that_acts_only_with_another_feature_is_kept():
    random = np.random.default_rng(0)
    x, level = random.normal(size=6000), random.integers(0, 18, 6000)
    is_bad = random.random(6000) < expit(2 * x * np.where(level % 2, 1, -1))
    frame = pd.DataFrame({"x": x, "kind": [f"k{k}" for k in level], "outcome": is_bad.astype(int)})
    assert trained(frame, algorithm="gradient_boosting").metrics.validation.auc > 0.82


@pytest.mark.parametrize("algorithm", ["random_forest", "blend"])
def test_stand_ins_applied_in_blocks_give_the_same_model(monkeypatch, algorithm):
    frame = loans(900)
    frame["branch"] = [
        f"b{n % 40 if label == 'bad' else n % 60}" for n, label in enumerate(frame["outcome"])
    ]
    whole = trained(frame, algorithm=algorithm)
    monkeypatch.setattr(level_rates, "CELLS_AT_ONCE", 1000)
    in_blocks = trained(frame, algorithm=algorithm)
    assert len(whole.saved_scores.sample_cross_fit.features) == 1
    assert (in_blocks.metrics, in_blocks.importance) == (whole.metrics, whole.importance)
