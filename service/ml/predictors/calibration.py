"""The stored maps from a model's raw shares to probabilities. `training` fits them."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from service.ml.predictors.rowwise import as_shares, sigmoid_map
from service.runtime.arrays import Array


class Sigmoid(BaseModel):
    """softmax(power x ln(share + floor) + slope x share + bias): smooth and strictly increasing.

    The first term suits shares that are nearly probabilities already; the second suits AdaBoost's,
    which crowd together. The floor keeps a unanimous vote from meaning certainty.
    """

    method: Literal["sigmoid"] = "sigmoid"
    power: float
    slope: float
    floor: float
    biases: list[float]

    def apply(self, shares: Array) -> Array:
        return sigmoid_map(shares, self.power, self.floor, self.slope, np.array(self.biases))


class Isotonic(BaseModel):
    """For each class, a rising line through these points. With two, only the second has one."""

    method: Literal["isotonic"] = "isotonic"
    shares: list[list[float]]
    rates: list[list[float]]

    def apply(self, shares: Array) -> Array:
        by_class = shares.T[-len(self.shares) :]
        rates = np.column_stack(
            [np.interp(*line) for line in zip(by_class, self.shares, self.rates, strict=True)]
        )
        if len(self.shares) == 1:
            return np.column_stack([1 - rates, rates])
        return as_shares(rates)


Calibration = Sigmoid | Isotonic
