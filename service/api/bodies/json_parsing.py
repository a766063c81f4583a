"""Parses a JSON body, and names the mistake in one that is invalid."""

import json
import re
from typing import Any

import orjson

from service.errors import Invalid

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LONG_INTEGER = re.compile(rb"[:\[,\s-][0-9]{19}")  # 19 digits may not fit in 64 bits.
_CONTEXT = 60  # How many characters on each side of a mistake the patterns see.
# Each pattern is tried on the text around the place where the parser stopped, which \0 marks. The
# advice never quotes the body, since that may hold an applicant's values.
_MISTAKES = {
    r"^\s*\0\s*$": "It is empty.",
    r"\0-?(?i:nan|inf|infinity)\b": "JSON has no NaN or Infinity: send null for a missing value.",
    r"\0(True|False|None|TRUE|FALSE|NULL|NA|undefined)\b": "Write true, false or null.",
    r"\d,\0\d|\d,0\0\d|\d\0[ '_]\d|\d \0\d|\d\0\.\d": (
        "A number takes no thousands marks, and its decimal mark is a point: 15000.5."
    ),
    r"[\s:\[,]-?(\0-?0|0\0)\d": "A number cannot start with a zero. Send a code as a string.",
    r"\0['\u2018\u2019\u201c\u201d]": 'Names and text need straight double quotes: ".',
    r"\0,\s*[\]}]|,\s*\0[\]}]": "There is a comma after the last item.",
    r"\0(//|/\*|#)": "JSON has no comments.",
    r"\\\0|\0\\": "A backslash in text must be doubled.",
    r'\0[\t\r\n]|"\0[^\s"]': "A closing quote is missing, or a quote or line break needs escaping.",
    r'\0("[^"]*|\s*)$': "It ends too soon: a closing quote or bracket is missing.",
    r'[\d"\]}el]\s*\0["\[{]|"\s+\0\d': "A comma or a colon is missing.",
    r"\d\0[^\s\]}]|\0[$€£+.]": "Write a number plainly, as 0.5 or -12, and all else in quotes.",
    r"\0[^\W\d]": "A name or a text lacks its double quotes.",
}


def parse_json(body: bytes) -> Any:
    """Parses JSON quickly. An integer too large for 64 bits becomes a float."""
    try:
        return orjson.loads(body.removeprefix(_BYTE_ORDER_MARK))
    except orjson.JSONDecodeError as error:
        raise _invalid(body, error) from None


def parse_exact_json(body: bytes) -> Any:
    """Parses JSON and keeps every digit of an integer, as a numeric loan reference needs."""
    content = parse_json(body)
    # The standard parser keeps long integers, but it accepts NaN, so orjson validates first.
    return json.loads(body) if _LONG_INTEGER.search(body) else content


def parse_json_with_nan(body: bytes) -> Any:
    """Parses JSON, reading NaN as null: other servers' clients send it for a missing value."""
    try:
        return orjson.loads(body.removeprefix(_BYTE_ORDER_MARK))
    except orjson.JSONDecodeError as first_error:
        try:
            return json.loads(body, parse_constant=_constant, parse_int=_number)
        except json.JSONDecodeError as error:  # orjson may only have objected to a NaN.
            raise _invalid(body, error) from None
        except ValueError:
            raise _invalid(body, first_error) from None


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


def _number(digits: str) -> float:
    return int(digits) if len(digits) < 19 else float(digits)


def _invalid(body: bytes, error: json.JSONDecodeError) -> Invalid:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        return Invalid("invalid_json", "The body is not valid JSON: it is not UTF-8 text.")
    before = text[max(error.pos - _CONTEXT, 0) : error.pos]
    around = f"{before}\0{text[error.pos : error.pos + _CONTEXT]}"
    matching_advice = (
        advice for pattern, advice in _MISTAKES.items() if re.search(pattern, around)
    )
    cause = next(matching_advice, f"{error.msg.capitalize()}.")
    where = f"at line {error.lineno}, column {error.colno}"
    return Invalid("invalid_json", f"The body is not valid JSON, {where}. {cause}")
