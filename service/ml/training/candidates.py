"""What a search is asked for, and the recipes that it will try."""

import math
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator
from sklearn.model_selection import ParameterGrid, ParameterSampler

from service.errors import Invalid
from service.ml.algorithms import ALGORITHMS
from service.ml.algorithms.blend_members import MEMBER_PARAMS
from service.ml.training.plan import Plan, with_params_settled
from service.ml.training.recipe import AlgorithmName, Recipe, TrainingSetup

MOST_CANDIDATES = 500
MOST_TO_BLEND = 3
DRAWS_PER_ALGORITHM = 12
FEWEST_OF_A_CLASS = 5
Metric = Literal["auc", "log_loss", "brier", "accuracy"]


class SearchRecipe(TrainingSetup):
    """What to search for: a model's setup, with a metric and a time in place of an algorithm."""

    metric: Metric = Field("auc", description="What candidates are ranked by.")
    time_budget: float = Field(
        60,
        ge=1,
        le=86_400,
        description="Seconds to aim for, with the winner's training. It is not a limit.",
    )
    grid: dict[AlgorithmName, dict[str, list[Any]]] | None = Field(
        None,
        description='Every combination to try, by algorithm: `{"tree": {"max_depth": [2, 4]}}`. '
        "Default: each algorithm's defaults, and then other sensible parameters.",
    )

    @model_validator(mode="after")
    def _can_be_searched(self) -> Self:
        if self.validation.method == "cv":
            raise ValueError(
                "`cv` leaves no rows untouched by the search; use `holdout` with `refit`"
            )
        if self.grid is not None:
            sizes = [math.prod(map(len, space.values())) for space in self.grid.values()]
            if not sizes or not 1 <= min(sizes) <= sum(sizes) <= MOST_CANDIDATES:
                raise ValueError(
                    f"`grid` must have from 1 to {MOST_CANDIDATES} combinations, and no empty list"
                )
        return self

    def recipe(self, algorithm: str, params: dict[str, Any]) -> Recipe:
        """One candidate: the search's own setup with this algorithm and these parameters."""
        setup = self.model_dump(include=set(TrainingSetup.model_fields))
        if algorithm == "scorecard" and self.calibration == "isotonic":
            setup["calibration"] = "sigmoid"  # Its points must add up.
        try:
            return Recipe.model_validate(setup | {"algorithm": algorithm, "params": params})
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"`{part}`: " for part in first["loc"][1:2])
            raise Invalid(
                "invalid_request", f"In the grid for {algorithm}: {where}{first['msg']}."
            ) from None

    @property
    def any_recipe(self) -> Recipe:
        """One that asks nothing of the data, from which to plan the rows and features."""
        return self.recipe("tree", {"min_samples_leaf": 1})

    def candidates(self, plan: Plan) -> list[Recipe]:
        """The baseline, and then the algorithms by turns, so that none is left out."""
        training = plan.labels[~plan.folds[0]] if plan.folds else plan.labels
        if np.bincount(training).min() < FEWEST_OF_A_CLASS:
            detail = f"A search needs {FEWEST_OF_A_CLASS} training rows of each class."
            raise Invalid("class_too_small", detail)
        if self.grid is not None:
            tries = {name: list(ParameterGrid(space)) for name, space in self.grid.items()}
        else:
            tries = {
                name: [{}, *_drawn(algorithm.search_space, self.seed)]
                for name, algorithm in ALGORITHMS.items()
            }
        turns = zip_longest(
            *([(name, params) for params in tried] for name, tried in tries.items())
        )
        is_binary = len(plan.classes) == 2  # A scorecard is for two classes only.
        recipes = [
            with_params_settled(plan, self.recipe("scorecard" if is_binary else "logistic", {}))
        ]
        for name, params in filter(None, chain.from_iterable(turns)):
            recipe = self.recipe(name, params)
            is_unfit = (recipe.monotone and not recipe.params.can_be_monotone) or (
                recipe.params.is_scorecard and not is_binary
            )
            if self.grid is None and is_unfit:
                continue
            if (recipe := with_params_settled(plan, recipe)) not in recipes:
                recipes.append(recipe)
        return recipes

    def blend_of(self, members: Sequence[Recipe]) -> Recipe:
        """The candidate that blends these."""
        recipes = [
            {
                "algorithm": m.algorithm,
                "params": m.params.model_dump(exclude_defaults=True, exclude={"class_weight"}),
            }
            for m in members
        ]
        return self.recipe(
            "blend", {"members": recipes, "class_weight": members[0].params.class_weight}
        )


def best_to_blend(ranked: Sequence[Recipe]) -> list[Recipe]:
    """From candidates, best first: the best of each algorithm, or the best two of the only one."""
    able = [
        r
        for r in ranked
        if r.algorithm in MEMBER_PARAMS and getattr(r.params, "base", "tree") == "tree"
    ]
    # A blend has one `class_weight` for all its members.
    able = [r for r in able if r.params.class_weight == able[0].params.class_weight]
    best_of: dict[str, Recipe] = {}
    for recipe in able:
        best_of.setdefault(recipe.algorithm, recipe)
    best = list(best_of.values())[:MOST_TO_BLEND] if len(best_of) > 1 else able[:2]
    return best if len(best) > 1 else []


def _drawn(space: dict[str, list[Any]], seed: int) -> list[dict[str, Any]]:
    count = min(DRAWS_PER_ALGORITHM, len(ParameterGrid(space)))
    return list(ParameterSampler(space, count, random_state=seed))
