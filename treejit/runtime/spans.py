"""Whole spans at once, for kernels only. The same as a loop costs more to compile than most kernels' own logic."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from treejit.runtime.lowering import WORD, item_address


@intrinsic
def set_bytes(typing: Any, span: Any, byte: Any) -> Any:
    """Set every byte of the span. With 0, that clears numbers of any type."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data, length = cgutils.unpack_tuple(builder, args[0], 2)
        n_bytes = builder.mul(length, WORD(span.item_bytes))
        cgutils.memset(builder, data, n_bytes, builder.trunc(args[1], ir.IntType(8)))

    return types.none(span, types.int64), codegen


@intrinsic
def copy_items(typing: Any, target: Any, source: Any) -> Any:
    """Fill `target` with the first items of `source`, a span of the same type."""
    if target != source:
        return None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data, length = cgutils.unpack_tuple(builder, args[0], 2)
        with builder.if_then(builder.icmp_signed(">", length, WORD(0))):
            item_address(context, builder, source, args[1], builder.sub(length, WORD(1)))  # Checks the bounds.
            cgutils.raw_memmove(builder, data, builder.extract_value(args[1], 0), length, target.item_bytes)

    return types.none(target, source), codegen
