"""A fitted model: its probabilities, and its artifact of plain arrays and JSON."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from service.errors import Conflict
from service.ml.arrays import Array
from service.ml.classes import likeliest
from service.ml.data.encoding import Encoder
from service.ml.data.schema import Feature, Schema
from service.ml.trees.ensemble import TreeEnsemble

FORMAT_VERSION = 1


class Description(BaseModel):
    """The part of a model that is not arrays."""

    inputs: Schema
    target: Feature  # Its levels are the classes.
    positive: int | None


@dataclass(frozen=True)
class Model:
    description: Description
    predictor: TreeEnsemble
    precedence: Array

    @property
    def classes(self) -> list[str]:
        return self.description.target.levels

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.description.inputs)

    def predict_proba(self, matrix: Array, n_jobs: int = 1) -> Array:
        return self.predictor.predict(matrix, n_jobs=n_jobs)

    def labels(self, probabilities: Array) -> list[str]:
        classes = self.classes
        return [classes[chosen] for chosen in likeliest(probabilities, self.precedence).tolist()]

    def to_bytes(self) -> bytes:
        description = np.frombuffer(self.description.model_dump_json().encode(), np.uint8)
        artifact = io.BytesIO()
        np.savez(
            artifact,
            allow_pickle=False,
            format_version=FORMAT_VERSION,
            description=description,
            precedence=self.precedence,
            **self.predictor.arrays,
        )
        return artifact.getvalue()

    @classmethod
    def from_bytes(cls, artifact: bytes) -> "Model":
        with np.load(io.BytesIO(artifact), allow_pickle=False) as stored:
            arrays = dict(stored)
        if (version := int(arrays["format_version"])) != FORMAT_VERSION:
            raise Conflict(
                "unknown_format",
                f"The model is stored in format {version}, and this program reads format "
                f"{FORMAT_VERSION}. Upgrade Woodlot.",
            )
        description = Description.model_validate_json(arrays["description"].tobytes())
        return cls(description, TreeEnsemble.from_arrays(arrays), arrays["precedence"])
