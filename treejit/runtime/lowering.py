"""Teaches Numba the spans, buffers and structs of `memory`."""

import ctypes
import operator
from functools import cache
from typing import Any, get_args, get_origin

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, config
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from treejit.runtime.memory import SPAN_DTYPES, Buffer, Records

WORD = ir.IntType(64)
POINTER = ir.IntType(8).as_pointer()
SPAN = ir.LiteralStructType([POINTER, WORD])
BUFFER = ir.LiteralStructType([POINTER, WORD, WORD])
ARRAY_HEADER = ir.LiteralStructType([POINTER, ir.IntType(32), WORD.as_pointer()])  # NumPy's: data, ndim and shape.
OPEN_END = WORD(2**63 - 1)  # The stop that Numba gives to span[a:].


class SpanType(types.Type):
    """`item` is the type in memory, and `value` the type that reading an item gives."""

    def __init__(self, item: Any) -> None:
        self.item = item
        self.value = types.int64 if isinstance(item, types.Integer) else item
        super().__init__(f"Span[{item}]")

    @property
    def item_bytes(self) -> int:
        if isinstance(self.item, StructType):
            return ctypes.sizeof(self.item.cls.layout)
        return self.item.bitwidth // 8


class BufferType(types.Type):
    def __init__(self, span: SpanType) -> None:
        self.span = span
        super().__init__(f"Buffer[{span.item}]")


class StructType(types.Type):
    def __init__(self, variant: Any) -> None:
        self.cls, nested = variant
        self.nested = {name: StructType(inner) for name, inner in nested}
        # The cache tells types apart by their names, and two modules may each have a class of the same name.
        members = ", ".join(f"{name}: {inner.name}" for name, inner in self.nested.items())
        super().__init__(f"{self.cls.__module__}.{self.cls.__qualname__}[{members}]")

    @property
    def key(self) -> Any:
        """What Numba tells types apart by. A class that is defined again keeps its name."""
        return self.cls, tuple(self.nested.items())

    def classes(self) -> list[Any]:
        """Its own, and those of the structs inside."""
        classes = [self.cls]
        for inner in self.nested.values():
            classes += inner.classes()
        return classes

    def field(self, name: str) -> Any:
        return self.nested.get(name) or numba_type(self.cls.fields[name])


@cache
def numba_type(hint: Any) -> Any:
    if hint in SPAN_DTYPES:
        return SpanType(from_dtype(SPAN_DTYPES[hint]))
    if get_origin(hint) is Records:
        return SpanType(StructType((get_args(hint)[0], ())))
    if get_origin(hint) is Buffer:
        return BufferType(numba_type(get_args(hint)[0]))
    return {int: types.int64, float: types.float64, bool: types.boolean}[hint]


register_model(StructType)(models.OpaqueModel)
register_model(BufferType)(models.OpaqueModel)


@register_model(SpanType)
class SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.voidptr), ("length", types.int64)])


def index_type(given: Any) -> Any:
    """The type of an index or a length in a signature. Numba would truncate a float to fit it."""
    if not isinstance(given, types.Integer | types.Boolean):
        raise TypingError(f"An index or a length must be an integer, not {given}.")
    return types.int64


def check_slices(code: Any, typemap: Any) -> None:
    """Numba makes a slice's bounds integers before a span sees them, so look for floats in the typed code."""
    for block in code.blocks.values():
        for call in block.find_exprs("call"):
            if getattr(typemap[call.func.name], "typing_key", None) is not slice:
                continue
            if any(isinstance(typemap[bound.name], types.Float) for bound in call.args):
                raise TypingError("The bounds of a slice must be integers, not floats.", loc=call.loc)


def make_span(builder: Any, data: Any, length: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [data, length], SPAN)


def advance(builder: Any, span: SpanType, data: Any, count: Any) -> Any:
    return builder.gep(data, [builder.mul(count, WORD(span.item_bytes), flags=["nsw"])], inbounds=True)


def require(context: Any, builder: Any, holds: Any, error: type[Exception], message: str) -> None:
    with cgutils.if_unlikely(builder, builder.not_(holds)):
        context.call_conv.return_user_exc(builder, error, (message,))


def item_address(context: Any, builder: Any, span: SpanType, value: Any, index: Any, count: int = 1) -> Any:
    """Where `count` items start, from `index` on, in the span `value`."""
    if config.BOUNDSCHECK:
        for position in (index, builder.add(index, WORD(count - 1))):
            inside = builder.icmp_unsigned("<", position, builder.extract_value(value, 1))
            require(context, builder, inside, IndexError, "index outside a span")
    return advance(builder, span, builder.extract_value(value, 0), index)


# Spans: span[i], span[a:b], span[i] = x, len(span)


