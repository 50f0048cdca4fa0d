"""Intrinsics: CPU instructions that numba lacks. Each function's body is its Python equivalent."""

import ctypes
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.compiling import inlined

FLOAT_BYTES = 8
LANES = 16
_SWAPPING = threading.Lock()


def float_at(address: int) -> float:
    return ctypes.c_double.from_address(int(address)).value


def float_among(address: int, place: int) -> float:
    """Read a float from a contiguous run. Unlike `float_at`, a loop over this is vectorised."""
    return float_at(address + FLOAT_BYTES * place)


def count_below(array: Floats, place: int, value: float) -> int:
    """Count how many of `LANES` adjacent floats are below `value`, in one vector comparison."""
    return int((array[place : place + LANES] < value).sum())


def prefetch_at(address: int) -> None:
    """Start loading an address into the CPU cache. It need not be valid."""


@inlined
def prefetch(array: Array, row: int) -> None:
    prefetch_at(int(np.int64(array.ctypes.data)) + int(np.int64(row)) * array.strides[0])


def add_four(array: Floats, place: int, addends: tuple[float, float, float, float]) -> None:
    """Add to four adjacent floats, in one vector instruction."""
    array.reshape(-1)[place : place + 4] += addends


def load_shared(array: Ints, place: int) -> int:
    """Read an int64 that other threads change, and see all that they wrote before they did."""
    return int(array[place])


def compare_and_swap(array: Ints, place: int, expected: int, wanted: int) -> bool:
    """Store `wanted` if the int64 is still `expected`, in one atomic step."""
    with _SWAPPING:
        is_expected = bool(array[place] == expected)
        array[place] = wanted if is_expected else array[place]
    return is_expected


def _emit_float_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(builder.inttoptr(arguments[0], ir.DoubleType().as_pointer()), align=1)


def _emit_float_among(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    floats = builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())
    return builder.load(builder.gep(floats, [arguments[1]], inbounds=True), align=1)


def _emit_count_below(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    vector = ir.VectorType(ir.DoubleType(), LANES)
    values = _vector_of(builder, [arguments[2]] * LANES)
    source = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
    is_below = builder.fcmp_ordered("<", builder.load(source, align=8), values)
    return builder.ctpop(builder.zext(builder.bitcast(is_below, ir.IntType(LANES)), ir.IntType(64)))


def _emit_prefetch_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    address = builder.inttoptr(arguments[0], byte)
    kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
    for_reading, keep_close, is_data = word(0), word(3), word(1)
    instruction = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(instruction, [address, for_reading, keep_close, is_data])
    return context.get_dummy_value()


def _emit_add_four(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    addends = _vector_of(builder, [builder.extract_value(arguments[2], at) for at in range(4)])
    target = builder.bitcast(builder.gep(array.data, [arguments[1]]), addends.type.as_pointer())
    builder.store(builder.fadd(builder.load(target, align=8), addends), target, align=8)
    return context.get_dummy_value()


def _emit_load_shared(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.load_atomic(builder.gep(array.data, [arguments[1]]), "acquire", 8)


def _emit_compare_and_swap(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    target = builder.gep(array.data, [arguments[1]])
    return builder.extract_value(builder.cmpxchg(target, *arguments[2:], "seq_cst", "seq_cst"), 1)


def _vector_of(builder: Any, floats: list[Any]) -> Any:
    vector = ir.VectorType(ir.DoubleType(), len(floats))(None)
    for lane, value in enumerate(floats):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


type_callable(float_among)(lambda _: lambda address, place: types.float64)
type_callable(count_below)(lambda _: lambda array, place, value: types.int64)
type_callable(float_at)(lambda _: lambda address: types.float64)
type_callable(prefetch_at)(lambda _: lambda address: types.none)
type_callable(add_four)(lambda _: lambda array, place, addends: types.none)
type_callable(load_shared)(lambda _: lambda array, place: types.int64)
type_callable(compare_and_swap)(lambda _: lambda array, place, expected, wanted: types.boolean)
lower_builtin(load_shared, types.Array, types.int64)(_emit_load_shared)
lower_builtin(compare_and_swap, types.Array, *[types.int64] * 3)(_emit_compare_and_swap)
lower_builtin(float_among, types.int64, types.int64)(_emit_float_among)
lower_builtin(count_below, types.Array, types.int64, types.float64)(_emit_count_below)
lower_builtin(float_at, types.int64)(_emit_float_at)
lower_builtin(prefetch_at, types.int64)(_emit_prefetch_at)
lower_builtin(add_four, types.Array, types.int64, types.UniTuple)(_emit_add_four)
