"""The Open Inference Protocol's tensors, as JSON or as raw bytes after the JSON."""

import math
import struct
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, Field, NonNegativeInt

from service import __version__
from service.errors import Invalid, listed
from service.ml.features.schema import Feature

HEADER_LENGTH = "Inference-Header-Content-Length"
# The NumPy dtype of each of the protocol's fixed-size datatypes.
DATATYPES = (
    {"BOOL": "?"}
    | {f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)}
    | {
        f"{sign}INT{8 * size}": f"<{'u' if sign else 'i'}{size}"
        for sign in ("", "U")
        for size in (1, 2, 4, 8)
    }
)
Parameters = Annotated[dict[str, Any] | None, Field(description="Extensions, such as binary data.")]


class TensorMetadata(BaseModel):
    """A tensor's name, type and shape."""

    name: str = Field(description="For an input, the feature.")
    datatype: str = Field(description="Such as `FP64`, `INT64`, `BOOL` or `BYTES`.")
    shape: list[int] = Field(description="-1 stands for the number of rows.")


class Tensor(TensorMetadata):
    """A tensor. NaN, null and empty text are missing."""

    shape: list[NonNegativeInt] = Field(
        fail_fast=True, description="`[n]` or `[n, 1]`; or `[n, features]` for a matrix."
    )
    data: list[Any] | None = Field(None, description="Row by row, unless it follows as raw bytes.")
    parameters: Parameters = None


class WantedOutput(BaseModel):
    """An output to return."""

    name: str = Field(description="`probabilities` or `labels`.")
    parameters: Parameters = None


class InferenceRequest(BaseModel):
    """One tensor for each feature or, if all are numbers, one matrix in the metadata's order."""

    id: str | None = Field(None, description="Returned in the answer.")
    inputs: list[Tensor] = Field(min_length=1, fail_fast=True, description="The tensors.")
    outputs: Annotated[list[WantedOutput], Field(fail_fast=True)] | None = Field(
        None, description="Each at most once. Default: both."
    )
    parameters: Parameters = None


class InferenceAnswer(BaseModel):
    """The outputs. `parameters.warnings` has any warnings, as JSON text."""

    id: str | None = Field(None, description="The request's.")
    model_name: str = Field(description="The name that was asked for.")
    model_version: str = Field(description="The id of the model that was used.")
    outputs: list[Tensor] = Field(
        description="`probabilities`, in the order of the classes, and `labels`."
    )
    parameters: Parameters = None


class InferenceError(BaseModel):
    """The protocol's form of an error."""

    error: str = Field(description="The cause, and how to mend it.")

    @classmethod
    def of(cls, status: int, detail: str) -> "InferenceError":
        """Builds the error body for a failure. The protocol has no field for the status."""
        return cls(error=detail)


class Ready(BaseModel):
    """The answer to a check that passed."""

    ready: bool = Field(True, description="Always true: a failed check is an error.")


class ModelReady(Ready):
    """The answer for a model that can score."""

    name: str = Field(description="The name that was asked for.")


class Live(BaseModel):
    """The answer of a living process."""

    live: bool = Field(True, description="Always true.")


class ServerMetadata(BaseModel):
    """What this server is."""

    name: str = Field("woodlot", description="Its name.")
    version: str = Field(__version__, description="Its version.")
    extensions: list[str] = Field(
        ["binary_tensor_data"], description="What it adds to the protocol."
    )


class ModelMetadata(BaseModel):
    """What a model takes and gives."""

    name: str = Field(description="The name that was asked for.")
    versions: list[str] = Field(description="The id of the model that it stands for.")
    platform: str = Field("woodlot", description="What serves it.")
    inputs: list[TensorMetadata] = Field(description="The features, in a matrix's order.")
    outputs: list[TensorMetadata] = Field(description="`probabilities` and `labels`.")
    classes: list[str] = Field(description="The order of the probabilities.")


def _invalid_tensor(tensor: TensorMetadata, complaint: str) -> Invalid:
    return Invalid.at(
        "invalid_request", f"The tensor {tensor.name[:100]!r} {complaint}.", tensor.name[:100]
    )


