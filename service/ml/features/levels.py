"""Matches a text to one of a categorical feature's trained levels, however it is spelled."""

import math
from collections.abc import Collection, Sequence

from service.errors import Invalid, suggest
from service.reading.values.texts import (
    NONE_MARKER,
    number_key,
    number_label,
    text_key,
    unambiguous,
)

# The spellings of true and false, so that `yes` can match a level that was trained as `1`.
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
UNSEEN = -1.0  # The code, in a matrix, of a level that was not seen in training.


class LevelFinder:
    """Looks up texts among a feature's trained levels.

    It tries the exact text, then ignores case and spacing, then compares as numbers, and last as
    booleans. `markers` are the texts that mean missing. Pass a `decimal` mark if the levels are
    numbers, so that any way of writing one matches it.
    """

    def __init__(
        self, levels: Sequence[str], markers: Collection[str], decimal: str | None = None
    ) -> None:
        keys = [text_key(level) for level in levels]
        self.exact = {level: float(at) for at, level in enumerate(levels)}
        is_numeric = markers and all(map(number_key, keys))
        self._markers = {*markers, NONE_MARKER} if is_numeric else markers
        self._by_key = {key: at for at, key in enumerate(keys)}
        self._by_number = unambiguous((number_key(key), at) for at, key in enumerate(keys))
        self._decimal = decimal
        values = ((number_label(key), at) for at, key in enumerate(keys) if decimal)
        self._by_value = unambiguous(values)
        is_boolean = all(key in TRUTHS for key in keys)
        truths = ((TRUTHS[key], at) for at, key in enumerate(keys) if is_boolean)
        self._by_truth = unambiguous(truths)

    def find(self, text: str) -> float:
        """The index of the text's level, NaN if the text means missing, or else UNSEEN."""
        if (code := self.exact.get(text)) is not None:
            return code
        key = text_key(text)
        if key in self._by_key:
            return self._by_key[key]
        if key in self._markers:
            return math.nan
        if self._decimal and (value := number_label(key, self._decimal)) in self._by_value:
            return self._by_value[value]
        number = number_key(key)
        if number in self._by_number:
            return self._by_number[number]
        return self._by_truth.get(TRUTHS.get(number or key), UNSEEN)


def find_class(label: str, classes: list[str], role: str) -> str:
    """The class that `label` names, as the model spells it. An error names the field `role`."""
    code = LevelFinder(classes, (), ".").find(label)
    if code == UNSEEN:
        detail = f"`{role}` names {label[:100]!r}, which is not a class. {suggest(label, classes)}"
        raise Invalid("unknown_class", detail)
    return classes[int(code)]
