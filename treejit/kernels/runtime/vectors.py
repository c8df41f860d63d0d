"""Eight floats as one value, for loops that the compiler does not vectorise by itself. For kernels only.

`+ - * /` and the comparisons work lane by lane, and a number stands for eight copies of itself. Comparisons give
masks, which combine with `&`. A processor with narrower registers takes several instructions for each step.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from treejit.kernels.runtime.lowering import WORD, item_address

LANES = 8

FLOATS = ir.VectorType(ir.DoubleType(), LANES)
ZEROS = FLOATS([0.0] * LANES)


class VectorType(types.Type):
    def __init__(self, name: str, machine_type: Any) -> None:
        self.machine_type = machine_type
        super().__init__(name)


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.machine_type)


VECTOR, MASK = VectorType("Vector", FLOATS), VectorType("Mask", ir.VectorType(ir.IntType(1), LANES))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Lanes from LANES on are the second's."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANES)(list(lanes)))


def _vectors(builder: Any, args: Any) -> list[Any]:
    return [
        _shuffle(builder, builder.insert_element(ZEROS, arg, WORD(0)), ZEROS, [0] * LANES)
        if arg.type == FLOATS.element
        else arg
        for arg in args
    ]


def _operands(*args: Any) -> list[Any]:
    return [arg if isinstance(arg, VectorType) else types.float64 for arg in args]


def _define(function: Any, result: VectorType, emit: Any) -> None:
    @infer_global(function)
    class Typer(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            return result(*_operands(*args)) if any(isinstance(arg, VectorType) for arg in args) else None

    for operands in ((VectorType, VectorType), (VectorType, types.Float), (types.Float, VectorType)):
        lower_builtin(function, *operands)(lambda context, builder, _, args: emit(builder, *_vectors(builder, args)))


_define(operator.add, VECTOR, ir.IRBuilder.fadd)
_define(operator.sub, VECTOR, ir.IRBuilder.fsub)
_define(operator.mul, VECTOR, ir.IRBuilder.fmul)
_define(operator.truediv, VECTOR, ir.IRBuilder.fdiv)
_define(operator.ge, MASK, lambda builder, first, second: builder.fcmp_ordered(">=", first, second))
_define(operator.gt, MASK, lambda builder, first, second: builder.fcmp_ordered(">", first, second))
_define(operator.and_, MASK, ir.IRBuilder.and_)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return VECTOR(types.float64), lambda context, builder, signature, args: _vectors(builder, args)[0]


@intrinsic
def where(typing: Any, mask: Any, first: Any, second: Any) -> Any:
    signature = VECTOR(mask, *_operands(first, second))
    return signature, lambda context, builder, signature, args: builder.select(*_vectors(builder, args))


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(
        item_address(context, builder, signature.args[0], args[0], args[1], LANES), FLOATS.as_pointer()
    )


@intrinsic
def load(typing: Any, span: Any, index: Any) -> Any:
    return VECTOR(span, types.int64), lambda *call: call[1].load(_pointer(*call), align=8)


@intrinsic
def store(typing: Any, span: Any, index: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=8)

    return types.none(span, types.int64, vector), codegen


def _picker(lanes: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], lanes)

    return intrinsic(lambda typing, first, second: (VECTOR(first, second), codegen))


# Of two vectors end to end.
even_lanes = _picker(range(0, 2 * LANES, 2))
odd_lanes = _picker(range(1, 2 * LANES, 2))


@intrinsic
def running_sum(typing: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for shift in (1, 2, 4):
            total = builder.fadd(total, _shuffle(builder, ZEROS, total, range(LANES - shift, 2 * LANES - shift)))
        return total

    return VECTOR(vector), codegen


@intrinsic
def last_lane(typing: Any, vector: Any) -> Any:
    return types.float64(vector), lambda context, builder, _, args: builder.extract_element(args[0], WORD(LANES - 1))


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        top = args[0]
        for distance in (4, 2, 1):
            other = _shuffle(builder, top, top, [lane ^ distance for lane in range(LANES)])
            top = builder.select(builder.fcmp_ordered(">", top, other), top, other)
        return builder.extract_element(top, WORD(0))

    return types.float64(vector), codegen
