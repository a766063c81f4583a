"""Requests about models."""

from pydantic import BaseModel, Field

from service.api.dependencies import NAME_RULE, SEARCH_RULE, Name
from service.api.schemas.common import JobQuery, Strict
from service.ml.training.recipe import AlgorithmName, Recipe
from service.store.leaderboards import ModelFilter


class Origin(BaseModel):
    """The dataset to train on and the new model's name, for both training and searches."""

    dataset: str = Field(description="The id or name of the dataset to train on.")
    name: Name | None = Field(None, description=NAME_RULE)


class ModelRequest(Recipe, Origin):
    """What to train. Only `dataset` and `target` are required."""

    @property
    def recipe(self) -> Recipe:
        """The training options alone, without the dataset and the name."""
        return Recipe(**{name: getattr(self, name) for name in Recipe.model_fields})


class ModelQuery(JobQuery):
    """The query parameters of the list of models."""

    dataset: str | None = Field(None, description="Only those trained on it. Default: all.")
    algorithm: AlgorithmName | None = Field(None, description="Only this kind. Default: all.")
    name: str | None = Field(None, description="Only the one with this name. Default: all.")


class LeaderboardQuery(JobQuery):
    """The query parameters that choose leaderboards, and the models to show of each."""

    limit: int = Field(10, ge=1, le=20, description="The most leaderboards to return.")
    dataset: str | None = Field(None, description="Only those of this dataset. Default: all.")
    target: str | None = Field(None, description="Only those of this target. Default: all.")
    algorithm: AlgorithmName | None = Field(None, description="Only this kind. Default: all.")
    search: str | None = Field(None, description=SEARCH_RULE)
    top: int = Field(5, ge=1, le=100, description="The most models to show of each.")
    skip: int = Field(0, ge=0, le=10**9, description="How many better models to pass over.")

    @property
    def chosen(self) -> ModelFilter:
        """The filter in the form that the store takes."""
        return ModelFilter(self.dataset, self.target, self.algorithm, self.status, self.search)


class ImportQuery(Strict):
    """The query parameters of an import."""

    name: Name | None = Field(None, description=NAME_RULE)
