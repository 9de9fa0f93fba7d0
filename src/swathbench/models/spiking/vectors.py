"""Vectors of float32 for numba, which by itself keeps an array in memory where a sum should stay in registers.

A vector's length is that of a tuple, `lanes`, so that one kernel compiles for several. LLVM splits it over whatever
registers the processor has. Nothing here checks a bound.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, length: Any) -> None:
        self.length = length
        super().__init__(f"Vector{length}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Any) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.length))


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any, length: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(ir.FloatType(), length).as_pointer())


@intrinsic
def load(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Reads from a flat position of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, array, given[0], given[1], len(lanes)), align=4)

    return _Vector(len(lanes))(array, types.intp, lanes), build


@intrinsic
def store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Writes to a flat position."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        builder.store(given[2], _address(context, builder, array, given[0], given[1], vector.length), align=4)

    return types.void(array, types.intp, vector), build


@intrinsic
def zeros(typing: Any, lanes: Any) -> Any:
    """A vector of zeros."""
    return _Vector(len(lanes))(lanes), lambda context, builder, signature, given: context.get_constant_null(
        signature.return_type
    )


@intrinsic
def add_scaled(typing: Any, total: Any, scale: Any, vector: Any) -> Any:
    """Returns total + scale × vector."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind, first = given[0].type, ir.IntType(32)(0)
        spread = builder.insert_element(kind(None), given[1], first)
        spread = builder.shuffle_vector(spread, spread, ir.VectorType(first.type, vector.length)(None))
        fused = ir.FunctionType(kind, [kind] * 3)
        function = cgutils.get_or_insert_function(builder.module, fused, f"llvm.fmuladd.v{vector.length}f32")
        return builder.call(function, [spread, given[2], given[0]])

    return total(total, types.float32, vector), build


@intrinsic
def nonzero_bits(typing: Any, vector: Any) -> Any:
    """A bit for each of up to 64 lanes, set where it is not zero."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", given[0], given[0].type(None)), ir.IntType(vector.length))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector), build


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """How many bits are set."""
    return bits(bits), lambda context, builder, signature, given: builder.ctpop(given[0])


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return bits(bits), lambda context, builder, signature, given: builder.cttz(given[0], ir.IntType(1)(1))
