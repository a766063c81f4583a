"""Agreement with adabag, rpart and randomForest, on generated loans and the German credit data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from service.estimators import (
    AdaBoostClassifier,
    BaggingClassifier,
    RandomForestClassifier,
    TreeClassifier,
)
from service.ml.evaluation.importance import measure_importance
from service.ml.predictors.base import ShuffleRows
from tests.support.data import (
    GERMAN_FACTORS,
    REFERENCE,
    coded,
    german,
    german_training_mask,
    reference,
)

R = reference("german_reference.json")
R_ON_LOANS = reference("generated_loans.json")
WORKED = {"max_depth": 10, "min_samples_split": 5, "min_samples_leaf": 2, "aggregation": "vote"}


def german_matrix(*dropped):
    frame = german()
    features = frame.drop(columns=["y", *dropped])
    return *coded(features, GERMAN_FACTORS), (frame["y"] == "good").to_numpy(int), list(features)


def loans_matrix():
    frame = pd.read_csv(REFERENCE / "generated_loans.csv")
    features = frame.drop(columns=["outcome", "training"])
    return *coded(features), (frame["outcome"] == "good").to_numpy(int), list(features)


def loans_training_mask():
    return pd.read_csv(REFERENCE / "generated_loans.csv")["training"].to_numpy(bool)


@pytest.mark.parametrize("coefficient", ["breiman", "freund"])
@pytest.mark.parametrize("data", ["generated", "german"])
def test_adaboost_equals_adabag(data, coefficient):
    if data == "german":
        matrix, factors, labels, names = german_matrix("credit")
        training, oracle = german_training_mask(), reference("adaboost_oracle.json")[coefficient]
    else:
        matrix, factors, labels, names = loans_matrix()
        training, oracle = loans_training_mask(), R_ON_LOANS["adabag"][coefficient]

    def fit(rounds):
        model = AdaBoostClassifier(
            rounds, max_depth=1, coefficient=coefficient, categorical_features=factors
        )
        return model.fit(matrix[training], labels[training])

    model, held_out, truth = fit(20), matrix[~training], labels[~training]
    forest, probabilities = model.predictor_.forest, model.predict_proba(held_out)
    assert [names[at] for at in forest.nodes["feature"][forest.roots]] == oracle["variables"]
    assert forest.weights == pytest.approx(oracle["tree_weights"], abs=1e-12)
    assert probabilities[:, 0] == pytest.approx(oracle["held_out_prob_bad"], abs=1e-9)
    margins = 2 * probabilities[np.arange(len(truth)), truth] - 1
    assert margins == pytest.approx(oracle["held_out_margins"], abs=1e-9)
    errors = [1 - fit(rounds).score(held_out, truth) for rounds in range(1, 21)]
    assert errors == pytest.approx(oracle["held_out_error_by_trees"], abs=1e-9)
    importance = dict(zip(names, 100 * model.feature_importances_, strict=True))
    assert importance == pytest.approx(oracle["importance"], abs=1e-6)


@pytest.mark.parametrize("cp", R_ON_LOANS["rpart"])
def test_a_pruned_tree_equals_rparts(cp):
    matrix, factors, labels, names = loans_matrix()
    training, oracle = loans_training_mask(), R_ON_LOANS["rpart"][cp]
    model = TreeClassifier(max_depth=30, cp=float(cp), categorical_features=factors)
    model.fit(matrix[training], labels[training])
    used = {name for name, gain in zip(names, model.feature_importances_, strict=True) if gain}
    assert used == set(oracle["variables"])
    prob_bad = model.predict_proba(matrix)[:, 0]
    assert prob_bad[training] == pytest.approx(oracle["training_prob_bad"], abs=1e-9)
    assert prob_bad[~training] == pytest.approx(oracle["held_out_prob_bad"], abs=1e-9)


@pytest.mark.parametrize(
    ("in_r", "model"),
    [
        ("adabag_bagging", BaggingClassifier(50, **WORKED)),
        (
            "adabag_boosting_boos_true",
            AdaBoostClassifier(100, max_depth=1, coefficient="breiman", resample=True),
        ),
        ("adabag_boosting_boos_false", AdaBoostClassifier(100, max_depth=1, coefficient="breiman")),
        (
            "randomForest",
            RandomForestClassifier(max_features="sqrt", min_samples_leaf=1, aggregation="vote"),
        ),
        ("ranger", RandomForestClassifier(max_features="sqrt")),
    ],
)
def test_mean_held_out_auc_is_within_a_hundredth_of_rs(in_r, model):
    matrix, factors, labels, _ = german_matrix()
    areas = []
    for seed, split in enumerate(pd.read_csv(REFERENCE / "german_splits.csv").to_numpy(bool).T):
        model.set_params(categorical_features=factors, random_state=seed)
        scores = model.fit(matrix[split], labels[split]).predict_proba(matrix[~split])[:, 1]
        areas.append(roc_auc_score(labels[~split], scores))
    print(f"{in_r}: ours {np.mean(areas):.4f}, R's {R['auc'][in_r]['held_out_mean']:.4f}")
    assert np.mean(areas) >= R["auc"][in_r]["held_out_mean"] - 0.01


@pytest.mark.parametrize(
    ("load", "in_r", "strongest"),
    [
        (loans_matrix, R_ON_LOANS, ["checking", "late_payments", "income", "years_employed"]),
        (german_matrix, R, ["check", "duration", "credit", "history"]),
    ],
    ids=["generated", "german"],
)
def test_oob_error_and_importance_are_within_randomforests_spread(load, in_r, strongest):
    matrix, factors, labels, names = load()
    errors, increases, theirs = [], [], in_r["randomForest_all_rows"]
    for seed in range(10):
        model = RandomForestClassifier(
            max_features="sqrt",
            min_samples_leaf=1,
            aggregation="vote",
            categorical_features=factors,
            random_state=seed,
        ).fit(matrix, labels)
        errors.append(
            ((model.predictor_.predict(matrix, model.bags_)[:, 1] >= 0.5) != labels).mean()
        )
        probe, gains = ShuffleRows(matrix, labels, None, model.bags_), model.feature_importances_
        found = measure_importance(
            model.predictor_, names, gains, probe, model.precedence_, seed, 2
        )
        increases.append({feature.name: feature.tree_error_increase for feature in found.features})
    assert np.mean(errors) == pytest.approx(theirs["oob_error_mean"], abs=theirs["oob_error_sd"])
    mean, sd = (pd.Series(theirs["permutation_importance_unscaled"][k]) for k in ("mean", "sd"))
    spreads = (pd.DataFrame(increases).mean() - mean).abs() / sd
    # R's sd comes from few seeds, so among many features one or two are much too small.
    assert spreads[strongest].max() < 1
    assert spreads.max() < 3
