"""The base of request models: no unknown field, no coercion, and no NaN."""

from pydantic import BaseModel, ConfigDict


class StrictModel(BaseModel):
    """Refuses what it does not know, so that a mistyped option is never silently ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
