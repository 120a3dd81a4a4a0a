"""The LLVM instructions behind `simd.py`."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from delible.compute.simd import LANES

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ALIGNMENT = [_I32(4)] if binding.llvm_version_info < (22,) else []  # which masked loads and stores took until then


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype, self.lanes = dtype, lanes or 512 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _suffix(kind: Any) -> str:
    return f"v{kind.count}{_suffix(kind.element)}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _I32(0))
    return _shuffle(builder, first, [0] * lanes)


def address_of(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    if isinstance(kind, types.Array):
        assert kind.layout == "C"
        array = context.make_array(kind)(context, builder, array).data
    return builder.gep(array, [at])


def _place(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> tuple[Any, Any, Any]:
    """The vector type, address and lane mask that (array, at, count) stand for."""
    array, at, count = arguments[:3]
    vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)
    address = builder.bitcast(address_of(context, builder, signature.args[0], array, at), vector.as_pointer())
    mask = builder.icmp_signed("<", ir.VectorType(_I64, lanes)(list(range(lanes))), _splat(builder, count, lanes))
    return vector, address, mask


def _loader(lanes: int, result: Callable[[Any], Any]) -> Any:
    def load(_: Any, array: Any, at: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector, address, mask = _place(context, builder, signature, arguments, lanes)
            # Whole vectors skip the mask, which is slow where the processor has no masked loads.
            with builder.if_else(builder.icmp_signed(">=", arguments[2], _I64(lanes))) as (whole, part):
                with whole:
                    plain, plain_block = builder.load(address, align=4), builder.block
                with part:
                    name = f"llvm.masked.load.{_suffix(vector)}.p0"
                    masked = _call(builder, name, vector, address, *_ALIGNMENT, mask, vector(None))
                    masked_block = builder.block
            loaded = builder.phi(vector)
            loaded.add_incoming(plain, plain_block)
            loaded.add_incoming(masked, masked_block)
            wanted = context.get_value_type(signature.return_type)
            return loaded if wanted == vector else builder.fpext(loaded, wanted)

        return Vector(result(array.dtype))(array, types.int64, types.int64), emit

    return intrinsic(load)


#: load(array, at, count): 8 lanes, zero from lane `count` on. float32 is widened to float64.
load = _loader(LANES, lambda dtype: types.float64 if dtype == types.float32 else dtype)
#: load16(array, at, count): the same for 16 lanes that stay float32.
load16 = _loader(16, lambda dtype: dtype)


def _store_in_pieces(builder: Any, lanes: Any, address: Any, count: Any) -> None:
    """Half the lanes, then a quarter and so on, as the bits of `count` say: AVX2's masked store is very slow on AMD."""
    address = builder.bitcast(address, lanes.type.element.as_pointer())
    count = builder.select(builder.icmp_signed(">", count, _I64(0)), count, _I64(0))
    while half := lanes.type.count // 2:
        lower, upper = _shuffle(builder, lanes, range(half)), _shuffle(builder, lanes, range(half, 2 * half))
        taken = builder.and_(count, _I64(half))
        wanted = builder.icmp_signed("!=", taken, _I64(0))
        with builder.if_then(wanted):
            builder.store(lower, builder.bitcast(address, lower.type.as_pointer()), align=4)
        lanes, address = builder.select(wanted, upper, lower), builder.gep(address, [taken])


