"""Three machine instructions that numba has no words for.

Each function says in Python what its instruction does.
"""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from whytree.core.arrays import Array, Floats


def float_at(address: int) -> float:
    return ctypes.c_double.from_address(int(address)).value


def prefetch(array: Array, row: int) -> None:
    """Start loading `array[row]` into the cache."""


def add_four(array: Floats, place: int, amounts: tuple[float, float, float, float]) -> None:
    """Add to four neighbours in a contiguous array, in one instruction."""
    array.reshape(-1)[place : place + 4] += amounts


def _emit_float_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(builder.inttoptr(arguments[0], ir.DoubleType().as_pointer()), align=1)


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    address = builder.gep(builder.bitcast(array.data, byte), [offset])
    kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
    for_reading, keep_close, is_data = word(0), word(3), word(1)
    instruction = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(instruction, [address, for_reading, keep_close, is_data])
    return context.get_dummy_value()


def _emit_add_four(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    four = ir.VectorType(ir.DoubleType(), 4)
    amounts = four(None)
    for lane in range(4):
        amount = builder.extract_value(arguments[2], lane)
        amounts = builder.insert_element(amounts, amount, ir.IntType(32)(lane))
    target = builder.bitcast(builder.gep(array.data, [arguments[1]]), four.as_pointer())
    builder.store(builder.fadd(builder.load(target, align=8), amounts), target, align=8)
    return context.get_dummy_value()


type_callable(float_at)(lambda _: lambda address: types.float64)
type_callable(prefetch)(lambda _: lambda array, row: types.none)
type_callable(add_four)(lambda _: lambda array, place, amounts: types.none)
lower_builtin(float_at, types.int64)(_emit_float_at)
lower_builtin(prefetch, types.Array, types.Integer)(_emit_prefetch)
lower_builtin(add_four, types.Array, types.int64, types.UniTuple)(_emit_add_four)
