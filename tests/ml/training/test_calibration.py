import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.ml.algorithms import ALGORITHMS
from service.ml.evaluation.metrics import Scored
from service.ml.training.calibration import calibrate
from tests.support.data import as_csv, loans, messy_task, public_file, read
from tests.support.generated import card_holders
from tests.support.training import trained


def rates(result):
    """The mean predicted and observed rate of each class, on the validation rows."""
    scored = result.saved_scores.scored["validation"]
    observed = np.bincount(scored.labels, scored.weights)
    return np.average(
        scored.probabilities, axis=0, weights=scored.weights
    ), observed / observed.sum()


@pytest.fixture(scope="module", params=["generated", "taiwan"])
def cards(request):
    """A table of 30,000 card holders, and its target."""
    if request.param == "taiwan":
        return read(public_file("UCI_Credit_Card.csv")), "default_payment_next_month"
    # With this seed, AdaBoost's mean rate is up to 0.02 off unless its refits' shares are shifted.
    return read(as_csv(card_holders(seed=3))), "outcome"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_with_a_weak_signal_the_mean_rate_is_right_and_the_auc_unharmed(cards, algorithm):
    result = trained(*cards, algorithm=algorithm)
    predicted, observed = rates(result)
    raw = trained(*cards, algorithm=algorithm, calibration="none")
    print(
        algorithm,
        predicted[1],
        observed[1],
        result.metrics.validation.auc,
        raw.metrics.validation.auc,
    )
    assert predicted[1] == pytest.approx(observed[1], abs=0.015)
    assert result.metrics.validation.auc >= raw.metrics.validation.auc - 1e-9


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_adaboosts_mean_rate_does_not_wander_with_the_seed(cards, seed):
    result = trained(*cards, algorithm="adaboost", seed=seed)
    predicted, observed = rates(result)
    assert predicted[1] == pytest.approx(observed[1], abs=0.008)


@pytest.mark.parametrize("method", ["auto", "isotonic"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_class_weights_do_not_distort_the_probabilities(algorithm, method):
    params = {"class_weight": {"bad": 8}}
    method = "sigmoid" if (algorithm, method) == ("scorecard", "isotonic") else method
    predicted, observed = rates(
        trained(loans(4000), algorithm=algorithm, params=params, calibration=method)
    )
    assert predicted == pytest.approx(observed, abs=0.025)


def test_row_weights_do_shape_the_probabilities():
    frame = loans(4000).assign(w=lambda f: np.where(f["outcome"] == "bad", 8, 1))
    predicted, observed = rates(trained(frame, algorithm="adaboost", weight="w"))
    assert observed[0] > 0.7
    assert predicted == pytest.approx(observed, abs=0.03)


@pytest.mark.parametrize("method", ["auto", "isotonic"])
def test_many_classes_are_calibrated_too(method):
    matrix, labels = messy_task(4000, 4)
    frame = pd.DataFrame(matrix).add_prefix("x").assign(outcome=labels)
    losses = [
        trained(frame, algorithm="adaboost", calibration=way).metrics.validation.log_loss
        for way in (method, "none")
    ]
    assert losses[0] < losses[1] - 0.1


def test_auto_leaves_right_probabilities_alone():
    random = np.random.default_rng(0)
    true = random.random(5000)
    scored = Scored(np.column_stack([1 - true, true]), (random.random(5000) < true).astype(int))
    assert calibrate(scored, "auto", random) is None
    fitted = calibrate(scored, "sigmoid", random).apply(scored.probabilities)
    np.testing.assert_allclose(fitted, scored.probabilities, atol=0.03)


@given(st.integers(0, 2**32 - 1), st.sampled_from([-1, 0, 1, 50]))
def test_the_smooth_map_always_rises_and_is_never_certain(seed, signal):
    random = np.random.default_rng(seed)
    shares = random.random(100)
    labels = (signal * (shares - 0.5) + random.normal(0, 0.3, 100) > 0).astype(int)
    sigmoid = calibrate(Scored(np.column_stack([1 - shares, shares]), labels), "sigmoid", random)
    grid = np.linspace(0.01, 0.99, 50)
    logs = np.log(sigmoid.apply(np.column_stack([1 - grid, grid])))
    assert (np.diff(logs[:, 1] - logs[:, 0]) > 0).all()
