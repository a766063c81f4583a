"""ONNX Runtime's own tree operator, given a scikit-learn forest of two classes."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper


def session_for(forest):
    trees = [member.tree_ for member in forest.estimators_]

    def joined(of_tree):
        return np.concatenate([of_tree(tree) for tree in trees])

    numbers = np.repeat(np.arange(len(trees)), [tree.node_count for tree in trees])
    nodes = joined(lambda t: np.arange(t.node_count))
    is_leaf = joined(lambda t: t.children_left < 0)
    operator = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["p"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=numbers.tolist(),
        nodes_nodeids=nodes.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=joined(lambda t: t.feature.clip(0)).tolist(),
        nodes_values=joined(lambda t: t.threshold).tolist(),
        nodes_truenodeids=joined(lambda t: t.children_left.clip(0)).tolist(),
        nodes_falsenodeids=joined(lambda t: t.children_right.clip(0)).tolist(),
        target_treeids=numbers[is_leaf].tolist(),
        target_nodeids=nodes[is_leaf].tolist(),
        target_ids=[0] * is_leaf.sum(),
        target_weights=(joined(lambda t: t.value[:, 0, 1])[is_leaf] / len(trees)).tolist(),
    )
    rows = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, forest.n_features_in_])
    graph = helper.make_graph(
        [operator], "forest", [rows], [helper.make_tensor_value_info("p", TensorProto.FLOAT, None)]
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(
        helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString(), options
    )
