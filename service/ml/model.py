"""A fitted model: its probabilities, and its artifact of plain arrays and JSON."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from service.errors import Conflict, Invalid
from service.ml.arrays import Array, from_npz, to_npz
from service.ml.calibration import Calibration
from service.ml.data.encoder import Encoder
from service.ml.data.novelty import Novelty
from service.ml.data.schema import Feature, Schema
from service.ml.data.texts import find_class
from service.ml.evaluation.metrics import Scored
from service.ml.explain import Explainer, explainer_of
from service.ml.networks.ensemble import NetworkEnsemble
from service.ml.population import ClassWeights, probabilities_in, row_weights_in
from service.ml.predictor import Predictor
from service.ml.rowwise import likeliest
from service.ml.trees.ensemble import TreeEnsemble

FORMAT_VERSION = 2  # Every earlier format is read too: what it lacks takes a default.


class Description(BaseModel):
    """The part of a model that is not arrays."""

    inputs: Schema
    target: Feature  # Its levels are the classes.
    positive: int | None
    calibration: Calibration | None
    population: ClassWeights = None


@dataclass(frozen=True)
class Model:
    description: Description
    predictor: Predictor
    precedence: Array
    explainers: dict[int, Explainer] = field(default_factory=dict, compare=False)

    @property
    def classes(self) -> list[str]:
        return self.description.target.levels

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.description.inputs)

    @cached_property
    def novelty(self) -> Novelty:
        return Novelty(self.description.inputs)

    def predict_proba(self, matrix: Array, n_jobs: int = 1) -> Array:
        return self.calibrated(self.predictor.predict(matrix, n_jobs=n_jobs))

    def calibrated(self, shares: Array) -> Array:
        """From raw shares to the probabilities that are served."""
        calibration = self.description.calibration
        of_sample = shares if calibration is None else calibration.apply(shares)
        return probabilities_in(self.description.population, of_sample)

    def as_served(self, raw: Scored) -> Scored:
        """Raw shares of the model's own sample, as probabilities and weights of its population."""
        weights = row_weights_in(self.description.population, raw.labels, raw.weights)
        return Scored(self.calibrated(raw.probabilities), raw.labels, weights)

    def label_of(self, name: str | None, role: str = "label") -> int:
        """The named class, or else the positive one."""
        if name is not None:
            return self.classes.index(find_class(name, self.classes, role))
        if self.description.positive is None:
            raise Invalid("not_applicable", f"The model has many classes, so name one in `{role}`.")
        return self.description.positive

    def explainer(self, label: int) -> Explainer:
        if label not in self.explainers:
            self.explainers[label] = explainer_of(self.predictor, label)
        return self.explainers[label]

    def labels(self, probabilities: Array) -> list[str]:
        classes = self.classes
        return [classes[chosen] for chosen in likeliest(probabilities, self.precedence).tolist()]

    def to_bytes(self) -> bytes:
        description = np.frombuffer(self.description.model_dump_json().encode(), np.uint8)
        own = {"description": description, "precedence": self.precedence}
        return to_npz({"format_version": np.array(FORMAT_VERSION), **own, **self.predictor.arrays})

    @classmethod
    def from_bytes(cls, artifact: bytes) -> "Model":
        arrays = from_npz(artifact)
        if (version := int(arrays["format_version"])) > FORMAT_VERSION:
            raise Conflict(
                "unknown_format",
                f"The model is stored in format {version}, and this program reads up to "
                f"{FORMAT_VERSION}. Upgrade Woodlot.",
            )
        description = Description.model_validate_json(arrays["description"].tobytes())
        kind = TreeEnsemble if "nodes" in arrays else NetworkEnsemble
        return cls(description, kind.from_arrays(arrays), arrays["precedence"])
