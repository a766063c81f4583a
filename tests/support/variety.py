"""Every algorithm, kept small, and again for each option that changes how it works."""

from dataclasses import dataclass, field

from service.ml.algorithms import ALGORITHMS

SMALL_MEMBERS = [
    {"algorithm": "random_forest", "params": {"n_estimators": 10}},
    {"algorithm": "gradient_boosting", "params": {"n_estimators": 8, "learning_rate": 0.3}},
    {
        "algorithm": "gradient_boosting",
        "params": {"n_estimators": 10, "learning_rate": 0.5, "max_depth": 1},
    },
]


@dataclass(frozen=True)
class Variety:
    name: str
    options: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join(map(str, [self.name, *self.options.values()]))

    @property
    def algorithm(self):
        return ALGORITHMS[self.name]

    @property
    def params(self):
        has_members = "n_estimators" in self.algorithm.estimator.Params.model_fields
        return (
            ({"n_estimators": 25} if has_members else {})
            | ({"learning_rate": 0.2} if self.name == "gradient_boosting" else {})
            | ({"members": SMALL_MEMBERS} if self.name == "blend" else {})
            | self.options
        )

    @property
    def request(self):
        return {"algorithm": self.name, "params": self.params}

    @property
    def draws(self):
        return self.name in ("bagging", "random_forest", "blend") or self.options.get("resample")

    def n_classes(self, wanted):
        return 2 if self.name == "scorecard" else wanted

    def make(self, **more):
        return self.algorithm.estimator(**{"random_state": 0, **self.params, **more})


VARIETY = [
    *(Variety(name) for name in ALGORITHMS),
    Variety("bagging", {"aggregation": "weighted_vote"}),
    Variety("bagging", {"base": "mlp", "n_estimators": 3}),
    Variety("bagging", {"base": "logistic", "n_estimators": 5}),
    Variety("bagging", {"base": "lda"}),
    Variety("gradient_boosting", {"random_thresholds": True}),
    Variety("adaboost", {"resample": True, "max_depth": 3}),
]
