"""What a caller may say about a file, what was decided about it, and how large it may be."""

import codecs
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from service.errors import TooLarge

Decimal = Literal[".", ","]
DateOrder = Literal["day_first", "month_first"]
DECIMALS: tuple[Decimal, Decimal] = (".", ",")
DATE_ORDERS: tuple[DateOrder, DateOrder] = ("day_first", "month_first")
FormatName = Literal[
    "text", "xlsx", "xls", "ods", "parquet", "json", "sas", "spss", "stata", "decisions", "datasets"
]
SEPARATOR_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "pipe": "|",
    "space": " ",
    "whitespace": " ",
}


def convention_of(kind: str, decimal: Decimal | None, order: DateOrder | None) -> int | None:
    """Which of a cell's two `Readings` applies to a column of type `kind`, or None if unknown.

    0 means a decimal point or the day first, and 1 a decimal comma or the month first.
    """
    if kind == "numeric":
        return None if decimal is None else DECIMALS.index(decimal)
    return None if order is None else DATE_ORDERS.index(order)


@dataclass(frozen=True)
class Limits:
    """The operator's limits on an uploaded file."""

    expanded_bytes: int  # The largest size to which a compressed file may unpack.
    columns: int
    classes: int  # The most classes that a target may have.
    encodings: tuple[str, ...]  # Those among which detection may choose, or none for any.

    def too_many_columns(self, width: int) -> TooLarge:
        """The refusal of a file that is at least this wide."""
        detail = f"The file has {width:,} columns, and the limit is {self.columns:,} "
        return TooLarge("too_many_columns", detail + "(WOODLOT_MAX_COLUMNS).")


class FileOptions(BaseModel):
    """How to read a file. An ordinary file needs none of these."""

    model_config = ConfigDict(extra="forbid")

    header: bool | None = Field(
        None, description="Whether the table starts with column names. Default: detected."
    )
    separator: str | None = Field(
        None,
        description="One character, or `comma`, `semicolon`, `tab`, `pipe` or `whitespace`. "
        "Default: detected.",
    )
    decimal: Decimal | None = Field(
        None, description="The decimal mark. Default: the one that the file's numbers show."
    )
    encoding: str | None = Field(
        None, description="A text encoding, such as `utf-8` or `cp1251`. Default: detected."
    )
    missing: list[str] = Field(
        [],
        description="More texts that mean missing, beside empty, `NA`, `?` and the like. Repeat "
        "the option for each. Default: none.",
    )
    date_format: str | None = Field(
        None,
        description="`day_first`, `month_first`, or a pattern such as `%d/%m/%Y`. Default: the "
        "order that the file's dates show.",
    )
    sheet: str | None = Field(
        None, description="A workbook's sheet, by name or number. Default: the one with a table."
    )
    member: str | None = Field(
        None, description="The name of a file in a zip archive. Default: its one table."
    )
    bad_cells: Literal["refuse", "missing"] = Field(
        "refuse",
        description="What to do with stray text among numbers or dates. With `missing`, the "
        "warnings count those cells.",
    )
    bad_rows: Literal["refuse", "skip"] = Field(
        "refuse",
        description="What to do with a row that does not fit the header. With `skip`, the "
        "warnings count those rows.",
    )

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        separator = text and SEPARATOR_NAMES.get(text.lower(), text)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n\0'):
            raise ValueError("give one character, or comma, semicolon, tab, pipe or whitespace")
        return separator

    @field_validator("encoding")
    @classmethod
    def _text_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError("not a known text encoding; try utf-8, cp1252 or cp949") from None
        return codecs.lookup(name).name

    @field_validator("date_format")
    @classmethod
    def _order_or_pattern(cls, date_format: str | None) -> str | None:
        if (
            date_format is not None
            and date_format not in DATE_ORDERS
            and "%y" not in date_format.lower()
        ):
            raise ValueError("give day_first, month_first, or a pattern such as %d/%m/%Y")
        return date_format

    @property
    def date_order(self) -> DateOrder | None:
        """`date_format`, if it names an order of day and month."""
        return next((order for order in DATE_ORDERS if order == self.date_format), None)

    @property
    def date_pattern(self) -> str | None:
        """`date_format`, if it is a `strptime` pattern."""
        return None if self.date_order else self.date_format

    def convention(self, kind: str) -> int | None:
        """The index into `Readings` that the caller chose for this column type, if any."""
        return convention_of(kind, self.decimal, self.date_order)


class TableOptions(FileOptions):
    """How to read a file and type its columns."""

    numeric: list[str] = Field(
        [],
        description="Columns to read as numbers, such as amounts padded with zeros. Repeat the "
        "option, or separate names with commas. Default: detected.",
    )
    categorical: list[str] = Field(
        [], description="Columns to read as levels, whatever they look like. Default: detected."
    )


class ReadAs(BaseModel):
    """What was decided about the file. Each has an option to overrule it."""

    format: FormatName = Field(description="The kind of file, or what else it was made from.")
    compression: Literal["gzip", "zip"] | None = Field(
        None, description="How it was packed, if at all."
    )
    member: str | None = Field(None, description="The file that was read, in a zip archive.")
    encoding: str | None = Field(None, description="The encoding of a text file.")
    separator: str | None = Field(
        None, description="The separator of a text file. A space stands for any run of whitespace."
    )
    decimal: Decimal = Field(".", description="The decimal mark.")
    header: bool = Field(True, description="Whether the table starts with column names.")
    date_format: str | None = Field(
        None, description="The order of day and month or the pattern, where one was needed."
    )
    sheet: str | None = Field(None, description="The sheet of a workbook.")
    missing: list[str] = Field([], description="Texts taken as missing, beside the usual ones.")
