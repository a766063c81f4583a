"""MLflow's scoring format."""

from typing import Any

from pydantic import BaseModel, Field

from service.errors import Invalid, Notice, listed

# The keys under which a request may send its rows.
FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")
ERROR_CODES = {
    400: "BAD_REQUEST",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    409: "INVALID_STATE",
    413: "RESOURCE_EXHAUSTED",
    429: "REQUEST_LIMIT_EXCEEDED",
    503: "TEMPORARILY_UNAVAILABLE",
}


class Invocation(BaseModel):
    """Exactly one of these. Bare arrays are in the order of the model's `features`."""

    dataframe_records: list[dict[str, Any]] | None = Field(None, description="One object a row.")
    dataframe_split: dict[str, Any] | None = Field(
        None, description="`columns`, and `data` by row."
    )
    instances: list[Any] | None = Field(None, description="One object or array a row.")
    inputs: Any = Field(
        None, description="An array of rows, a list for each column, or one object."
    )


class Predictions(BaseModel):
    """MLflow's answer. The header `Woodlot-Model` has the model's id."""

    predictions: list[list[float]] = Field(description="For each row, each class's probability.")
    warnings: list[Notice] = Field([], description="Only if there are any.")


class MlflowError(BaseModel):
    """MLflow's form of an error."""

    error_code: str = Field(description="One of MLflow's codes.")
    message: str = Field(description="The cause, and how to mend it.")

    @classmethod
    def of(cls, status: int, detail: str) -> "MlflowError":
        """Builds the error body, with MLflow's code for the HTTP status."""
        return cls(error_code=ERROR_CODES.get(status, "INTERNAL_ERROR"), message=detail)


def rows_of(content: Any, features: list[str]) -> Any:
    """Converts a parsed body, in any of the `FORMS`, to one dictionary for each row.

    Values sent without column names are taken to be in the order of `features`.
    """
    forms = [form for form in FORMS if form in content] if isinstance(content, dict) else []
    if len(forms) != 1 or any(value for key, value in content.items() if key not in FORMS):
        raise Invalid("invalid_request", f"Send an object with exactly one of {listed(FORMS)}.")
    payload = content[forms[0]]
    if forms == ["dataframe_split"]:
        columns = payload.get("columns", features) if isinstance(payload, dict) else None
        if not isinstance(columns, list) or len(set(names := list(map(str, columns)))) < len(names):
            raise Invalid(
                "invalid_request", "`dataframe_split` needs `data`, and distinct `columns`."
            )
        return _named(payload.get("data"), names)
    if not isinstance(payload, dict):
        return _named(payload, features)
    lengths = {len(column) if isinstance(column, list) else None for column in payload.values()}
    if len(lengths) > 1:
        raise Invalid("invalid_request", "The columns are not all of one length.")
    return (
        [payload]
        if None in lengths
        else _named(list(map(list, zip(*payload.values(), strict=True))), list(payload))
    )


def _named(rows: Any, names: list[str]) -> Any:
    """Turns rows that are lists into dictionaries. Anything else is left for scoring to check."""
    if not isinstance(rows, list):
        return rows
    for number, row in enumerate(rows, 1):
        if isinstance(row, list) and len(row) != len(names):
            detail = (
                f"Row {number} has {len(row)} values, for the {len(names)} columns {listed(names)}."
            )
            raise Invalid.at("invalid_request", detail, row=number)
    return [dict(zip(names, row, strict=True)) if isinstance(row, list) else row for row in rows]
