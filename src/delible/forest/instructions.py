"""The LLVM instructions behind `lanes.py`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from delible.compute.vectors import Vector, address_of, splatter
from delible.forest.lanes import LANES, RANK_SHIFT

_FLOATS, splat = Vector(types.float64, LANES), splatter(LANES)
_F64, _I64, _I32 = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), ir.IntType(64), ir.IntType(32)))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            builder.bitcast(address_of(context, builder, array, *arguments), _F64.as_pointer()), align=8
        )

    return _FLOATS(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Into 32-bit integers, the lanes must be whole numbers that fit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = builder.fptosi(arguments[2], _I32) if array.dtype == types.int32 else arguments[2]
        address = address_of(context, builder, array, *arguments[:2])
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)

    return types.void(array, types.int64, _FLOATS), emit


@intrinsic
def gather(_: Any, array: Any, at: Any, columns: Any) -> Any:
    """The elements at `at` plus each of a tuple of `columns`, as float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = address_of(context, builder, array, *arguments[:2])
        lanes = ir.VectorType(context.get_value_type(array.dtype), LANES)(ir.Undefined)
        for lane, column in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            lanes = builder.insert_element(lanes, builder.load(builder.gep(row, [column])), _I32.element(lane))
        return lanes if lanes.type == _F64 else builder.fpext(lanes, _F64)

    return _FLOATS(array, types.int64, columns), emit


@intrinsic
def power_below(_: Any, lanes: Any) -> Any:
    """The greatest power of two that is no more than each positive, normal value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.and_(builder.bitcast(arguments[0], _I64), _I64([0x7FF << 52] * LANES)), _F64)

    return _FLOATS(_FLOATS), emit


@intrinsic
def rank(_: Any, lanes: Any) -> Any:
    """Each value's signed place among all float64 values, shifted down. It rises much as the logarithm does."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _I64)
        size = builder.and_(bits, _I64([2**63 - 1] * LANES))
        place = builder.select(builder.icmp_signed("<", bits, _I64(None)), builder.sub(_I64(None), size), size)
        # AVX2 cannot convert an int64, but a small one can be added to the bits of 1.5 × 2⁵².
        magic = _F64([1.5 * 2.0**52] * LANES)
        total = builder.add(builder.ashr(place, _I64([RANK_SHIFT] * LANES)), builder.bitcast(magic, _I64))
        return builder.fsub(builder.bitcast(total, _F64), magic)

    return _FLOATS(_FLOATS), emit


@intrinsic
def move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` elements, which may overlap, from `source[start]` to `target[to]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ends = (
            address_of(context, builder, target, *arguments[:2]),
            address_of(context, builder, source, *arguments[2:4]),
        )
        cgutils.raw_memmove(builder, *ends, arguments[4], context.get_abi_sizeof(context.get_data_type(target.dtype)))

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@intrinsic
def clear(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Zero `count` elements from `array[start]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        size = _I64.element(context.get_abi_sizeof(context.get_data_type(array.dtype)))
        cgutils.memset(builder, address_of(context, builder, array, *arguments[:2]), builder.mul(arguments[2], size), 0)

    return types.void(array, types.int64, types.int64), emit
