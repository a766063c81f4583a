"""Reads dates in their usual spellings, day first and month first, as days since 1970 (UTC)."""

import math
import re
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl

from service.reading.values.conventions import Readings
from service.reading.values.months import MONTHS
from service.reading.values.texts import per_distinct, text_key

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FIRST_YEAR, LAST_YEAR = 1600, 9999
# Where nothing else is known, as in Excel: 49 is 2049, and 50 is 1950.
LAST_SHORT_YEAR = 2049
DAYS_A_YEAR, TEXTS_FOR_A_CENTURY = 365.2425, 500
NO_DATE = (math.nan, math.nan)
# The end of the year 9999, in seconds since 1970. A time zone could push a date beyond it.
_LAST_SECOND = 253_402_300_799

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)", re.ASCII)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:,? |t|(?<=\d{4}):|(?<=[a-z]\d\d):)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:z|utc|gmt|([+-]\d\d):?(\d\d)?)?$"
)
# Other ways to write a time, each with the usual one.
_OTHER_TIMES = [
    (re.compile(pattern), usual)
    for pattern, usual in (
        (r"(?<=\d\d )(\d\d)\.(\d\d)\.(\d\d)", r"\1:\2:\3"),  # Oracle's 09.30.00
        (r"(?:오전|上午|午前) ?([\d:]+)$", r"\1 am"),
        (r"(?:오후|下午|午後) ?([\d:]+)$", r"\1 pm"),
        (r"(?<=:\d\d),(?=\d)", "."),
        (r" ([ap])\. ?m$", r" \1m"),
    )
]
_MONTH, _DAY = r"(?P<month>[a-z\xe0-\u0451]{3,12})\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_SPELLINGS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})([-/.]) ?(?P<month>\d\d?)\2 ?(?P<day>\d\d?)\.?",
        r"(?P<year>\d{4})[-/](?P<month>\d\d)",
        r"(?P<month>\d\d)/(?P<year>\d{4})",
        r"(?P<year>\d{4})[년年] ?(?P<month>\d\d?)[월月] ?(?P<day>\d\d?)[일日]",
        r"(?P<year>\d{4})[년年] ?(?P<month>\d\d?)[월月]",
        rf"{_DAY} de {_MONTH} del? (?P<year>\d{{4}})",
        rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*(?P<year>\d{{4}}|\d\d)(?: [r\u0433])?",  # "Year", abridged.
        rf"{_MONTH}[-/ ]{_DAY}[-/, ]+(?P<year>\d{{4}}|\d\d)",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        rf"{_MONTH}[-/, ]+(?P<year>\d{{4}})",
        rf"{_MONTH}-(?P<year>\d\d)",
    )
]
# A date whose day and month could be in either order. With full stops and a two-digit year, every
# part needs two digits, because 1.2.10 is a version number.
_EITHER_ORDER = re.compile(
    r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", re.ASCII
)


def read_dates(texts: pl.Series, pattern: str | None, last_year: int | None = None) -> Readings:
    """Applies `read_date` to every text. `pattern` is a `strptime` format to try first."""
    both = per_distinct(texts, lambda text: read_date(text, pattern, last_year)).reshape(-1, 2)
    return Readings(both[:, 0], both[:, 1])


