"""Requests about searches."""

from service.api.schemas.models import Origin
from service.ml.training.candidates import SearchRecipe


class SearchRequest(SearchRecipe, Origin):
    """What to search for. Only `dataset` and `target` are required."""

    @property
    def search_recipe(self) -> SearchRecipe:
        """The search options alone, without the dataset and the name."""
        return SearchRecipe(**{name: getattr(self, name) for name in SearchRecipe.model_fields})
