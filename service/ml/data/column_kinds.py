"""Columns that should not be features, or not without thought, by their names and summaries."""

import re
from datetime import date

from service.ml.data.columns import StoredColumn
from service.ml.data.summaries import FEW
from service.ml.data.texts import text_key

_PERSON = "cust|customer|client|borrower|applicant|member|user|person"
_RECORD = f"{_PERSON}|loan|account|acct|application|app|contract|card|phone|passport"
_ID_OF_A_PERSON = re.compile(
    rf"\b(({_PERSON}|national|tax) ?id|ssn|social security( (no|num|number))?)$"
)
_ID = re.compile(
    rf"^id\b|\b(id|uuid|guid|iban|({_RECORD}) ?(id|key|no|nr|num|number|ref|reference))$"
)
_DATE = re.compile(r"^(date|timestamp)\b|(?<!\bto )\b(date|datetime|timestamp|dt)$")
_LEAST_SERIAL_DATE = 10_000  # Spreadsheets count days from 1900, SAS from 1960 and Unix from 1970.
_PROTECTED = re.compile(
    r"\b(sex[eo]?|(fe)?male|races?|racial|g[eé]nero|geschlecht)\b"
    r"|gender|ethnic|religio|성별|인종|종교"
)


def _words(name: str) -> str:
    """`customerID`, `CUSTOMER_ID` and `Customer id` all give `customer id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", text_key(spaced)))


def is_identifier(column: StoredColumn) -> bool:
    """A unique key, or an id that repeats, as a customer's does over several loans.

    A short list of codes, such as `product_id`, is a real factor, and so is a flag like `has_ssn`.
    """
    if column.identifier:
        return True
    if column.type == "date" or (column.type == "numeric" and not column.notation.whole):
        return False
    words = _words(column.name)
    if _ID_OF_A_PERSON.search(words):
        return column.distinct > 2
    return column.distinct > FEW and bool(_ID.search(words))


def is_date(column: StoredColumn) -> bool:
    """A date, even one that is written as a number: 20240131, 202401 or a count of days."""
    low, high = column.summary.min, column.summary.max
    if not (isinstance(low, float) and isinstance(high, float)):
        return column.type == "date"
    if column.notation.whole and any(
        _is_calendar_day(low * scale + day) and _is_calendar_day(high * scale + day)
        for scale, day in ((1, 0), (100, 1))
    ):
        return True
    return low >= _LEAST_SERIAL_DATE and bool(_DATE.search(_words(column.name)))


def _is_calendar_day(digits: float) -> bool:
    try:
        return 1900 <= date.fromisoformat(f"{digits:.0f}").year < 2100 and digits < 1e8
    except ValueError:
        return False


def is_protected(name: str) -> bool:
    """Whether it is named as sex, gender, race, ethnicity or religion."""
    return bool(_PROTECTED.search(_words(name)))