def rows_of(
    request: InferenceRequest, raw: bytes, features: list[Feature], most_rows: int
) -> list[dict[str, Any]]:
    """Converts the input tensors to one dictionary for each row.

    `raw` is the binary data that followed the JSON, which the tensors consume in order.
    """
    names, columns, offset = [feature.name for feature in features], dict[str, list[Any]](), 0
    for tensor in request.inputs:
        if not 1 <= len(tensor.shape) <= 2 or tensor.shape[0] > most_rows:
            raise _invalid_tensor(
                tensor, f"must have one or two dimensions, and at most {most_rows:,} rows"
            )
        size = (tensor.parameters or {}).get("binary_data_size")
        if isinstance(size, int):
            values, offset = _from_bytes(tensor, raw[offset : offset + size]), offset + size
        else:
            values = [
                v for row in tensor.data or () for v in (row if isinstance(row, list) else [row])
            ]
        if len(values) != math.prod(tensor.shape):
            raise _invalid_tensor(
                tensor, f"has {len(values):,} values, which does not fit its shape"
            )
        if tensor.datatype in ("FP16", "FP32") and all(type(value) is float for value in values):
            values = _shortest_decimals(values, DATATYPES[tensor.datatype])
        width, is_only_tensor = math.prod(tensor.shape[1:]), len(request.inputs) == 1
        if is_only_tensor and width == len(names) and all(f.type == "numeric" for f in features):
            columns = {name: values[position::width] for position, name in enumerate(names)}
        elif width == 1 and tensor.name not in columns:
            columns[tensor.name] = values
        else:
            raise _invalid_tensor(
                tensor, "is repeated, or is neither one feature nor a matrix of all-numeric ones"
            )
    if offset != len(raw) or len(set(map(len, columns.values()))) > 1:
        raise Invalid(
            "invalid_request", "The tensors differ in rows, or do not fill the bytes sent."
        )
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _shortest_decimals(values: list[float], dtype: str) -> list[float]:
    """Restores the decimals that a client meant by its low-precision floats.

    0.31 in single precision is 0.3100000024, which could fall on the other side of a split.
    """
    with np.errstate(over="ignore"):
        narrow = np.array(values).astype(dtype)
    decimals: list[float] = np.where(
        narrow == np.array(values), narrow.astype(str).astype(float), values
    ).tolist()
    return decimals


def _from_bytes(tensor: Tensor, raw: bytes) -> list[Any]:
    try:
        if tensor.datatype != "BYTES":
            return list(np.frombuffer(raw, DATATYPES[tensor.datatype]).tolist())
        texts, offset = [], 0
        while offset < len(raw):
            (length,) = struct.unpack_from("<I", raw, offset)
            texts.append(struct.unpack_from(f"{length}s", raw, offset + 4)[0].decode())
            offset += 4 + length
        return texts
    except (KeyError, ValueError, struct.error):
        raise _invalid_tensor(tensor, "has bytes that do not fit its datatype") from None


def answer_of(request: InferenceRequest, name: str, scored: dict[str, Any]) -> tuple[bytes, bytes]:
    """Encodes scores as the response's JSON, and any binary tensors that are to follow it."""
    probabilities, labels = scored["probabilities"], scored["labels"]
    available: dict[str, Any] = {
        "probabilities": {
            "datatype": "FP64",
            "shape": probabilities.shape,
            "data": probabilities.ravel(),
        },
        "labels": {"datatype": "BYTES", "shape": [len(labels)], "data": labels},
    }
    outputs, raw = [], b""
    offered = listed(list(available))
    for wanted in request.outputs or [WantedOutput(name=output) for output in available]:
        if wanted.name not in available:
            raise Invalid("invalid_request", f"The outputs are {offered}, each at most once.")
        output = {"name": wanted.name, **available.pop(wanted.name)}
        if (wanted.parameters or {}).get(
            "binary_data", (request.parameters or {}).get("binary_data_output")
        ):
            data = output.pop("data")
            texts = (struct.pack("<I", len(text)) + text for text in map(str.encode, labels))
            tensor_bytes = b"".join(texts) if data is labels else data.astype("<f8").tobytes()
            output["parameters"], raw = {"binary_data_size": len(tensor_bytes)}, raw + tensor_bytes
        outputs.append(output)
    answer = {
        "id": request.id or "",
        "model_name": name,
        "model_version": scored["model"],
        "outputs": outputs,
    }
    if scored["warnings"]:
        answer["parameters"] = {"warnings": orjson.dumps(scored["warnings"]).decode()}
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY), raw
