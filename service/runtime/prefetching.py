"""Lets a kernel ask for memory some time before it needs it. numba has no word for that."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

READ, INTO_EVERY_CACHE, DATA = 0, 3, 1  # The last arguments of `llvm.prefetch`.


def _prefetch(_typing: Any, array: Any, position: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (READ, INTO_EVERY_CACHE, DATA)]
        shape = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(hint, [address, *flags])

    return types.void(array, types.uint64), generate


prefetch: Any = intrinsic(_prefetch)
"""`prefetch(array, position)`, with a flat position. It is only a hint, and changes no result."""
