"""64 bytes as one value, for loops that the compiler does not vectorise by itself. For kernels only.

A vector holds eight floats, eight int64, 16 int32 or 64 unsigned bytes, as does the span that it was loaded from.
Operators work lane by lane, and a number stands for a vector of its copies. Comparisons give masks, which combine with
`&`. A processor with narrower registers takes several instructions for each step.

They also suit very short loops: LLVM vectorises a plain one only behind tests of its length and of overlapping memory,
which cost more than a few items do.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from treejit.runtime.lowering import WORD, index_type, item_address

LANES = 8
INT32_LANES = 16
BYTE_LANES = 64


class VectorType(types.Type):
    def __init__(self, number: Any, lane: Any, count: int) -> None:
        """`number` is the type that a plain number is cast to, to stand for such a vector."""
        self.number = number
        self.machine_type = ir.VectorType(lane, count)
        super().__init__(f"Vector[{count} {number}]")

    @property
    def mask(self) -> "VectorType":
        return VectorType(types.boolean, ir.IntType(1), self.machine_type.count)


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.machine_type)


FLOATS = VectorType(types.float64, ir.DoubleType(), LANES)
INTS = VectorType(types.int64, WORD, LANES)
INTS32 = VectorType(types.int32, ir.IntType(32), INT32_LANES)
BYTES = VectorType(types.uint8, ir.IntType(8), BYTE_LANES)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """The second's lanes are numbered after the first's."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _broadcast(builder: Any, kind: VectorType, value: Any) -> Any:
    """A vector as it is, and a number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    zeros = kind.machine_type(None)
    return _shuffle(builder, builder.insert_element(zeros, value, WORD(0)), zeros, [0] * zeros.type.count)


def _kind_of(*args: Any) -> VectorType:
    return next(arg for arg in args if isinstance(arg, VectorType))


def _operands(kind: VectorType, *args: Any) -> list[Any]:
    return [arg if isinstance(arg, VectorType) else kind.number for arg in args]


def _define(function: Any, for_floats: str | None, for_integers: str | None) -> None:
    """Give vectors an operator. Each kind of lane names its LLVM instruction, or the sign of a comparison."""
    compares = function in (operator.ge, operator.gt, operator.eq)

    @infer_global(function)
    class Typer(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            if not any(isinstance(arg, VectorType) for arg in args):
                return None
            kind = _kind_of(*args)
            result = kind.mask if compares else kind
            return result(*_operands(kind, *args))

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _kind_of(*signature.args)
        name = for_floats if kind == FLOATS else for_integers
        vectors = [_broadcast(builder, kind, arg) for arg in args]
        if compares:
            compare = {FLOATS: builder.fcmp_ordered, BYTES: builder.icmp_unsigned}.get(kind, builder.icmp_signed)
            return compare(name, *vectors)
        return getattr(builder, str(name))(*vectors)

    for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *operands)(codegen)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", None)
_define(operator.truediv, "fdiv", None)
_define(operator.and_, None, "and_")
_define(operator.or_, None, "or_")
_define(operator.lshift, None, "shl")
_define(operator.rshift, None, "lshr")
_define(operator.ge, ">=", ">=")
_define(operator.gt, ">", ">")
_define(operator.eq, "==", "==")


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Floats from a float, and bytes from an integer."""
    kind = FLOATS if isinstance(value, types.Float) else BYTES
    return kind(kind.number), lambda context, builder, signature, args: _broadcast(builder, kind, args[0])


@intrinsic
def where(typing: Any, mask: Any, first: Any, second: Any) -> Any:
    """Picks among floats or, with a mask over bytes, among bytes."""
    kind = FLOATS if mask == FLOATS.mask else BYTES

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*(_broadcast(builder, kind, arg) for arg in args))

    return kind(mask, *_operands(kind, first, second)), codegen


@intrinsic
def bits_of(typing: Any, mask: Any) -> Any:
    """A mask over bytes as an integer, with the first lane in the lowest bit."""
    return types.int64(mask), lambda context, builder, signature, args: builder.bitcast(args[0], WORD)


@intrinsic
def mask_of(typing: Any, bits: Any) -> Any:
    """The inverse of `bits_of`."""
    mask = BYTES.mask
    return mask(types.int64), lambda context, builder, signature, args: builder.bitcast(args[0], mask.machine_type)


