"""Fixed-width float32 vectors for numba, which LLVM maps onto any processor's SIMD registers.

Numba vectorises only long loops, and a factor row is short. With these types the kernels run at
the same speed for every rank, and are compiled once rather than once per rank.

Offsets count elements from the start of a C-contiguous float32 array, and are not checked.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe import numbers
from numba.extending import lower_builtin, models, register_model, type_callable

from xmf_spark.kernels.compiling import compiled

LANES = 8
# The row that is needed this many entries on is fetched while the arithmetic goes on.
AHEAD = np.uint64(24)

# An intrinsic is declared with a first argument that its callers leave out; mypy can't tell.
intrinsic: Any = numba.extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros

# No fast-math: results must not depend on how the rows are cut into chunks.
kernel = compiled(nogil=True, error_model="numpy")
# For a kernel's helper that runs so briefly that passing its arrays would count.
inlined: Callable[..., Any] = numba.njit(error_model="numpy", forceinline=True)


def padded(width: int) -> int:
    """The next multiple of LANES."""
    return -(-width // LANES) * LANES


class _Floats(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"float32x{count}")


@register_model(_Floats)
class _FloatsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, floats: _Floats) -> None:
        super().__init__(manager, floats, _IR_VECTOR if floats == _VECTOR else _IR_TILE)


_VECTOR = _Floats(LANES)
_TILE = _Floats(LANES * LANES)
_IR_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_IR_TILE = ir.ArrayType(_IR_VECTOR, LANES)
_OFFSETS = types.UniTuple(types.int64, LANES)
_INDEX = ir.IntType(32)
_HALVINGS = (1, 2, 4)
# This lets a product and a sum become one instruction.
_FUSED = ("contract",)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _IR_VECTOR.as_pointer())


def _rows(builder: Any, tile: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, tile, LANES)


def _pick(builder: Any, vector: Any, lanes: list[int], second: Any = None) -> Any:
    """Lanes from LANES on are those of `second`."""
    mask = ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    return builder.shuffle_vector(vector, second or vector, mask)


def _exchange(builder: Any, upper: Any, lower: Any, step: int) -> tuple[Any, Any]:
    """One round of a transposition: the two trade every other run of `step` lanes."""
    lanes = [LANES + lane - step if lane & step else lane for lane in range(LANES)]
    return _pick(builder, upper, lanes, lower), _pick(
        builder, upper, [n + step for n in lanes], lower
    )


def _swapped(builder: Any, vector: Any) -> Any:
    return _pick(builder, vector, [lane ^ 1 for lane in range(LANES)])


def _spread(builder: Any, number: Any) -> Any:
    """A float in every lane, or the two floats that a double's bits hold in every two."""
    count = LANES if number.type == ir.FloatType() else LANES // 2
    empty = ir.Constant(ir.VectorType(number.type, count), None)
    first = builder.insert_element(empty, number, _INDEX(0))
    return builder.bitcast(_pick(builder, first, [0] * count), _IR_VECTOR)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    full_name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), vectors
    )


def _is_float_block(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_typing: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return (_VECTOR(array, types.intp), build) if _is_float_block(array) else None


@intrinsic
def store(_typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1]), align=4)

    return (types.void(array, types.intp, _VECTOR), build) if _is_float_block(array) else None


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring this part of the array into the cache."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, *[_INDEX] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        # For reading, into the nearest cache, as data.
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return (types.void(array, types.intp), build) if _is_float_block(array) else None


