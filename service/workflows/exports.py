"""Exports a model as a file that can score elsewhere."""

from typing import Literal

from service.workflows import bundles
from service.workflows.context import Context

Format = Literal["onnx", "joblib", "bundle"]


def export(context: Context, reference: str, kind: Format) -> tuple[str, bytes]:
    """Serialises a model in the format `kind`, and returns the file's name and content."""
    if kind == "bundle":
        model_id, content = bundles.export(context, reference)
        return f"{model_id}.{kind}", content
    from service.ml.exports import onnx_graph, portable  # onnx is slow to import.

    cached = context.models.get(reference)
    write = onnx_graph.to_onnx if kind == "onnx" else portable.to_joblib
    with context.db.block_writes():
        return f"{cached.id}.{kind}", write(cached.model)
