"""A bundle: one checksummed file that carries a model from one installation to another.

It is MAGIC, a version of two bytes, the SHA-256 of all the rest, and an uncompressed .npz file with
nothing pickled. That holds the arrays of the model, of its drift reference and of its saved scores,
each under a prefix, and a manifest as JSON. A bundle is stored data: every later release reads it.
"""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from service.errors import Conflict, Invalid
from service.ml.evaluation.drift_reference import DriftReference
from service.ml.evaluation.saved_scores import SavedScores
from service.ml.exports import checking
from service.ml.features.level_rates import NO_CROSS_FIT
from service.ml.model import Model
from service.ml.predictors.bags import NO_BAGS
from service.runtime.arrays import from_npz, to_npz

MAGIC, VERSION = b"\x89WOODLOT BUNDLE\n", 1
_VERSION_AT = slice(len(MAGIC), len(MAGIC) + 2)
_DIGEST_AT = slice(_VERSION_AT.stop, _VERSION_AT.stop + 32)


class Bundle(NamedTuple):
    """A bundle's contents. The manifest is JSON, which the caller writes and checks."""

    model: Model
    drift_reference: DriftReference
    saved_scores: SavedScores
    manifest: bytes

    def to_bytes(self) -> bytes:
        """The file. Nothing in it can be matched to a row of the training data."""
        parts = {
            "model": self.model.to_bytes(),
            "drift": self.drift_reference.to_bytes(),
            "scores": _anonymous(self.saved_scores).to_bytes(),
        }
        arrays = {
            f"{prefix}/{name}": values
            for prefix, stored in parts.items()
            for name, values in from_npz(stored).items()
        }
        return sealed(to_npz(arrays | {"manifest": np.frombuffer(self.manifest, np.uint8)}))

    @classmethod
    def from_bytes(cls, file: bytes) -> "Bundle":
        """Reads a file that may be damaged or hostile. Raises `Invalid`, naming the cause."""
        payload = payload_of(file)
        with refusing_damage():
            entries = zipfile.ZipFile(io.BytesIO(payload)).infolist()
            # Otherwise a small file could unpack to any size.
            checking.require(sum(entry.file_size for entry in entries) <= len(payload), "its size")
            arrays = from_npz(payload)

            def part(prefix: str) -> bytes:
                names = (name for name in arrays if name.startswith(prefix))
                return to_npz({name.removeprefix(prefix): arrays[name] for name in names})

            try:
                model = Model.from_bytes(part("model/"))
            except Conflict:
                raise _newer() from None
            checking.check_model(model)
            drift_reference = DriftReference.from_bytes(part("drift/"))
            checking.check_drift_reference(drift_reference, model)
            saved_scores = SavedScores.from_bytes(part("scores/"))
            checking.check_saved_scores(saved_scores, len(model.classes))
            return cls(
                model, drift_reference, _anonymous(saved_scores), arrays["manifest"].tobytes()
            )


def _anonymous(saved: SavedScores) -> SavedScores:
    """Without the rows' hashes and numbers, and with the scores out of the rows' order."""
    orders = {rows: np.lexsort((s.labels, *s.probabilities.T)) for rows, s in saved.scored.items()}
    nothing = np.zeros(0, np.int64)
    return SavedScores(
        scored={rows: saved.scored[rows].where(order) for rows, order in orders.items()},
        margins={rows: saved.margins[rows][order] for rows, order in orders.items()},
        fingerprints=nothing,
        sample=nothing,
        sample_bags=NO_BAGS,
        held_out=nothing,
        sample_cross_fit=NO_CROSS_FIT,
    )


def sealed(payload: bytes) -> bytes:
    """Puts the magic bytes, the version and the checksum before an .npz file."""
    version = VERSION.to_bytes(2)
    return MAGIC + version + hashlib.sha256(version + payload).digest() + payload


def payload_of(file: bytes) -> bytes:
    """The .npz file in a bundle, once its checksum and version have been checked."""
    if not file.startswith(MAGIC):
        detail = "The file is not a Woodlot bundle. Export the model with `format=bundle`: "
        raise Invalid("not_a_bundle", detail + "ONNX and joblib files cannot be imported.")
    version, payload = file[_VERSION_AT], file[_DIGEST_AT.stop :]
    if hashlib.sha256(version + payload).digest() != file[_DIGEST_AT]:
        detail = (
            "The bundle is damaged or cut short: it does not match its checksum. Copy it again."
        )
        raise Invalid("damaged_bundle", detail)
    if int.from_bytes(version) > VERSION:
        raise _newer()
    return payload


def _newer() -> Invalid:
    return Invalid("newer_bundle", "The bundle was made by a newer Woodlot. Upgrade this one.")


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turns any failure to make sense of a bundle into a refusal. A file can fail in every way."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        if isinstance(error, Invalid) and error.code == "newer_bundle":
            raise
        cause = str(error).partition("\n")[0][:200]
        detail = (
            f"The bundle is damaged or was altered, so it was not imported (at fault: {cause})."
        )
        raise Invalid("damaged_bundle", detail) from None