@intrinsic
def store(_: Any, array: Any, at: Any, count: Any, value: Any) -> Any:
    """Write the first `count` lanes, narrowed to float32 if the array is."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, address, mask = _place(context, builder, signature, arguments, value.lanes)
        lanes = arguments[3] if arguments[3].type == vector else builder.fptrunc(arguments[3], vector)
        with builder.if_else(builder.icmp_signed(">=", arguments[2], _I64(value.lanes))) as (whole, part):
            with whole:
                builder.store(lanes, address, align=4)
            with part:
                if "+avx512f" in context.codegen().magic_tuple()[2]:
                    name = f"llvm.masked.store.{_suffix(vector)}.p0"
                    _call(builder, name, ir.VoidType(), lanes, address, *_ALIGNMENT, mask)
                else:
                    _store_in_pieces(builder, lanes, address, arguments[2])

    return types.void(array, types.int64, types.int64, value), emit


@intrinsic
def transpose4(_: Any, array: Any, starts: Any, column: Any, target: Any, at: Any) -> Any:
    """Write 4 float32 columns, from `column` on, of the 16 rows at `starts`, as 4 vectors from `target[at]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def quarter(row: int) -> Any:
            start = builder.add(builder.load(builder.gep(arguments[1], [_I64(row)])), arguments[2])
            address = address_of(context, builder, array, arguments[0], start)
            return builder.load(builder.bitcast(address, ir.VectorType(ir.FloatType(), 4).as_pointer()), align=4)

        def join(a: Any, b: Any) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_I32, 2 * a.type.count)(list(range(2 * a.type.count))))

        def mingle(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
            """The same shuffle within each quarter, which every processor has."""
            return builder.shuffle_vector(
                a, b, ir.VectorType(_I32, 16)([q + p for q in (0, 4, 8, 12) for p in pattern])
            )

        a, b, c, d = (join(join(quarter(r), quarter(r + 4)), join(quarter(r + 8), quarter(r + 12))) for r in range(4))
        pairs = [(mingle(a, b, pattern), mingle(c, d, pattern)) for pattern in ((0, 16, 1, 17), (2, 18, 3, 19))]
        columns = [mingle(*pair, pattern) for pair in pairs for pattern in ((0, 1, 16, 17), (2, 3, 18, 19))]
        for number, vector in enumerate(columns):
            address = builder.gep(arguments[3], [builder.add(arguments[4], _I64(16 * number))])
            builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)

    return types.void(array, starts, types.int64, target, types.int64), emit


@intrinsic
def item(_: Any, array: Any, at: Any) -> Any:
    """One element, without numba's test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address_of(context, builder, array, *arguments))

    return array.dtype(array, types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for a cache line. Any position is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(address_of(context, builder, array, *arguments), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return types.void(array, types.int64), emit


@intrinsic(prefer_literal=True)
def stack(_: Any, size: Any, dtype: Any) -> Any:
    """A pointer to a constant number of uninitialised elements, alive until the function returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_value_type(dtype.instance_type)
        with builder.goto_entry_block():
            space = builder.alloca(element, size=_I64(size.literal_value))
            space.align = 64
        return space

    return types.CPointer(dtype.instance_type)(size, dtype), emit


def splatter(lanes: int | None) -> Any:
    def splat(_: Any, value: Any) -> Any:
        vector = Vector(types.unliteral(value), lanes)
        return vector(vector.dtype), lambda _c, builder, _s, arguments: _splat(builder, arguments[0], vector.lanes)

    return intrinsic(splat)


#: splat(value): a number in every lane.
splat = splatter(None)


def _lanewise(name: str, builder: Any, *arguments: Any) -> Any:
    return _call(builder, f"llvm.{name}.{_suffix(arguments[0].type)}", arguments[0].type, *arguments)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once on every processor."""
    return a(a, a, a), lambda _c, builder, _s, arguments: _lanewise("fma", builder, *arguments)


@intrinsic
def muladd(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once or twice as is fastest: for estimates only."""
    return a(a, a, a), lambda _c, builder, _s, arguments: _lanewise("fmuladd", builder, *arguments)


def _unary(name: str) -> Any:
    def apply(_: Any, a: Any) -> Any:
        return a(a), lambda _c, builder, _s, arguments: _lanewise(name, builder, *arguments)

    return intrinsic(apply)


sqrt, absolute, floor = _unary("sqrt"), _unary("fabs"), _unary("floor")


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if a < b else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return then(a, a, then, then), emit


@intrinsic
def both(_: Any, a: Any, b: Any) -> Any:
    """Bitwise and."""
    return a(a, a), lambda _c, builder, _s, arguments: builder.and_(*arguments)


@intrinsic
def differ(_: Any, a: Any, b: Any) -> Any:
    """Whether any lane of `a` is not equal to that of `b`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_unordered("!=", *arguments), ir.IntType(a.lanes))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(a, a), emit


def _reducer(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            lanes = arguments[0]
            while half := lanes.type.count // 2:
                halves = (_shuffle(builder, lanes, range(half)), _shuffle(builder, lanes, range(half, 2 * half)))
                lanes = combine(builder, *halves)
            return builder.extract_element(lanes, _I32(0))

        return vector.dtype(vector), emit

    return intrinsic(reduce)


#: The lanes added in halves: ((0 + 4) + (2 + 6)) + ((1 + 5) + (3 + 7)).
lane_sum = _reducer(lambda builder, a, b: builder.add(a, b) if a.type.element == _I64 else builder.fadd(a, b))
lane_max = _reducer(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
lane_min = _reducer(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def lane_sums(_: Any, vectors: Any) -> Any:
    """The `lane_sum` of each of 4 vectors, in the first 4 lanes. The same additions, in fewer instructions."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def added(a: Any, b: Any, lower: list[int], shift: int) -> Any:
            masks = (ir.VectorType(_I32, 4)([lane + step for lane in lower]) for step in (0, shift))
            return builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))

        a, b, c, d = (added(one, one, [0, 1, 2, 3], 4) for one in cgutils.unpack_tuple(builder, arguments[0]))
        sums = added(added(a, c, [0, 1, 4, 5], 2), added(b, d, [0, 1, 4, 5], 2), [0, 4, 2, 6], 1)
        return _shuffle(builder, sums, [0, 1, 2, 3] * 2)

    return vectors.dtype(vectors), emit


@intrinsic
def halves(_: Any, integers: Any) -> Any:
    """int64 lanes as two float64 vectors that add up to them exactly: the high 32 bits, and the low.

    Few processors convert a vector of int64, but any can write 32 bits into the mantissa of a power of two.
    """
    floats = Vector(types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, kind = arguments[0], context.get_value_type(floats)

        def written(bits: Any, exponent: int, offset: float) -> Any:
            bits = builder.or_(bits, lanes.type([(1023 + exponent) << 52] * LANES))
            return builder.fsub(builder.bitcast(bits, kind), kind([2.0**exponent + offset] * LANES))

        high = builder.lshr(builder.xor(lanes, lanes.type([-(2**63)] * LANES)), lanes.type([32] * LANES))
        low = builder.and_(lanes, lanes.type([2**32 - 1] * LANES))
        return context.make_tuple(builder, signature.return_type, [written(high, 84, 2.0**63), written(low, 52, 0)])

    return types.UniTuple(floats, 2)(integers), emit


def _bits_as(dtype: Any) -> Any:
    def convert(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

        return (Vector(dtype) if isinstance(value, Vector) else dtype)(value), emit

    return intrinsic(convert)


#: The same 64 bits read as the other type, for a vector or a number.
as_bits, from_bits = _bits_as(types.int64), _bits_as(types.float64)


def _define(operation: Any, for_floats: str, for_integers: str) -> None:
    @type_callable(operation)
    def type_it(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(operation, Vector, Vector)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = isinstance(signature.return_type.dtype, types.Float)
        return getattr(builder, for_floats if floats else for_integers)(*arguments)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "sdiv")
