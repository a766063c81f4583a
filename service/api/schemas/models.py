"""Requests about models."""

from pydantic import BaseModel, Field

from service.api.dependencies import NAME_RULE, Name
from service.api.schemas.common import JobQuery, Strict
from service.ml.training.recipe import AlgorithmName, Recipe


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


class ImportQuery(Strict):
    """The query parameters of an import."""

    name: Name | None = Field(None, description=NAME_RULE)