def choose_last_year(texts: pl.Series, pattern: str | None) -> int:
    """The latest year that two digits stand for: the choice that keeps a column's dates closest.

    It lies fifty years after their middle, so that new dates on either side fall near them.
    """
    texts = texts.gather_every(len(texts) // TEXTS_FOR_A_CENTURY + 1)
    days, earlier = (np.fmin(*read_dates(texts, pattern, last)) for last in (2099, 1999))
    years = 1970 + (days[is_date := ~np.isnan(days)] + 2) // DAYS_A_YEAR
    is_in_full = (days == earlier)[is_date]
    # Years in full decide only if they are many, and never placeholders such as 1900 and 9999.
    in_full = years[is_in_full & (years > 1900) & (years < 2099)]
    if len(in_full) >= max(int((~is_in_full).sum()), 1):
        return int(np.median(in_full)) + 50
    if not len(years := np.unique(years[~is_in_full])):
        return LAST_SHORT_YEAR
    gaps = np.diff(years, append=years[0] + 100)  # The century turns in the longest.
    middle = int(years[gaps.argmax()] - (100 - gaps.max()) / 2)
    return _in_century(middle, LAST_SHORT_YEAR) + 50


def _in_century(year: int, last_year: int) -> int:
    return last_year - (last_year - year) % 100


def read_date(
    text: str, pattern: str | None = None, last_year: int | None = None
) -> tuple[float, float]:
    """Days since 1970 if the day comes first, and if the month does. NaN where it is no date.

    Most spellings are unambiguous, and give the same value twice. `last_year` is the latest that
    two digits can mean. Without it, that is LAST_SHORT_YEAR, or `strptime`'s own in a pattern.
    """
    if len(text) > 60:
        return NO_DATE
    try:
        exact = _by_pattern(text, pattern) if pattern else None
        if exact and last_year and "%y" in (pattern or ""):
            exact = exact.replace(year=_in_century(exact.year, last_year))
        if exact is None and _ISO.match(text):
            exact = datetime.fromisoformat(text)
    except ValueError:
        exact = None
    if exact is not None:
        return (_days_since_epoch(exact),) * 2
    text, time_of_day = _split_time(_WEEKDAY.sub("", text_key(text)))
    days = partial(_days_from_parts, last_year or LAST_SHORT_YEAR)
    if match := _EITHER_ORDER.fullmatch(text):
        if pattern:
            # The caller gave a pattern for such dates, and this one does not fit it.
            return NO_DATE
        one, _, other, year = match.groups()
        return days(year, other, one) + time_of_day, days(year, one, other) + time_of_day
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            parts = match.groupdict()
            return (days(parts["year"], parts["month"], parts.get("day", "1")) + time_of_day,) * 2
    return NO_DATE


def may_be_year_first(texts: list[str]) -> bool:
    """Whether dates like 22-07-23 may start with the year, judged by how each part varies."""
    parts = [match.groups() for text in texts if (match := _EITHER_ORDER.match(text))]
    if not parts or any(len(last) > 2 or not 1 <= int(last) <= 31 for *_, last in parts):
        return False
    firsts, lasts = {int(part[0]) for part in parts}, {part[3] for part in parts}
    if max(firsts) <= 12 or max(int(part[2]) for part in parts) > 12:
        return False
    is_narrow = len(parts) > 2 and max(firsts) - min(firsts) <= 10 and min(firsts) < 28
    return is_narrow or len(lasts) > len(firsts)


def as_iso(days: float) -> str:
    """Writes days since 1970 as an ISO 8601 date, with the time unless it is midnight."""
    moment = EPOCH + timedelta(seconds=min(round(days * 86_400), _LAST_SECOND))
    return moment.date().isoformat() if days % 1 == 0 else moment.isoformat()[:19]


def _by_pattern(text: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(text, pattern)
    except (ValueError, re.error):
        return None


def _split_time(text: str) -> tuple[str, float]:
    """The date's text, and the time of day in UTC as a share of a day."""
    for other, usual in _OTHER_TIMES if " " in text else ():
        text = other.sub(usual, text)
    if not (match := _TIME.search(text)):
        return text, 0.0
    hour, minute, second, am_pm, zone_hours, zone_minutes = match.groups()
    if int(hour) > (12 if am_pm else 24) or int(minute) > 59:
        return text, math.nan
    hours = int(hour) % 12 + 12 * (am_pm == "pm") if am_pm else int(hour)
    zone_offset_minutes = (
        int(zone_hours) * 60 + int(zone_hours[0] + (zone_minutes or "0")) if zone_hours else 0
    )
    seconds = (hours * 60 + int(minute) - zone_offset_minutes) * 60 + float(second or 0)
    return text[: match.start()], seconds / 86_400


def _days_from_parts(last_year: int, year: str, month: str, day: str) -> float:
    full_year = _in_century(int(year), last_year) if len(year) == 2 else int(year)
    try:
        return _days_since_epoch(datetime(full_year, MONTHS.get(month) or int(month), int(day)))
    except ValueError:
        return math.nan


def _days_since_epoch(moment: datetime) -> float:
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        return math.nan
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH
    return since.days + (since.seconds + since.microseconds / 1e6) / 86_400
