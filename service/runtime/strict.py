"""The base of request models: no unknown field, no coercion, and no NaN."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)


def pattern_in_words(rule: str) -> WrapValidator:
    """Put after a `pattern`, so that text that does not fit it is refused in these words."""

    def validate(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError as error:
            if error.errors()[0]["type"] == "string_pattern_mismatch":
                raise ValueError(rule) from None
            raise

    return WrapValidator(validate)


# A person's words, kept for an audit. Postgres cannot store a NUL.
Note = Annotated[
    str,
    Field(pattern=r"^\s*[^\s\x00][^\x00]*$", max_length=2000),
    pattern_in_words("must not be blank, or hold a NUL character"),
]


class StrictModel(BaseModel):
    """Refuses what it does not know, so that a mistyped option is never silently ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
