"""The instructions that the forest needs beyond `compute.simd`. A lane holds one candidate feature."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from delible.compute.simd import LANES, Vector

#: A value's rank leaves out this many low bits, so that it is a whole number that a float64 holds.
RANK_SHIFT = 12

_FLOATS = Vector(types.float64)
_F64, _I64, _I32 = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), ir.IntType(64), ir.IntType(32)))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


@intrinsic
def gather(_: Any, array: Any, at: Any, columns: Any) -> Any:
    """The elements at `at + columns`, as float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = _address(context, builder, array, *arguments[:2])
        lanes = ir.VectorType(context.get_value_type(array.dtype), LANES)(ir.Undefined)
        for lane in map(_I32.element, range(LANES)):
            value = builder.load(builder.gep(row, [builder.extract_element(arguments[2], lane)]))
            lanes = builder.insert_element(lanes, value, lane)
        return lanes if lanes.type == _F64 else builder.fpext(lanes, _F64)

    return _FLOATS(array, types.int64, columns), emit


@intrinsic
def floor(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_F64, [_F64]), "llvm.floor.v8f64")
        return builder.call(function, arguments)

    return _FLOATS(_FLOATS), emit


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
def store_indices(_: Any, pointer: Any, at: Any, lanes: Any) -> Any:
    """Write whole numbers below 2³¹ to eight 32-bit integers on the stack."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), _I32.as_pointer())
        builder.store(builder.fptosi(arguments[2], _I32), address, align=4)

    return types.void(pointer, types.int64, _FLOATS), emit


@intrinsic
def move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` elements, which may overlap, from `source[start]` to `target[to]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ends = _address(context, builder, target, *arguments[:2]), _address(context, builder, source, *arguments[2:4])
        cgutils.raw_memmove(builder, *ends, arguments[4], context.get_abi_sizeof(context.get_data_type(target.dtype)))

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@intrinsic
def clear(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Zero `count` elements from `array[start]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        size = _I64.element(context.get_abi_sizeof(context.get_data_type(array.dtype)))
        cgutils.memset(builder, _address(context, builder, array, *arguments[:2]), builder.mul(arguments[2], size), 0)

    return types.void(array, types.int64, types.int64), emit
