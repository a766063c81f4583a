"""A few floats that a kernel adds, multiplies or divides with one instruction.

numba vectorises only long loops, and a Shapley value needs the same few steps at a handful of
points. LLVM turns these vectors into whatever instructions the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 4
_IN_LLVM = ir.VectorType(ir.DoubleType(), WIDTH)
_OPERATIONS = {operator.add: "fadd", operator.mul: "fmul", operator.truediv: "fdiv"}


class _VectorType(types.Type):  # type: ignore[misc]
    """numba's name for WIDTH floats."""


_VECTOR = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IN_LLVM))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    first = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(first, _IN_LLVM.as_pointer()), [row])


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, row: Any) -> Any:
    """One row of a contiguous float64 array of shape (rows, WIDTH). Bounds are not checked."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return _VECTOR(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """Writes a row of such an array."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.int64, _VECTOR), generate


@intrinsic  # type: ignore[untyped-decorator]
def repeated(_: Any, number: Any) -> Any:
    """A vector of one number."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = ir.Constant(_IN_LLVM, None)
        for lane in range(WIDTH):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _VECTOR(types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's numbers, added in pairs."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        sums = [builder.extract_element(arguments[0], ir.IntType(32)(n)) for n in range(WIDTH)]
        while half := len(sums) // 2:
            sums = list(map(builder.fadd, sums[:half], sums[half:]))
        return sums[0]

    return types.float64(_VECTOR), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return _VECTOR(_VECTOR, _VECTOR), generate

    @overload(operation)
    def of_vectors(left, right):  # type: ignore[no-untyped-def]
        # numba wants this signature and the lambda's to be the same, annotations included.
        return (lambda left, right: apply(left, right)) if left == right == _VECTOR else None


for _operation, _instruction in _OPERATIONS.items():
    _define(_operation, _instruction)
