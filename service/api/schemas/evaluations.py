"""Requests about evaluations."""

from pydantic import Field

from service.api.schemas.common import Strict


class EvaluationRequest(Strict):
    """What to measure. Each is an id or a name."""

    model: str = Field(description="The model to measure.")
    dataset: str = Field(description="A dataset with the model's features and its target.")
    against: str | None = Field(
        None, description="Another model, for DeLong's paired test. Default: none."
    )
