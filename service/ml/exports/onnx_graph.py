"""A model as an ONNX graph of standard operators, from raw columns to calibrated probabilities.

It follows the service step by step: values become bins, and each row steps down all the trees by
looking its bin up in the node's set. ONNX's own tree operator has no such sets.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
from onnx import TensorProto, helper, numpy_helper

from service import __version__
from service.errors import Invalid, listed
from service.ml.features.binning import MISSING_BIN, Bins
from service.ml.features.levels import TRUTHS, UNSEEN
from service.ml.features.schema import Feature, Schema
from service.ml.model import Model
from service.ml.predictors.calibration import Calibration, Sigmoid
from service.ml.predictors.networks.ensemble import NetworkEnsemble
from service.ml.predictors.scorecard import ScorecardTrees
from service.ml.predictors.trees.averaged import AveragedTrees
from service.ml.predictors.trees.ensemble import TreeEnsemble
from service.reading.values.texts import NONE_MARKER, missing_markers, missing_numbers, number_key
from service.runtime.arrays import Array

MOST_BYTES = 2**31 - 2**24  # Of one protocol buffer.
OUTPUT = "probabilities"


class Graph:
    """`graph.Add(a, b)` adds a node and names its result. What is not a name becomes a constant."""

    def __init__(self, taken: list[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in taken))

    def constant(self, value: Any) -> str:
        """Adds a constant tensor, and returns its name."""
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __getattr__(self, operator: str) -> Any:
        def add(*inputs: Any, **attributes: Any) -> str:
            names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
            result = f"{self._prefix}n{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, names, [result], **attributes))
            return result

        return add

    def last_at_or_below(self, column: str, points: Array) -> str:
        """int64 (rows, 1): the position of the last point at or below each value, or else -1."""
        passed = self.Cast(self.GreaterOrEqual(column, points), to=TensorProto.INT64)
        return str(self.Sub(self.ReduceSum(passed, [1]), 1))


def to_onnx(model: Model) -> bytes:
    """The bytes of an ONNX file with one input for each feature."""
    schema, predictor = model.description.inputs, model.predictor
    if dates := [feature.name for feature in schema.features if feature.type == "date"]:
        detail = f"ONNX cannot read dates, which {listed(dates)} holds. Export as joblib, or train "
        raise Invalid.at("not_exportable", detail + "without that feature.", dates[0])
    if sum(array.nbytes for array in predictor.arrays.values()) > MOST_BYTES:
        raise Invalid("not_exportable", "An ONNX file holds at most 2 GB. Export as joblib.")
    graph = Graph(schema.names)
    binned = [_bins(graph, schema, at, predictor.bins) for at in range(len(schema.features))]
    shares = _SHARES[predictor.kind](graph, predictor, schema, binned)
    if calibration := model.description.calibration:
        shares = _calibrated(graph, calibration, shares, len(model.classes))
    if population := model.description.population:
        shares = _normalised(graph, graph.Mul(shares, population))
    output = OUTPUT + "_" * (OUTPUT in schema.names)
    graph.nodes.append(helper.make_node("Identity", [shares], [output]))

    def kind(feature: Feature) -> int:
        return TensorProto.STRING if feature.type == "categorical" else TensorProto.DOUBLE

    inputs = [helper.make_tensor_value_info(f.name, kind(f), ["rows", 1]) for f in schema.features]
    result = helper.make_tensor_value_info(output, TensorProto.DOUBLE, ["rows", len(model.classes)])
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "woodlot", inputs, [result], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)],
        ir_version=8,
        producer_name="woodlot",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {"classes": orjson.dumps(model.classes).decode()})
    return bytes(exported.SerializeToString())


def _bins(graph: Graph, schema: Schema, at: int, bins: Bins) -> str:
    """int64 (rows, 1)."""
    feature, (points, point_bins) = schema.features[at], bins.of(at)
    markers = missing_markers(schema.options.missing)
    if feature.type == "numeric":
        is_missing = graph.IsNaN(feature.name)
        for code in missing_numbers(markers):
            is_missing = graph.Or(is_missing, graph.Equal(feature.name, code))
        value_bins = graph.Gather(
            point_bins.astype(np.int64), graph.last_at_or_below(feature.name, points)
        )
        return str(graph.Where(is_missing, MISSING_BIN, value_bins))
    # ONNX matches text exactly, so the likely spellings are listed.
    texts = {*feature.levels, *markers, *TRUTHS, NONE_MARKER, "NaN", "NaT", *schema.options.missing}
    texts |= {number + end for text in texts if (number := number_key(text)) for end in ("", ".0")}
    spellings = sorted(
        {form for text in texts for form in (text, text.lower(), text.upper(), text.title())}
    )
    finder = feature.level_finder(markers)
    bin_of = dict(zip(points.tolist(), point_bins.tolist(), strict=True))
    unseen_bin = int(bins.unseen_bins[at])
    codes = {text: code for text in spellings if (code := finder.find(text)) != UNSEEN}
    return str(
        graph.LabelEncoder(
            feature.name,
            domain="ai.onnx.ml",
            keys_strings=list(codes),
            values_int64s=[
                MISSING_BIN if np.isnan(c) else bin_of.get(c, unseen_bin) for c in codes.values()
            ],
            default_int64=unseen_bin,
        )
    )


def _trees(graph: Graph, trees: TreeEnsemble, schema: Schema, columns: list[str]) -> str:
    forest, binned = trees.forest, graph.Concat(*columns, axis=1)
    left, feature, bin_set, output = (
        graph.constant(forest.nodes[name].astype(np.int32))
        for name in ("left", "feature", "bin_set", "output")
    )
    set_bytes = graph.constant(forest.bin_sets.view(np.uint8))
    bits = graph.constant(2 ** np.arange(8, dtype=np.int32))
    two, eight, per_set = (graph.constant(np.int32(number)) for number in (2, 8, 32))
    binned = graph.Cast(binned, to=TensorProto.INT32)
    byte_of, bit_of = graph.Div(binned, eight), graph.Gather(bits, graph.Mod(binned, eight))
    shape = graph.Concat(graph.Shape(binned, end=1), [len(forest.roots)], axis=0)
    nodes = graph.Expand(forest.roots.astype(np.int32), shape)
    level = forest.roots
    while len(level := level[forest.nodes["left"][level] != level]):
        tested = graph.Gather(feature, nodes)
        place = graph.Add(
            graph.Mul(graph.Gather(bin_set, nodes), per_set),
            graph.GatherElements(byte_of, tested, axis=1),
        )
        byte = graph.Cast(graph.Gather(set_bytes, place), to=TensorProto.INT32)
        goes_right = graph.Mod(graph.Div(byte, graph.GatherElements(bit_of, tested, axis=1)), two)
        nodes = graph.Add(graph.Gather(left, nodes), goes_right)
        level = np.concatenate([forest.nodes["left"][level], forest.nodes["left"][level] + 1])
    outputs = graph.Gather(forest.outputs, graph.Gather(output, nodes))
    sums = graph.ReduceSum(graph.Mul(outputs, forest.weights[:, None]), [1], keepdims=0)
    return (
        _normalised(graph, sums)
        if trees.intercept is None
        else str(graph.Softmax(graph.Add(sums, trees.intercept)))
    )


def _normalised(graph: Graph, sums: str) -> str:
    return str(graph.Div(sums, graph.ReduceSum(sums, [1])))


def _design(graph: Graph, ensemble: NetworkEnsemble, schema: Schema, binned: list[str]) -> str:
    design, blocks = ensemble.design, []
    for at, (name, bins) in enumerate(zip(schema.names, binned, strict=True)):
        inputs = np.flatnonzero(design.owners == at)
        block = graph.Gather(
            (design.case_input[at][:, None] == inputs) * 1.0, graph.Squeeze(bins, [1])
        )
        if design.number_input[at] in inputs:
            value = graph.Where(
                graph.Less(bins, ensemble.bins.counts[at]), name, design.centres[at]
            )
            centred = graph.Sub(graph.Clip(value, *design.limits[at]), design.centres[at])
            block = graph.Add(
                block, graph.Mul(centred, (inputs == design.number_input[at]) / design.scales[at])
            )
        blocks.append(block)
    return str(graph.Concat(*blocks, axis=1))


def _networks(graph: Graph, ensemble: NetworkEnsemble, schema: Schema, binned: list[str]) -> str:
    inputs = _design(graph, ensemble, schema, binned)
    hidden, last, votes, voting_order = ensemble.networks

    def through(layer: Array, values: str) -> Any:
        """(members, rows, units)"""
        return graph.Add(graph.MatMul(values, layer[:, :-1]), layer[:, -1:])

    scores = through(last, graph.Max(through(hidden, inputs), 0.0) if hidden.size else inputs)
    if len(voting_order):
        chosen = graph.ArgMax(graph.Gather(scores, voting_order, axis=2), axis=2, keepdims=0)
        outputs = graph.Gather(np.eye(len(voting_order))[voting_order], chosen)
    else:
        outputs = graph.Softmax(scores)
    return _normalised(
        graph, graph.ReduceSum(graph.Mul(outputs, votes[:, None, None]), [0], keepdims=0)
    )


_SHARES: dict[str, Callable[[Graph, Any, Schema, list[str]], str]] = {
    TreeEnsemble.kind: _trees,
    AveragedTrees.kind: _trees,
    ScorecardTrees.kind: _trees,
    NetworkEnsemble.kind: _networks,
}
"""By kind of predictor: adds the nodes that turn each feature's bins into raw shares."""


def _calibrated(graph: Graph, calibration: Calibration, shares: str, n_classes: int) -> str:
    if isinstance(calibration, Sigmoid):
        logs = graph.Mul(graph.Log(graph.Add(shares, calibration.floor)), calibration.power)
        scores = graph.Add(
            graph.Add(logs, graph.Mul(shares, calibration.slope)), calibration.biases
        )
        return str(graph.Softmax(scores))
    rates = []
    lines = zip(map(np.array, calibration.shares), map(np.array, calibration.rates), strict=True)
    for label, (x, y) in enumerate(lines, n_classes - len(calibration.shares)):
        share = graph.Clip(graph.Gather(shares, [label], axis=1), x[0], x[-1])
        piece = graph.last_at_or_below(share, x)
        slopes = np.append(np.diff(y) / np.diff(x), 0)
        rise = graph.Mul(graph.Sub(share, graph.Gather(x, piece)), graph.Gather(slopes, piece))
        rates.append(graph.Add(graph.Gather(y, piece), rise))
    if len(rates) == 1:
        rates.insert(0, graph.Sub(1.0, rates[0]))
    return _normalised(graph, graph.Concat(*rates, axis=1))
