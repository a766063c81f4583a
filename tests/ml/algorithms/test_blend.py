import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score

from service.estimators import BlendClassifier, GradientBoostingClassifier
from service.ml.algorithms.blend_weights import fit_weights
from service.ml.evaluation.drift_reference import count_bins
from service.ml.features.binning import apply_bins
from service.ml.predictors.trees.lookups import merge_stumps
from service.ml.predictors.trees.routing import sum_outputs
from tests.support.data import messy_task
from tests.support.server import ok, refused


def weights_of(*members):
    random = np.random.default_rng(0)
    truth = random.normal(size=5000) * 2
    labels = (random.random(5000) < expit(truth)).astype(int)
    scores = np.array([np.outer(member(truth, random), [0, 1]) for member in members])
    return fit_weights(scores, labels, np.ones(5000), random)


def noisy(size, scale=1):
    return lambda truth, random: scale * (truth + size * random.normal(size=len(truth)))


def test_equal_members_weigh_the_same_on_any_scale():
    fitted = weights_of(noisy(1), noisy(1, scale=0.01))
    assert fitted.shares == pytest.approx([0.5, 0.5], abs=0.06)
    assert fitted.coefficients[1] / fitted.coefficients[0] == pytest.approx(100, rel=0.25)


def test_a_far_worse_member_is_dropped_and_a_backwards_one_adds_nothing():
    assert list(weights_of(noisy(0), noisy(3)).shares) == [1, 0]
    fitted = weights_of(noisy(1), noisy(1, scale=-1))
    assert (list(fitted.shares), fitted.coefficients[1]) == ([1, 0], 0)


def test_merged_stumps_score_as_the_stumps_did():
    matrix, labels = messy_task(1000, 3)
    kinds = {"categorical_features": [2], "special_values": {1: [0, 7]}}
    model = GradientBoostingClassifier(60, max_depth=1, early_stopping=False, **kinds)
    bins, stumps, _ = vars(model.fit(matrix, labels).predictor_).values()
    merged = merge_stumps(stumps, count_bins(apply_bins(bins, matrix)))
    every = np.random.default_rng(0).integers(0, 256, (5000, 4)).astype(np.uint8)
    np.testing.assert_allclose(sum_outputs(merged, every), sum_outputs(stumps, every), atol=1e-12)
    assert len(merged.roots) <= 4


def test_it_is_the_mean_log_odds_of_five_fits_that_each_left_out_a_fifth():
    matrix, labels = messy_task(1000)
    model = BlendClassifier(categorical_features=[2], random_state=0).fit(matrix, labels)
    blend, is_out = (
        model.predictor_,
        ~np.unpackbits(model.bags_, axis=1, bitorder="little").view(bool),
    )
    assert (is_out.sum(axis=0) == 1).all()
    alone = np.array([blend.shares(sums)[:, 1] for sums in blend.member_sums(matrix)])
    assert logit(blend.predict(matrix)[:, 1]) == pytest.approx(logit(alone).mean(axis=0))
    assert blend.predict(matrix, model.bags_)[:, 1] == pytest.approx((alone * is_out).sum(axis=0))
    assert blend.first(1).predict(matrix)[:, 1] == pytest.approx(alone[0])


def test_on_coin_flips_it_claims_nothing_out_of_bag():
    matrix, labels = messy_task(3000)
    labels = np.random.default_rng(0).permutation(labels)
    model = BlendClassifier(random_state=0).fit(matrix, labels)
    assert roc_auc_score(labels, model.predictor_.predict(matrix, model.bags_)[:, 1]) < 0.54
    assert model.predict_proba(matrix)[:, 1] == pytest.approx(0.5, abs=0.15)


def test_only_clean_labels_get_adaboost_and_never_under_a_constraint():
    matrix, labels = make_moons(1500, noise=0.05, random_state=0)
    flipped = labels ^ (np.random.default_rng(0).random(1500) < 0.3)
    has_it = [
        "adaboost"
        in [m.algorithm for m in BlendClassifier(random_state=0, **more).fit(matrix, y).members_]
        for y, more in ((labels, {}), (flipped, {}), (labels, {"monotonic_cst": [1, 0]}))
    ]
    assert has_it == [True, False, False]


def test_its_members_are_shown_and_can_be_named(api):
    members = [
        {"algorithm": "bagging", "params": {"n_estimators": 20}},
        {"algorithm": "adaboost", "params": {"n_estimators": 30, "max_depth": 1}},
    ]
    model = api.train("demo", algorithm="blend", params={"members": members})
    assert model["params"]["members"] == members
    assert [member["algorithm"] for member in model["members"]] == ["bagging", "adaboost"]
    assert sum(member["weight"] for member in model["members"]) == pytest.approx(1)
    assert api.part(model["id"], "importance")["measured_on"] == "oob"
    report = api.get(f"/v1/models/{model['id']}/report").text
    assert all(f"{member['auc']:.3f}" in report for member in model["members"])
    refused(api.get(f"/v1/models/{model['id']}/curves/diversity"), 422, "not_applicable")
    assert ok(api.get("/v1/models/demo"))["members"] is None


@pytest.mark.parametrize(
    ("member", "word"),
    [
        ({"algorithm": "logistic"}, "random_forest"),
        ({"algorithm": "adaboost", "params": {"max_leaf_nodes": 3}}, "max_leaf_nodes"),
        ({"algorithm": "bagging", "params": {"base": "mlp"}}, "trees"),
        ({"algorithm": "random_forest", "params": {"class_weight": "balanced"}}, "class_weight"),
    ],
)
def test_a_member_that_cannot_be_blended_is_refused(api, member, word):
    response = api.ask("demo", algorithm="blend", params={"members": [member]})
    refused(response, 422, "invalid_request", word)
