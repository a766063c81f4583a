"""Requests about a model's results."""

from pydantic import ConfigDict, Field

from service.api.schemas.common import Strict


class ScorecardQuery(Strict):
    """The scale of a table of points. Each default gives way to that of a deployment's policy."""

    model_config = ConfigDict(allow_inf_nan=False)

    score: float | None = Field(
        None, ge=-1e6, le=1e6, description="The points given at `odds`. Default: 600."
    )
    odds: float | None = Field(
        None, ge=1e-6, le=1e6, description="Good to bad, at `score`. Default: 50."
    )
    pdo: float | None = Field(
        None, gt=0, le=1e6, description="The points that double the odds. Default: 20."
    )
    label: str | None = Field(
        None,
        description="The bad class. Default: the policy's, or one that says it is bad.",
    )
