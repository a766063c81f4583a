"""Spots columns that make risky features: identifiers, dates and protected characteristics.

It judges by a column's name and summary alone.
"""

import re
from datetime import date

from service.reading.columns import StoredColumn
from service.reading.values.summaries import SHORT_LIST
from service.reading.values.texts import text_key

_PERSON = "cust|customer|client|borrower|applicant|member|user|person"
_RECORD = f"{_PERSON}|loan|account|acct|application|app|contract|card|phone|passport"
_ID_OF_A_PERSON = re.compile(
    rf"\b(({_PERSON}|national|tax) ?id|ssn|social security( (no|num|number))?)$"
)
_ID = re.compile(
    rf"\b(id|uuid|guid|iban)\b|\b({_RECORD}) ?(id|key|code|hash|no|nr|num|number|ref|reference)$"
)
# Words that mark a quantity even where `id` is in the name, as in `days_id_published`.
_MEASURE = re.compile(r"\b(days|months|years|age|since|count)\b")
_DATE = re.compile(r"^(date|timestamp)\b|(?<!\bto )(date|time|timestamp|\bdt|ed at|ed on)$")
_YEAR_OF_THE_LOAN = re.compile(
    r"^((app\w*|issue\w*|orig\w*|book\w*|loan|report\w*|snapshot|vintage) ?)?(year|yr|vintage)$"
)
_PERIOD = re.compile(r"(19|20)\d\d\W?[qhwm]\d\d?|[qh]\d\W?(19|20)\d\d", re.IGNORECASE)
# The plausible values of a date stored as a number. Spreadsheets count days from 1900 and SAS from
# 1960, while Unix timestamps count seconds or smaller units.
_SERIAL_DAYS, _LEAST_SECONDS = (10_000, 60_000), 1e8
_PROTECTED = re.compile(
    rf"\b({_PERSON}|app)?(sex[eo]?|(fe)?male|races?|racial|g[eé]nero|geschlecht)(cd|code|flag)?\b"
    r"|gender|ethnic|religio|성별|인종|종교"
)


def _words(name: str) -> str:
    """`customerID`, `CUSTOMER_ID` and `Customer id` all give `customer id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", text_key(spaced)))


def is_identifier(column: StoredColumn) -> bool:
    """Whether a column is a unique key, or an id that repeats, like a customer's over many loans.

    A short list of codes, such as `product_id`, is a real feature, and so is a flag like `has_ssn`.
    """
    if column.identifier:
        return True
    if column.type == "date" or (column.type == "numeric" and not column.notation.whole):
        return False
    words = _words(column.name)
    if _ID_OF_A_PERSON.search(words):
        return column.distinct > 2
    return column.distinct > SHORT_LIST and bool(_ID.search(words)) and not _MEASURE.search(words)


def is_date(column: StoredColumn) -> bool:
    """Whether a column holds dates, even in disguise.

    The disguises are 20240131, 202401, 2024Q1, a serial number and the year of the loan.
    """
    low, high, words = column.summary.min, column.summary.max, _words(column.name)
    if column.summary.top:
        return all(_PERIOD.fullmatch(level.value) for level in column.summary.top)
    if not (isinstance(low, float) and isinstance(high, float)):
        return column.type == "date"
    if column.notation.whole and any(
        _is_calendar_day(low * scale + day) and _is_calendar_day(high * scale + day)
        for scale, day in ((1, 0), (100, 1))
    ):
        return True
    if _YEAR_OF_THE_LOAN.search(words):
        return 1900 <= low <= high < 2100
    is_serial = _SERIAL_DAYS[0] <= low <= high <= _SERIAL_DAYS[1] or low >= _LEAST_SECONDS
    return is_serial and bool(_DATE.search(words))


def _is_calendar_day(digits: float) -> bool:
    try:
        return 1900 <= date.fromisoformat(f"{digits:.0f}").year < 2100 and digits < 1e8
    except ValueError:
        return False


def is_protected(name: str) -> bool:
    """Whether a column's name suggests sex, gender, race, ethnicity or religion."""
    return bool(_PROTECTED.search(_words(name)))
