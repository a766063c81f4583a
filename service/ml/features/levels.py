"""Matches a text to one of a factor's trained levels, however it is spelled."""

import math
from collections.abc import Collection, Sequence

from service.errors import Invalid, suggest
from service.reading.values.texts import NO_NUMBER, number_key, number_label, text_key, unambiguous

TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
UNSEEN = -1.0


class LevelFinder:
    """Gives a text's position among the trained levels, NaN if it is missing, or else UNSEEN.

    Given a `decimal` mark, the levels are numbers, and any way of writing one finds it.
    """

    def __init__(
        self, levels: Sequence[str], markers: Collection[str], decimal: str | None = None
    ) -> None:
        keys = [text_key(level) for level in levels]
        self.exact = {level: float(at) for at, level in enumerate(levels)}
        is_numeric = markers and all(map(number_key, keys))
        self._markers = {*markers, NO_NUMBER} if is_numeric else markers
        self._by_key = {key: at for at, key in enumerate(keys)}
        self._by_number = unambiguous((number_key(key), at) for at, key in enumerate(keys))
        self._decimal = decimal
        values = ((number_label(key), at) for at, key in enumerate(keys) if decimal)
        self._by_value = unambiguous(values)
        is_boolean = all(key in TRUTHS for key in keys)
        truths = ((TRUTHS[key], at) for at, key in enumerate(keys) if is_boolean)
        self._by_truth = unambiguous(truths)

    def find(self, text: str) -> float:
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
    code = LevelFinder(classes, (), ".").find(label)
    if code == UNSEEN:
        detail = f"`{role}` names {label[:100]!r}, which is not a class. {suggest(label, classes)}"
        raise Invalid("unknown_class", detail)
    return classes[int(code)]
