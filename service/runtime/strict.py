"""The base of request models: no unknown field, no coercion, and no NaN."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# A person's words, kept for an audit. They are not blank, and have no NUL, which Postgres refuses.
Note = Annotated[str, Field(pattern=r"^\s*[^\s\x00][^\x00]*$", max_length=2000)]


class StrictModel(BaseModel):
    """Refuses what it does not know, so that a mistyped option is never silently ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
