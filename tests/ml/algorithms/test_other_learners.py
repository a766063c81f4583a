import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from service.estimators import (
    BaggingClassifier,
    LogisticClassifier,
    TreeClassifier,
)
from service.ml.predictors.bags import NO_BAGS
from service.ml.predictors.networks import learners
from service.ml.predictors.networks.ensemble import Networks, sum_networks
from tests.support.data import messy_task


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_logistic_equals_scikit_learns_on_numbers_that_are_cut_off_and_scaled(load):
    matrix, labels = load(return_X_y=True)
    ours = LogisticClassifier().fit(matrix, labels)
    cut_off = matrix.clip(*ours.predictor_.design.limits.T)
    assert 0 < (cut_off != matrix).mean() < 0.03
    theirs = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=1000))
    expected = theirs.fit(cut_off, labels).predict_proba(cut_off)
    np.testing.assert_allclose(ours.predict_proba(matrix), expected, atol=1e-3)


def test_large_values_that_matter_are_not_cut_off():
    random = np.random.default_rng(0)
    is_large = random.random(8000) < 0.12
    balance = np.where(is_large, random.integers(2000, 50_000, 8000), random.integers(0, 200, 8000))
    labels = random.random(8000) < 1 / (1 + np.exp(3 - balance / 10_000))
    model, tried = LogisticClassifier().fit(balance[:, None], labels), np.array([2e3, 1e4, 4.5e4])
    true = 1 / (1 + np.exp(3 - tried / 10_000))
    assert model.predict_proba(tried[:, None])[:, 1] == pytest.approx(true, abs=0.05)


@pytest.mark.parametrize("wild_share", [0.002, 0.01])
def test_a_few_wild_counts_do_not_spoil_logistic_regression(wild_share):
    random = np.random.default_rng(0)
    counts = random.poisson(np.exp(random.normal(-2, 1.2, (20_000, 1))), (20_000, 3))
    usage = random.random(20_000)
    log_odds = -4 + counts.clip(0, 4).sum(axis=1) + 2 * usage
    labels = random.random(20_000) < 1 / (1 + np.exp(-log_odds))
    matrix = np.column_stack([counts, np.where(random.random(20_000) < 0.003, 5e4, usage)])
    matrix[random.random(20_000) < wild_share, :3] = 98
    model = LogisticClassifier().fit(matrix, labels)
    usual = make_pipeline(StandardScaler(), LogisticRegression()).fit(matrix, labels)
    ours, theirs = (roc_auc_score(labels, m.predict_proba(matrix)[:, 1]) for m in (model, usual))
    assert theirs + 0.05 < ours > roc_auc_score(labels, log_odds) - 0.03
    assert (model.predictor_.networks.last[0, :4, 1] > 0).all(), "no count lowers the risk"


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("base", ["mlp", "logistic", "lda"])
def test_a_members_stored_weights_give_scikit_learns_probabilities(base, n_classes):
    matrix, labels = messy_task(300, n_classes)
    inputs, weights = np.nan_to_num(matrix) / 5, np.ones(300)
    hidden, last = learners.fit_member(base, inputs, labels, weights, n_classes, seed=1)
    networks = Networks(hidden[None], last[None], np.ones(1), np.zeros(0, np.int64))
    with pytest.warns() if base == "mlp" else np.errstate():
        expected = learners._fitted(base, inputs, labels, weights, 1).predict_proba(inputs)
    np.testing.assert_allclose(sum_networks(networks, inputs, NO_BAGS, 0), expected, atol=1e-12)


def test_lda_takes_whole_weights_as_repeated_rows():
    matrix, labels = messy_task(300)
    inputs, counts = np.nan_to_num(matrix), np.tile([0, 1, 2], 100)
    _, last = learners.fit_member("lda", inputs, labels, counts * 1.0, 2, seed=0)
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=1e-3)
    theirs.fit(inputs.repeat(counts, axis=0), labels.repeat(counts))
    np.testing.assert_allclose(last[:-1, 1], theirs.coef_[0])


def test_networks_can_vote():
    matrix, labels = messy_task()
    model = BaggingClassifier(4, base="logistic", aggregation="vote", random_state=0)
    assert set(model.fit(matrix, labels).predict_proba(matrix).ravel()) == {0, 0.25, 0.5, 0.75, 1}


def test_bagging_helps_trees_more_than_logistic_regression():
    training, (matrix, labels) = messy_task(500), messy_task(4000, seed=1)

    def brier(model):
        model.set_params(categorical_features=[2], random_state=0).fit(*training)
        return brier_score_loss(labels, model.predict_proba(matrix)[:, 1])

    deep = {"max_depth": None, "min_samples_split": 2, "min_samples_leaf": 1}
    for_trees = brier(TreeClassifier(**deep)) - brier(BaggingClassifier(50, **deep))
    for_logistic = brier(LogisticClassifier()) - brier(BaggingClassifier(50, base="logistic"))
    assert for_trees > 0.04
    assert abs(for_logistic) < 0.002
