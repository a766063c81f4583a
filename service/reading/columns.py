"""Describes one column of a dataset: its type, its summary and how its values are written."""

from typing import Literal

from pydantic import BaseModel, Field

from service.reading.options import DateOrder, Decimal, convention_of

ColumnType = Literal["numeric", "categorical", "date", "text"]
LATEST_NOTATION = 2


class LevelCount(BaseModel):
    """One level, and how often it occurs."""

    value: str = Field(description="The level.")
    count: int = Field(description="The rows that have it.")


class Summary(BaseModel):
    """The range of numbers and dates, or the commonest levels."""

    min: float | str | None = Field(None, description="The smallest number or earliest date.")
    median: float | str | None = Field(None, description="The middle number or date.")
    mean: float | None = Field(None, description="The mean of numbers.")
    max: float | str | None = Field(None, description="The largest number or latest date.")
    top: list[LevelCount] | None = Field(None, description="Up to ten of the commonest levels.")


class Column(BaseModel):
    """One column, as it was read."""

    name: str = Field(description="Its name in the header, or V1, V2, ... without one.")
    type: ColumnType = Field(description="`text` is nearly unique, and not a feature by default.")
    missing: int = Field(description="The rows that have no value.")
    distinct: int = Field(description="How many different values it has.")
    identifier: bool = Field(
        False, description="A row number, key or free text: not a feature, unless included."
    )
    summary: Summary = Field(description="Its range or commonest levels.")


class Notation(BaseModel):
    """How a column's numbers or dates are written."""

    decimal: Decimal = "."
    date_order: DateOrder | None = None
    last_year: int | None = None  # The latest that two digits stand for. See `read_date`.
    unit: str | None = None  # The currency or percent sign on its numbers, if any.
    whole: bool = False  # Whether every value is a whole number.
    version: int = 1  # Of the rules for numbers. See `read_numbers`.

    def convention(self, kind: str) -> int | None:
        """The index into `Readings` for a column of this type, or None if it is not known."""
        return convention_of(kind, self.decimal, self.date_order)


class StoredColumn(Column):
    """A column with all that is needed to read its cells again."""

    position: int  # Its index among the columns of the stored Parquet parts.
    notation: Notation = Notation()
    respelled: dict[str, str] = {}  # Maps each variant spelling of a level to the one in use.
    na_is_level: bool = False  # Whether `NA` is a real level here, such as Namibia's country code.
