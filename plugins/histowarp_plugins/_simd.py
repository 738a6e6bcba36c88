"""Short vectors for kernels, as target-independent LLVM IR that every processor can lower.

Numba widens integer arithmetic to 64 bits, which defeats its own vectoriser on narrow types.
Arrays are flat and contiguous, and offsets count elements. Like all indexing in kernels, these
loads are checked only under NUMBA_BOUNDSCHECK.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from histowarp import numerics
from histowarp.plugin import Array

LANES = 32
"""A `Lanes` value holds this many uint16. Its sums and differences saturate at `MOST`."""
MOST = 65535

_I8, _I16, _I32, _I64, _F32 = (*(ir.IntType(bits) for bits in (8, 16, 32, 64)), ir.FloatType())
_VECTOR = ir.VectorType(_I16, LANES)
_LOOSE = ("contract",)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = Lanes()


class _Code:
    """The instructions of one intrinsic, whose arguments are addressed by position."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context = context
        self.ir = builder
        self.types = signature.args
        self.given = arguments

    def integer(self, position: int, wanted: Any = types.int64) -> Any:
        return self.context.cast(self.ir, self.given[position], self.types[position], wanted)

    def row(self, position: int, index: int) -> Any:
        """Return a row's offset, for the arguments (array, offset, stride)."""
        jump = self.ir.mul(self.integer(position + 2), _I64(index))
        return self.ir.add(self.integer(position + 1), jump)

    def pointer(self, position: int, offset: Any, vector: Any) -> Any:
        array = self.context.make_array(self.types[position])(
            self.context, self.ir, self.given[position]
        )
        if config.BOUNDSCHECK:
            for index in (offset, self.ir.add(offset, _I64(vector.count - 1))):
                cgutils.do_boundscheck(self.context, self.ir, index, array.nitems)
        return self.ir.bitcast(self.ir.gep(array.data, [offset]), vector.as_pointer())

    def load(self, position: int, vector: Any, offset: Any = None) -> Any:
        start = self.integer(position + 1) if offset is None else offset
        return self.ir.load(self.pointer(position, start, vector), align=1)

    def store(self, position: int, value: Any, offset: Any = None) -> None:
        start = self.integer(position + 1) if offset is None else offset
        self.ir.store(value, self.pointer(position, start, value.type), align=1)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), values)

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        return self.ir.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))

    def spread(self, scalar: Any, count: int) -> Any:
        one = self.ir.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _I32(0))
        return self.shuffle(one, one, [0] * count)


