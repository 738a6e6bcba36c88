"""Bilinear blending of one 8-bit RGB pixel in one short vector, since slides have billions."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

WEIGHT_BITS = 11

_BYTE, _WORD = ir.IntType(8), ir.IntType(32)


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def pointer(position: int, offset: Any, count: int) -> Any:
        array = context.make_array(signature.args[position])(context, builder, arguments[position])
        if config.BOUNDSCHECK:
            for index in (offset, builder.add(offset, offset.type(count - 1))):
                cgutils.do_boundscheck(context, builder, index, array.nitems)
        vector = ir.VectorType(_BYTE, count)
        return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

    def pick(vector: Any, lanes: list[int]) -> Any:
        return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(lanes))(lanes))

    def between(first: Any, second: Any, weight: Any) -> Any:
        count = first.type.count
        single = ir.VectorType(_WORD, 1)(ir.Undefined)
        weights = pick(
            builder.insert_element(single, builder.trunc(weight, _WORD), _WORD(0)), [0] * count
        )
        scaled = builder.shl(first, first.type([WEIGHT_BITS] * count))
        return builder.add(scaled, builder.mul(builder.sub(second, first), weights))

    _, at, _, above, below, across, down = arguments
    upper, lower = (
        builder.zext(builder.load(pointer(2, offset, 8), align=1), ir.VectorType(_WORD, 8))
        for offset in (above, below)
    )
    column = between(upper, lower, down)
    mixed = between(pick(column, [0, 1, 2, 2]), pick(column, [3, 4, 5, 5]), across)
    rounded = builder.add(mixed, mixed.type([1 << (2 * WEIGHT_BITS - 1)] * 4))
    whole = builder.lshr(rounded, mixed.type([2 * WEIGHT_BITS] * 4))
    builder.store(builder.trunc(whole, ir.VectorType(_BYTE, 4)), pointer(0, at, 4), align=1)
    return context.get_dummy_value()


def _typer(
    _: Any, target: Any, at: Any, source: Any, above: Any, below: Any, across: Any, down: Any
) -> Any:
    """Reads 8 bytes at `above` and at `below`, and writes 4 at `at`: one more than a pixel."""
    return types.none(target, types.int64, source, *[types.int64] * 4), _emit


blend: Any = intrinsic(_typer)
