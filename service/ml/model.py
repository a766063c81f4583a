"""A fitted model: its probabilities, and its artifact of plain arrays and JSON."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from service.errors import Conflict, Invalid
from service.ml.features.encoder import Encoder
from service.ml.features.levels import find_class
from service.ml.features.novelty import Novelty
from service.ml.features.schema import Feature, Schema
from service.ml.predictors.base import Predictor
from service.ml.predictors.calibration import Calibration
from service.ml.predictors.explaining import Explainer
from service.ml.predictors.networks.ensemble import NetworkEnsemble
from service.ml.predictors.population import ClassWeights, probabilities_in
from service.ml.predictors.rowwise import likeliest
from service.ml.predictors.scorecard import ScorecardTrees
from service.ml.predictors.trees.averaged import AveragedTrees
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.runtime.arrays import Array, from_npz, to_npz

FORMAT_VERSION = 2  # Every earlier format is read too: what it lacks takes a default.
PREDICTORS: dict[str, type[Predictor]] = {
    predictor.kind: predictor
    for predictor in (TreeEnsemble, AveragedTrees, ScorecardTrees, NetworkEnsemble)
}


class Description(BaseModel):
    """The part of a model that is not arrays."""

    inputs: Schema
    target: Feature  # Its levels are the classes.
    positive: int | None
    calibration: Calibration | None
    population: ClassWeights = None


@dataclass(frozen=True)
class Model:
    """A predictor with its input schema and calibration: all that is needed to score a row.

    Rows go through `encoder` to a matrix, the predictor gives raw shares, and `calibrated` turns
    those into probabilities. `precedence` is the order in which classes win ties.
    """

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
        """(rows, classes): the probabilities that are served, for encoded rows."""
        return self.calibrated(self.predictor.predict(matrix, n_jobs=n_jobs))

    def calibrated(self, shares: Array) -> Array:
        """From raw shares to the probabilities that are served."""
        calibration = self.description.calibration
        of_sample = shares if calibration is None else calibration.apply(shares)
        return probabilities_in(self.description.population, of_sample)

    def label_of(self, name: str | None, role: str = "label") -> int:
        """The named class, or else the positive one."""
        if name is not None:
            return self.classes.index(find_class(name, self.classes, role))
        if self.description.positive is None:
            raise Invalid("not_applicable", f"The model has many classes, so name one in `{role}`.")
        return self.description.positive

    def explainer(self, label: int) -> Explainer:
        """The explainer of one class, which is made once as it takes a pass over the trees."""
        if label not in self.explainers:
            self.explainers[label] = self.predictor.explainer(label)
        return self.explainers[label]

    def labels(self, probabilities: Array) -> list[str]:
        """Each row's likeliest class."""
        classes = self.classes
        return [classes[chosen] for chosen in likeliest(probabilities, self.precedence).tolist()]

    def to_bytes(self) -> bytes:
        """The artifact: an .npz file with nothing pickled."""
        description = np.frombuffer(self.description.model_dump_json().encode(), np.uint8)
        header = {
            "format_version": np.array(FORMAT_VERSION),
            "kind": np.array(self.predictor.kind),
            "description": description,
            "precedence": self.precedence,
        }
        return to_npz(header | self.predictor.arrays)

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
        kind = str(arrays["kind"]) if "kind" in arrays else _kind_if_not_stored(arrays)
        return cls(description, PREDICTORS[kind].from_arrays(arrays), arrays["precedence"])


def _kind_if_not_stored(arrays: dict[str, Array]) -> str:
    """Format 1 stored no kind, and had only these two."""
    return TreeEnsemble.kind if "nodes" in arrays else NetworkEnsemble.kind