def _kind_in(span: Any) -> VectorType:
    return {types.float64: FLOATS, types.int64: INTS, types.int32: INTS32, types.uint8: BYTES}[span.item]


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    machine_type = _kind_in(signature.args[0]).machine_type
    address = item_address(context, builder, signature.args[0], args[0], args[1], machine_type.count)
    return builder.bitcast(address, machine_type.as_pointer())


@intrinsic
def load(typing: Any, span: Any, index: Any) -> Any:
    """The 64 bytes from `span[index]` on, which need not be aligned."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args), align=1)

    return _kind_in(span)(span, index_type(index)), codegen


@intrinsic
def store(typing: Any, span: Any, index: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=1)

    return types.none(span, index_type(index), _kind_in(span)), codegen


@intrinsic
def load_widened(typing: Any, octets: Any, index: Any) -> Any:
    """The 16 bytes from `octets[index]` on, as int32."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = item_address(context, builder, octets, args[0], args[1], INT32_LANES)
        pointer = builder.bitcast(address, ir.VectorType(ir.IntType(8), INT32_LANES).as_pointer())
        return builder.zext(builder.load(pointer, align=1), INTS32.machine_type)

    return INTS32(octets, index_type(index)), codegen


# For int64. Neighbouring lanes make a pair.


@intrinsic
def zero_ints(typing: Any) -> Any:
    return INTS(), lambda context, builder, signature, args: INTS.machine_type(None)


@intrinsic
def to_floats(typing: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        triple, _, features = context.codegen().magic_tuple()
        if triple.startswith("x86") and "+avx512dq" not in features:
            return _floats_by_halves(builder, args[0])
        return builder.sitofp(args[0], FLOATS.machine_type)

    return FLOATS(INTS), codegen


def _floats_by_halves(builder: Any, vector: Any) -> Any:
    """Before AVX-512, x86 converts one lane at a time. This is several times as fast, and rounds alike.

    Each 32-bit half is put in the low bits of a power of two's mantissa, and the powers are then taken off."""
    low_power = 0x4330 << 48  # The bits of 2**52.
    high_power = 0x4530 << 48 | 1 << 31  # Those of 2**84, and one that turns the signed half into an unsigned one.
    low = builder.or_(builder.and_(vector, INTS.machine_type(2**32 - 1)), INTS.machine_type(low_power))
    high = builder.xor(builder.lshr(vector, INTS.machine_type(32)), INTS.machine_type(high_power))
    floats = FLOATS.machine_type
    upper = builder.fsub(builder.bitcast(high, floats), floats(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(upper, builder.bitcast(low, floats))


@intrinsic
def running_pairs(typing: Any, vector: Any) -> Any:
    """In each pair, the sum of the pairs up to and including it."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        zeros = INTS.machine_type(None)
        for shift in (2, 4):
            total = builder.add(total, _shuffle(builder, zeros, total, range(LANES - shift, 2 * LANES - shift)))
        return total

    return INTS(INTS), codegen


@intrinsic
def last_pair(typing: Any, vector: Any) -> Any:
    """In every pair."""
    lanes = [LANES - 2, LANES - 1] * (LANES // 2)
    return INTS(INTS), lambda context, builder, signature, args: _shuffle(builder, args[0], args[0], lanes)


def _picker(lanes: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], lanes)

    return intrinsic(lambda typing, first, second: (first(first, second), codegen))


# Of two vectors of floats or int64, end to end.
even_lanes = _picker(range(0, 2 * LANES, 2))
odd_lanes = _picker(range(1, 2 * LANES, 2))


# The rest is for floats.


@intrinsic
def running_sum(typing: Any, vector: Any) -> Any:
    """In each lane, the sum of the lanes up to and including it."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        zeros = FLOATS.machine_type(None)
        for shift in (1, 2, 4):
            total = builder.fadd(total, _shuffle(builder, zeros, total, range(LANES - shift, 2 * LANES - shift)))
        return total

    return FLOATS(vector), codegen


@intrinsic
def last_lane(typing: Any, vector: Any) -> Any:
    return types.float64(vector), lambda context, builder, _, args: builder.extract_element(args[0], WORD(LANES - 1))


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    """The largest lane, of a vector without NaN."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        top = args[0]
        for distance in (4, 2, 1):
            other = _shuffle(builder, top, top, [lane ^ distance for lane in range(LANES)])
            top = builder.select(builder.fcmp_ordered(">", top, other), top, other)
        return builder.extract_element(top, WORD(0))

    return types.float64(vector), codegen
