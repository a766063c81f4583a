"""The scores from which a model's metrics came, kept so that curves can be drawn later."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from service.ml.evaluation.metrics import Scored
from service.ml.features.level_rates import CrossFit
from service.runtime.arrays import Array, from_npz, to_npz

RowSet = Literal["validation", "oob", "training"]
ROW_SETS: tuple[RowSet, ...] = ("validation", "oob", "training")  # The most trustworthy first.
HELD_OUT_SETS = ROW_SETS[:2]


def margins(shares: Array, labels: Array) -> Array:
    """The true class's share, less the greatest other."""
    is_true = labels[:, None] == np.arange(shares.shape[1])
    margin: Array = shares[is_true] - np.where(is_true, -np.inf, shares).max(axis=1)
    return margin.astype(np.float32)


@dataclass(frozen=True)
class SavedScores:
    """It holds no row's features: only scores, labels, hashes, row numbers and folds."""

    scored: dict[RowSet, Scored]
    margins: dict[RowSet, Array]
    fingerprints: Array  # Of the served model's training rows.
    sample: Array  # Row numbers in the dataset: a random sample of those training rows.
    sample_bags: Array
    # In random order. Models of artifact format 1 have the first 10,000 only.
    held_out: Array  # Row numbers: the dataset's labelled rows that the served model never saw.
    sample_cross_fit: CrossFit

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self, name) for name in _PLAIN}
        arrays |= {f"cross_fit.{n}": part for n, part in self.sample_cross_fit._asdict().items()}
        for rows, scored in self.scored.items():
            parts = scored._asdict() | {"margins": self.margins[rows]}
            arrays |= {f"{rows}.{name}": part for name, part in parts.items() if part is not None}
        return to_npz(arrays)

    @classmethod
    def from_bytes(cls, stored: bytes) -> "SavedScores":
        arrays = from_npz(stored)
        present = [rows for rows in ROW_SETS if f"{rows}.labels" in arrays]
        return cls(
            {
                rows: Scored(
                    *(arrays[f"{rows}.{n}"] for n in Scored._fields if f"{rows}.{n}" in arrays)
                )
                for rows in present
            },
            {rows: arrays[f"{rows}.margins"] for rows in present},
            **{name: arrays[name] for name in _PLAIN},
            sample_cross_fit=CrossFit(
                *(arrays.get(f"cross_fit.{n}", np.zeros(0)) for n in CrossFit._fields)
            ),
        )


_PLAIN = ("fingerprints", "sample", "sample_bags", "held_out")