def _define(result: Any, emit: Callable[[_Code], Any]) -> Any:
    """Make an intrinsic that takes any positional arguments, as `emit` expects them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, arguments[0])
        value = emit(_Code(context, builder, result(*signature.args[0]), unpacked))
        return context.get_dummy_value() if value is None else value

    def typer(_: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(typer)


def _lanewise(name: str) -> Any:
    return _define(_LANES, lambda code: code.call(f"llvm.{name}.v{LANES}i16", _VECTOR, *code.given))


def _distance(count: int) -> Any:
    def emit(code: _Code) -> Any:
        narrow, wide = ir.VectorType(_I8, count), ir.VectorType(_I32, count)
        first, second = (code.ir.zext(code.load(position, narrow), wide) for position in (0, 2))
        gaps = code.call(
            f"llvm.abs.v{count}i32", wide, code.ir.sub(first, second), ir.IntType(1)(1)
        )
        return code.ir.zext(code.call(f"llvm.vector.reduce.add.v{count}i32", _I32, gaps), _I64)

    return _define(types.int64, emit)


def _dot(code: _Code) -> Any:
    floats = ir.VectorType(_F32, 8)
    terms = [
        code.ir.fmul(*(code.load(at, floats, code.row(at, row)) for at in (0, 3)), flags=_LOOSE)
        for row in range(8)
    ]
    total = reduce(partial(code.ir.fadd, flags=_LOOSE), terms)
    for half in (4, 2, 1):
        total = code.ir.fadd(total, code.shuffle(total, total, [i ^ half for i in range(8)]))
    return code.ir.extract_element(total, _I32(0))


def _transpose(code: _Code) -> None:
    rows = [code.load(3, ir.VectorType(_I16, 8), code.row(3, index)) for index in range(8)]
    for _ in range(3):
        rows = [
            code.shuffle(rows[i], rows[i + 4], [half + j // 2 + 8 * (j % 2) for j in range(8)])
            for i in range(4)
            for half in (0, 4)
        ]
    for index, values in enumerate(rows):
        code.store(0, values, code.row(0, index))


def _scale_to_bytes(code: _Code) -> None:
    offsets = (code.ir.add(code.integer(3), code.integer(at)) for at in range(5, len(code.given)))
    groups = [code.load(2, ir.VectorType(_F32, 8), offset) for offset in offsets]
    while len(groups) > 1:
        order = list(range(2 * groups[0].type.count))
        groups = [code.shuffle(groups[i], groups[i + 1], order) for i in range(0, len(groups), 2)]
    floats, count = groups[0], groups[0].type.count
    scaled = code.ir.fmul(floats, code.spread(code.integer(4, types.float32), count))
    whole = code.ir.fptosi(
        code.ir.fadd(scaled, floats.type([0.5] * count)), ir.VectorType(_I32, count)
    )
    code.store(0, code.ir.trunc(whole, ir.VectorType(_I8, count)))


def _mean_of_four(code: _Code) -> None:
    narrow, wide = ir.VectorType(_I8, 16), ir.VectorType(_I16, 16)
    terms = [
        code.ir.zext(code.load(row, narrow, code.integer(at)), wide)
        for row in (2, 3)
        for at in (4, 5)
    ]
    total = reduce(code.ir.add, terms, wide([2] * 16))
    code.store(0, code.ir.trunc(code.ir.lshr(total, wide([2] * 16)), narrow))


def _aligned(code: _Code) -> Any:
    address = code.ir.ptrtoint(code.pointer(0, _I64(0), _VECTOR), _I64)
    return code.ir.lshr(code.ir.and_(code.ir.neg(address), _I64(2 * LANES - 1)), _I64(1))


_first_aligned = _define(types.int64, _aligned)


@numerics.subkernel
def scratch(count: int) -> Array:
    """Return `count` uint16 that start on a cache line. A vector across two lines is slow."""
    spare = np.empty(count + LANES, np.uint16)
    first = _first_aligned(spare)
    return spare[first : first + count]


load = _define(_LANES, lambda code: code.load(0, _VECTOR))
"""load(array, offset)"""
store = _define(types.void, lambda code: code.store(0, code.given[2]))
"""store(array, offset, lanes)"""
splat = _define(_LANES, lambda code: code.spread(code.integer(0, types.uint16), LANES))
"""splat(value): the same in every lane."""
multiply = _define(_LANES, lambda code: code.ir.mul(*code.given))
add, subtract, minimum = _lanewise("uadd.sat"), _lanewise("usub.sat"), _lanewise("umin")
distance_16, distance_64, distance_128 = _distance(16), _distance(64), _distance(128)
"""distance_N(first, offset, second, offset): the L1 distance of N uint8 values."""
dot_8 = _define(types.float32, _dot)
"""dot_8(first, offset, stride, second, offset, stride): the product of two 8 x 8 float32 blocks."""
transpose_8 = _define(types.void, _transpose)
"""transpose_8(target, offset, stride, source, offset, stride): a block of 8 x 8 uint16."""
scale_to_bytes = _define(types.void, _scale_to_bytes)
"""scale_to_bytes(target, offset, source, offset, factor, *steps): 8 float32 at each of 2ⁿ steps."""
mean_of_four = _define(types.void, _mean_of_four)
"""mean_of_four(target, offset, upper, lower, left, right): 16 uint8 at two offsets of two rows."""