@infer_global(operator.getitem)
class GetItem(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        span, index = args
        if not isinstance(span, SpanType):
            return None
        if isinstance(index, types.SliceType):
            if index.has_step:
                raise TypingError("A slice of a span cannot have a step.")
            return span(span, types.slice2_type)
        return span.value(span, index_type(index))


@infer_global(operator.setitem)
class SetItem(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        span, index, _ = args
        if not isinstance(span, SpanType):
            return None
        return types.none(span, index_type(index), span.item)


@infer_global(len)
class Length(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        if not isinstance(args[0], SpanType | BufferType):
            return None
        return types.int64(args[0])


@lower_builtin(operator.getitem, SpanType, types.Integer)
def get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span = signature.args[0]
    address = item_address(context, builder, span, *args)
    if isinstance(span.item, StructType):
        return address
    stored = builder.load(builder.bitcast(address, context.get_value_type(span.item).as_pointer()))
    return context.cast(builder, stored, span.item, span.value)


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def set_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span = signature.args[0]
    value = args[2]
    address = item_address(context, builder, span, *args[:2])
    if isinstance(span.item, StructType):
        cgutils.raw_memmove(builder, address, value, WORD(span.item_bytes), 1)
    else:
        builder.store(value, builder.bitcast(address, value.type.as_pointer()))
    return context.get_dummy_value()


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def get_slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data, length = cgutils.unpack_tuple(builder, args[0], 2)
    start, stop, _ = cgutils.unpack_tuple(builder, args[1], 3)
    stop = builder.select(builder.icmp_signed("==", stop, OPEN_END), length, stop)
    if config.BOUNDSCHECK:
        inside = builder.and_(builder.icmp_unsigned("<=", start, stop), builder.icmp_unsigned("<=", stop, length))
        require(context, builder, inside, IndexError, "slice outside a span")
    return make_span(builder, advance(builder, signature.args[0], data, start), builder.sub(stop, start))


@lower_builtin(len, SpanType)
def span_length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


@unbox(SpanType)
def unbox_span(span: SpanType, obj: Any, c: Any) -> Any:
    """Reads an array's header, which `entry` has checked: contiguous, of one dimension, and of the right type."""
    builder = c.builder
    after_head = builder.gep(builder.bitcast(obj, POINTER), [WORD(object.__basicsize__)])
    header = builder.load(builder.bitcast(after_head, ARRAY_HEADER.as_pointer()))
    data, _, shape = cgutils.unpack_tuple(builder, header, 3)
    return NativeValue(make_span(builder, data, builder.load(shape)))


# Buffers: buffer.span(), buffer.resize(n), buffer.extend(n), len(buffer)


def bound_method(owner: Any, key: Any, typer: Any) -> Any:
    """The type of `owner.method`. `typer` gives the signature for the types of the arguments, with the owner first."""

    def generic(template: Any, args: Any, kws: Any) -> Any:
        full = typer((owner, *args))
        return full.return_type(*full.args[1:]).replace(recvr=owner)

    return types.BoundFunction(type("Method", (AbstractTemplate,), {"key": key, "generic": generic}), owner)


@infer_getattr
class BufferMethods(AttributeTemplate):
    key = BufferType

    def generic_resolve(self, buffer: BufferType, name: str) -> Any:
        def typer(args: Any) -> Any:
            lengths = [index_type(length) for length in args[1:]]
            return buffer.span(buffer, *lengths)

        return bound_method(buffer, f"buffer.{name}", typer)


def buffer_header(builder: Any, buffer: Any) -> list[Any]:
    """Addresses of the data pointer, the length and the capacity."""
    header = builder.bitcast(buffer, BUFFER.as_pointer())
    return [cgutils.gep_inbounds(builder, header, 0, position) for position in range(3)]


@lower_builtin(len, BufferType)
def buffer_length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(buffer_header(builder, args[0])[1])


@lower_builtin("buffer.span", BufferType)
def buffer_span(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(builder.bitcast(args[0], SPAN.as_pointer()))


@lower_builtin("buffer.resize", BufferType, types.Integer)
def buffer_resize(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data, length, capacity = buffer_header(builder, args[0])
    wanted = args[1]
    held = builder.load(capacity)
    with cgutils.if_unlikely(builder, builder.icmp_signed(">", wanted, held)):
        spare = builder.lshr(held, WORD(2))  # A quarter, so that many small extensions take linear time.
        new_capacity = builder.add(wanted, spare)
        n_bytes = builder.mul(new_capacity, WORD(signature.return_type.item_bytes))
        realloc_type = ir.FunctionType(POINTER, [POINTER, WORD])
        realloc = cgutils.get_or_insert_function(builder.module, realloc_type, "PyMem_RawRealloc")  # Needs no GIL.
        grown = builder.call(realloc, [builder.load(data), n_bytes])
        require(context, builder, cgutils.is_not_null(builder, grown), MemoryError, "treejit ran out of memory")
        builder.store(grown, data)
        builder.store(new_capacity, capacity)
    builder.store(wanted, length)
    return make_span(builder, builder.load(data), wanted)


@lower_builtin("buffer.extend", BufferType, types.Integer)
def buffer_extend(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    length = buffer_length(context, builder, signature, args)
    whole = buffer_resize(context, builder, signature, [args[0], builder.add(length, args[1])])
    return make_span(builder, advance(builder, signature.return_type, builder.extract_value(whole, 0), length), args[1])


# Structs: struct.field, struct.field = x, struct.method(...)


@infer_getattr
class StructMembers(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name in struct.cls.fields:
            return struct.field(name)
        method = getattr(struct.cls, name)
        function = self.context.resolve_value_type(method)
        return bound_method(struct, method, lambda args: function.get_call_type(self.context, args, {}))


def field_address(builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return builder.gep(value, [WORD(getattr(struct.cls.layout, name).offset)], inbounds=True)


def stored_type(field: Any) -> Any:
    """A flag takes a whole word, as every other number does."""
    return types.int64 if field == types.boolean else field


@lower_getattr_generic(StructType)
def get_field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    field = struct.field(name)
    address = field_address(builder, struct, value, name)
    if isinstance(field, BufferType):
        return address
    loaded = builder.load(builder.bitcast(address, context.get_value_type(stored_type(field)).as_pointer()))
    if field == types.boolean:
        return builder.trunc(loaded, ir.IntType(1))
    return loaded


@lower_setattr_generic(StructType)
def set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> Any:
    struct, given = signature.args
    field = struct.field(name)
    value = context.cast(builder, args[1], given, field)
    value = context.cast(builder, value, field, stored_type(field))
    builder.store(value, builder.bitcast(field_address(builder, struct, args[0], name), value.type.as_pointer()))


@unbox(StructType)
def unbox_struct(struct: StructType, obj: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(obj))  # An entry point is handed `struct.address`.
