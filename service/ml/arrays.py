"""Names for the array and callback types that every stage passes around."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

Progress = Callable[[float], None]
"""Told the share of some work that is done, from any thread."""


def unobserved(share: float) -> None:
    """The `Progress` of work that nobody watches."""
