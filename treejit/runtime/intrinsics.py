"""Single machine operations that Python has no words for. They can be called from kernels only."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from treejit.runtime.lowering import POINTER, WORD, SpanType, index_type, item_address, make_span


def _reinterpret(source: Any, target: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda typing, value: (target(source), codegen))


def _reader(stored: Any, result: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.inttoptr(args[0], POINTER)
        pointer = builder.bitcast(builder.gep(start, [args[1]]), context.get_value_type(stored).as_pointer())
        return context.cast(builder, builder.load(pointer, align=1), stored, result)

    return intrinsic(lambda typing, address, offset: (result(types.int64, index_type(offset)), codegen))


float_bits = _reinterpret(types.float64, types.int64)
bits_float = _reinterpret(types.int64, types.float64)

# read_x(address, byte_offset): reads a caller's column in place, whatever its stride.
read_float32 = _reader(types.float32, types.float64)
read_int64 = _reader(types.int64, types.int64)
read_int32 = _reader(types.int32, types.int64)
read_uint8 = _reader(types.uint8, types.int64)


@intrinsic
def as_floats(typing: Any, words: Any) -> Any:
    """The same memory as a span of int64, seen as float64."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return make_span(builder, *cgutils.unpack_tuple(builder, args[0], 2))

    return SpanType(types.float64)(words), codegen


@intrinsic
def as_bytes(typing: Any, words: Any) -> Any:
    """The same memory as a span of int64, seen as eight times as many bytes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, length = cgutils.unpack_tuple(builder, args[0], 2)
        return make_span(builder, data, builder.mul(length, WORD(8)))

    return SpanType(types.uint8)(words), codegen


@intrinsic
def address_of(typing: Any, span: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(args[0], 0), WORD)

    return types.int64(span), codegen


@intrinsic
def add_vector(typing: Any, span: Any, index: Any, values: Any) -> Any:
    """Add a tuple of numbers to the items from `index` on, in one instruction."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(span.item), len(values))(ir.Undefined)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, args[2])):
            vector = builder.insert_element(vector, value, WORD(lane))
        address = item_address(context, builder, span, args[0], args[1], len(values))
        pointer = builder.bitcast(address, vector.type.as_pointer())
        add = builder.fadd if span.item == types.float64 else builder.add
        builder.store(add(builder.load(pointer, align=8), vector), pointer, align=8)

    return types.none(span, index_type(index), types.UniTuple(span.item, len(values))), codegen


def _prefetch(builder: Any, pointer: Any) -> None:
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [POINTER, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading = flag(0)
    into_every_cache = flag(3)
    as_data = flag(1)
    builder.call(function, [pointer, for_reading, into_every_cache, as_data])


@intrinsic
def prefetch(typing: Any, span: Any, index: Any) -> Any:
    """Start loading an item that a later iteration will read."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _prefetch(builder, item_address(context, builder, span, *args))

    return types.none(span, index_type(index)), codegen


@intrinsic
def prefetch_address(typing: Any, address: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _prefetch(builder, builder.inttoptr(args[0], POINTER))

    return types.none(types.int64), codegen


@intrinsic
def bit_length(typing: Any, value: Any) -> Any:
    """Bits needed for an int64 taken as unsigned."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(WORD(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), codegen


@intrinsic
def trailing_zeros(typing: Any, value: Any) -> Any:
    """The position of the lowest set bit. Undefined for 0."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


def _extreme(comparison: str) -> Any:
    def typer(typing: Any, first: Any, second: Any) -> Any:
        common = types.float64 if types.float64 in (first, second) else types.int64

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.fcmp_ordered if common == types.float64 else builder.icmp_signed
            return builder.select(compare(comparison, *args), *args)

        return common(common, common), codegen

    return intrinsic(typer)


# `min` and `max` of two numbers. Numba compiles a function for each use of the builtins, which adds up.
lesser = _extreme("<")
greater = _extreme(">")


@intrinsic
def shift_right(typing: Any, value: Any, bits: Any) -> Any:
    """Fills with zeros, where `>>` repeats the sign."""
    return types.int64(types.int64, types.int64), lambda context, builder, signature, args: builder.lshr(*args)


@intrinsic
def wrapping_sum(typing: Any, first: Any, second: Any) -> Any:
    """The low 64 bits of the sum. For `+`, overflow is undefined."""
    return types.int64(types.int64, types.int64), lambda context, builder, signature, args: builder.add(*args)


@intrinsic
def wrapping_product(typing: Any, first: Any, second: Any) -> Any:
    """The low 64 bits of the product. For `*`, overflow is undefined."""
    return types.int64(types.int64, types.int64), lambda context, builder, signature, args: builder.mul(*args)


@intrinsic
def struct_at(typing: Any, like: Any, address: Any) -> Any:
    """The struct at `address`, which must be of the same variant as `like`."""
    return like(like, types.int64), lambda context, builder, signature, args: builder.inttoptr(args[1], POINTER)


@intrinsic
def atomic_add(typing: Any, words: Any, index: Any, value: Any) -> Any:
    """Returns the old value. Whatever a thread wrote before it is seen by one that reads the new value."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(item_address(context, builder, words, *args[:2]), WORD.as_pointer())
        return builder.atomic_rmw("add", pointer, args[2], "acq_rel")

    return types.int64(words, index_type(index), types.int64), codegen


@intrinsic
def atomic_load(typing: Any, words: Any, index: Any) -> Any:
    """Reads `words[index]` anew each time, and so sees another thread's `atomic_add`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(item_address(context, builder, words, *args), WORD.as_pointer())
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(words, index_type(index)), codegen


@intrinsic
def call_entry(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the entry at an `entry_address` with a tuple of arguments. It must return a float, and nothing checks the
    arguments against its signature. A struct may be given as its address."""
    arguments = types.Tuple([types.unliteral(argument) for argument in arguments])

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.float64, arguments.types)
        function = builder.inttoptr(args[0], function_type.as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, result = convention.call_function(builder, function, types.float64, arguments.types, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, arguments), codegen


@intrinsic
def yield_thread(typing: Any) -> Any:
    """Offer the core to another thread. Returns at once if none wants it."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])

    return types.none(), codegen
