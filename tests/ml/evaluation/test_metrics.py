import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from service.ml.evaluation import ranking
from service.ml.evaluation.metrics import Scored, measure
from tests.support.data import REFERENCE, reference


@given(st.integers(0, 2**32 - 1), st.integers(2, 5), st.booleans(), st.integers(0, 1))
def test_every_metric_equals_scikit_learns(seed, n_classes, is_weighted, positive):
    random = np.random.default_rng(seed)
    labels = random.permutation(80) % n_classes
    probabilities = random.multinomial(8, np.ones(n_classes) / n_classes, 80) / 8  # Many ties.
    weights = random.uniform(0.1, 5, 80) if is_weighted else None
    positive = positive if n_classes == 2 else None
    classes, weighed = list("abcde"[:n_classes]), {"sample_weight": weights}

    found = measure(Scored(probabilities, labels, weights), classes, positive, np.arange(n_classes))

    predicted = probabilities.argmax(axis=1)
    assert found.accuracy == pytest.approx(metrics.accuracy_score(labels, predicted, **weighed))
    assert found.log_loss == pytest.approx(metrics.log_loss(labels, probabilities, **weighed))
    assert found.brier == pytest.approx(metrics.brier_score_loss(labels, probabilities, **weighed))
    confusion = metrics.confusion_matrix(labels, predicted, **weighed)
    np.testing.assert_allclose(found.confusion.matrix, confusion)
    assert (found.auc_ci is None) == (is_weighted or n_classes > 2)
    if positive is None:
        auc = metrics.roc_auc_score(labels, probabilities, multi_class="ovr", **weighed)
        assert (found.auc, found.ks, found.gini) == (pytest.approx(auc), None, None)
    else:
        false, true, _ = metrics.roc_curve(
            labels == positive, probabilities[:, positive], **weighed
        )
        auc = metrics.auc(false, true)
        expected = auc, 2 * auc - 1, abs(true - false).max()
        assert (found.auc, found.gini, found.ks) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["score_a", "score_b"])
def test_delongs_interval_equals_procs(name):
    scores, expected = pd.read_csv(REFERENCE / "delong_scores.csv"), reference("delong.json")[name]
    is_event = (scores["label"] == 1).to_numpy()
    ranked = ranking.rank(scores[name].to_numpy(), is_event)
    assert ranking.auc(ranked) == pytest.approx(expected["auc"], abs=1e-12)
    assert ranking.delong_interval(ranked, is_event) == pytest.approx(expected["ci95"], abs=1e-12)


def test_a_backwards_model_has_an_auc_below_a_half():
    scored = Scored(np.array([[0.1, 0.9], [0.8, 0.2]]), np.array([0, 1]))
    assert measure(scored, ["a", "b"], 1, np.arange(2)).auc == 0


def test_rows_of_one_class_have_no_auc():
    found = measure(Scored(np.array([[0.3, 0.7]]), np.array([1])), ["a", "b"], 1, np.arange(2))
    assert (found.auc, found.auc_ci, found.ks, found.accuracy) == (None, None, None, 1)
