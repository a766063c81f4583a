"""Infers from the wording of a target's labels which is the event, and which is a bad loan."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator

from service.reading.values.texts import as_text, number_label, text_key

_BAD = (
    r"(bad|default(ed|er|s)?|charged? ?off|writ(e|ten) ?off|delinquent|non ?performing)"
    r"( (loan|credit|debt|risk))?"
)
_MENTIONS_BAD = re.compile(rf"(?<!\bno )(?<!\bnot )(?<!\bnon )(?<!\bnever )\b{_BAD}\b")


@lru_cache(1024)
def label_key(label: str) -> str:
    """A key shared by all spellings of a label, such as `.00` and `0`, or `Good` and `good`."""
    return number_label(label) or text_key(label)


def self_described_bad(classes: list[str]) -> str | None:
    """Of two labels, the one whose wording means a bad loan, such as `default` or `Charged Off`.

    Returns None if the other label may be bad too, as `very bad` is. It also does so for more than
    two labels, since several of those are often bad.
    """
    words = {label: re.sub(r"[\W_]+", " ", text_key(label)).strip() for label in classes}
    suspects = [label for label in classes if _MENTIONS_BAD.search(words[label])]
    is_clear = len(classes) == 2 and len(suspects) == 1 and re.fullmatch(_BAD, words[suspects[0]])
    return suspects[0] if is_clear else None


def conventional_event(classes: list[str]) -> str | None:
    """Of two labels, the one that is by custom the positive class: 1, a bad loan, true or yes.

    Returns None if there is no such custom, as with the labels 1 and 2.
    """
    keys = {label_key(label): label for label in classes}
    if keys.keys() in ({"0", "1"}, {"-1", "1"}):
        return keys["1"]
    return self_described_bad(classes) or keys.get("true") or keys.get("yes")


# A class label in a request. A JSON number or boolean is accepted, and converted to text.
Label = Annotated[
    str,
    BeforeValidator(
        lambda value: as_text(value) if isinstance(value, int | float) else value,
        json_schema_input_type=str | float | bool,
    ),
]