@intrinsic
def splat(_typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return _VECTOR(types.float32), lambda _c, builder, _s, args: _spread(builder, args[0])


@intrinsic
def sqrt(_typing: Any, vector: Any) -> Any:
    return _VECTOR(_VECTOR), lambda _c, builder, _s, args: _call(builder, "sqrt", *args)


@intrinsic
def maximum(_typing: Any, left: Any, right: Any) -> Any:
    return _VECTOR(_VECTOR, _VECTOR), lambda _c, builder, _s, args: _call(builder, "maxnum", *args)


@intrinsic
def zero_tile(_typing: Any) -> Any:
    """A LANES x LANES block of zeros, held in registers."""
    return _TILE(), lambda *_: ir.Constant(_IR_TILE, None)


@intrinsic
def add_outer(_typing: Any, woven: Any, array: Any, offset: Any, right: Any) -> Any:
    """tile[i, j] + array[offset + i] * right[j], on a tile that `unwoven` must then put in order.

    Loads are scarcer than arithmetic, so each takes two neighbouring numbers of the array. One row
    of the tile gets them times `right`, and the next times `right` with its neighbours swapped.
    """

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[1], args[2])
        pairs = builder.bitcast(address, ir.DoubleType().as_pointer())
        rows, rights = _rows(builder, args[0]), (args[3], _swapped(builder, args[3]))
        for pair in range(LANES // 2):
            left = _spread(builder, builder.load(builder.gep(pairs, [_INDEX(pair)]), align=4))
            for row, factor in enumerate(rights, 2 * pair):
                rows[row] = _call(builder, "fmuladd", left, factor, rows[row])
        return cgutils.pack_array(builder, rows)

    return (_TILE(_TILE, array, types.intp, _VECTOR), build) if _is_float_block(array) else None


@intrinsic
def unwoven(_typing: Any, woven: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        rows, lanes = _rows(builder, args[0]), [n + LANES * (n % 2) for n in range(LANES)]
        for row in range(0, LANES, 2):
            straight, crossed = rows[row], _swapped(builder, rows[row + 1])
            rows[row] = _pick(builder, straight, lanes, crossed)
            rows[row + 1] = _pick(builder, crossed, lanes, straight)
        return cgutils.pack_array(builder, rows)

    return _TILE(_TILE), build


@intrinsic
def add_tile(_typing: Any, array: Any, offset: Any, stride: Any, tile: Any) -> Any:
    """Add the tile's rows to the array at offset, offset + stride, and so on."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        start = args[1]
        for row in range(LANES):
            address = _address(context, builder, array, args[0], start)
            values = builder.extract_value(args[3], row)
            builder.store(builder.fadd(builder.load(address, align=4), values), address, align=4)
            start = builder.add(start, args[2])

    signature = types.void(array, types.intp, types.intp, _TILE)
    return (signature, build) if _is_float_block(array) else None


@intrinsic
def cells_reaching(_typing: Any, tile: Any, limits: Any) -> Any:
    """A mask whose bit i * LANES + j says whether tile[i, j] >= limits[j]."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        rows = ir.Constant(ir.VectorType(ir.IntType(LANES), LANES), None)
        for row in range(LANES):
            above = builder.fcmp_ordered(">=", builder.extract_value(args[0], row), args[1])
            bits = builder.bitcast(above, ir.IntType(LANES))
            rows = builder.insert_element(rows, bits, _INDEX(row))
        return builder.bitcast(rows, ir.IntType(64))

    return types.uint64(_TILE, _VECTOR), build


@intrinsic
def offsets_at(_typing: Any, offsets: Any, first: Any) -> Any:
    """LANES numbers of an int64 array, held in registers for `load_tile`."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(offsets)(context, builder, args[0]).data
        address = builder.gep(data, [args[1]])
        numbers = [builder.load(builder.gep(address, [_INDEX(row)])) for row in range(LANES)]
        return cgutils.pack_array(builder, numbers)

    return (_OFFSETS(offsets, types.intp), build) if offsets == types.int64[::1] else None


@intrinsic
def strided(_typing: Any, stride: Any) -> Any:
    """The offsets 0, stride, 2 * stride and so on."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return cgutils.pack_array(
            builder, [builder.mul(args[0], args[0].type(n)) for n in range(LANES)]
        )

    return _OFFSETS(types.int64), build


@intrinsic
def load_tile(_typing: Any, array: Any, offsets: Any, shift: Any) -> Any:
    """tile[i, j] = array[offsets[i] + shift + j]"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        starts = [builder.add(offset, args[2]) for offset in _rows(builder, args[1])]
        addresses = [_address(context, builder, array, args[0], start) for start in starts]
        return cgutils.pack_array(builder, [builder.load(each, align=4) for each in addresses])

    return (_TILE(array, _OFFSETS, types.intp), build) if _is_float_block(array) else None


@intrinsic
def store_tile(_typing: Any, array: Any, offset: Any, tile: Any) -> Any:
    """array[offset + i * LANES + j] = tile[i, j]"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1])
        for row, values in enumerate(_rows(builder, args[2])):
            builder.store(values, builder.gep(address, [_INDEX(row)]), align=4)

    return (types.void(array, types.intp, _TILE), build) if _is_float_block(array) else None


@intrinsic
def splat_rows(_typing: Any, array: Any, offset: Any) -> Any:
    """tile[i, j] = array[offset + i]"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args)
        first = builder.bitcast(address, ir.FloatType().as_pointer())
        numbers = [builder.load(builder.gep(first, [_INDEX(row)])) for row in range(LANES)]
        return cgutils.pack_array(builder, [_spread(builder, number) for number in numbers])

    return (_TILE(array, types.intp), build) if _is_float_block(array) else None


@intrinsic
def repeated(_typing: Any, vector: Any) -> Any:
    """tile[i, j] = vector[j]"""
    return _TILE(_VECTOR), lambda _c, builder, _s, args: cgutils.pack_array(
        builder, [*args] * LANES
    )


@intrinsic
def transposed(_typing: Any, tile: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        rows = _rows(builder, args[0])
        for step in _HALVINGS:
            for row in (row for row in range(LANES) if not row & step):
                rows[row], rows[row + step] = _exchange(builder, rows[row], rows[row + step], step)
        return cgutils.pack_array(builder, rows)

    return _TILE(_TILE), build


@intrinsic
def row_sums(_typing: Any, tile: Any) -> Any:
    """vector[i] = Σ_j tile[i, j]"""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        rows = _rows(builder, args[0])
        for step in _HALVINGS:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [builder.fadd(*_exchange(builder, *pair, step)) for pair in pairs]
        return rows[0]

    return _VECTOR(_TILE), build


@intrinsic
def add_rows(_typing: Any, vector: Any, tile: Any) -> Any:
    """vector[j] + Σ_i tile[i, j]"""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        rows = _rows(builder, args[1])
        # The vector comes last, so that a running total waits for one addition and not for all.
        return reduce(partial(builder.fadd, flags=_FUSED), [*rows, args[0]])

    return _VECTOR(_VECTOR, _TILE), build


@intrinsic
def lane_sum(_typing: Any, vector: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        total = args[0]
        for step in _HALVINGS:
            total = builder.fadd(total, _pick(builder, total, [n ^ step for n in range(LANES)]))
        return builder.extract_element(total, _INDEX(0))

    return types.float32(_VECTOR), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def _type(_context: Any) -> Any:
        return lambda left, right: left if left == right and isinstance(left, _Floats) else None

    @lower_builtin(operation, _Floats, _Floats)
    def _build(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
        apply = partial(getattr(builder, instruction), flags=_FUSED)
        if signature.return_type == _VECTOR:
            return apply(*args)
        return cgutils.pack_array(
            builder, [*map(apply, *(_rows(builder, tile) for tile in args), strict=True)]
        )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
