"""Hands our trees to the shap package. They must split on numbers only, with none missing."""

import numpy as np


def for_shap(predictor, label):
    """An explainer that takes binned rows."""
    import shap

    forest, trees = predictor.forest, []
    ends = [*forest.roots[1:], len(forest.nodes)]
    for root, end, weight in zip(
        forest.roots, ends, forest.weights / forest.weights.sum(), strict=True
    ):
        nodes, cover = forest.nodes[root:end], forest.cover[root:end].astype(float)
        left = nodes["left"].astype(int) - int(root)
        is_leaf, reach = left == np.arange(len(nodes)), np.ones(len(nodes))
        for parent in np.flatnonzero(~is_leaf):
            children = slice(left[parent], left[parent] + 2)
            reach[children] = reach[parent] * cover[children] / cover[children].sum()
        trees.append(
            {
                "children_left": np.where(is_leaf, -1, left),
                "children_right": np.where(is_leaf, -1, left + 1),
                "children_default": np.where(is_leaf, -1, left),
                "features": np.where(is_leaf, -2, nodes["feature"].astype(int)),
                "thresholds": nodes["bin_set"] // 2 - 0.5,
                "values": weight * forest.outputs[nodes["output"], label : label + 1],
                "node_sample_weight": reach,
            }
        )
    return shap.TreeExplainer({"trees": trees})
