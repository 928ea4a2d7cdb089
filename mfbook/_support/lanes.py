"""Eight floats as one value of compiled code, which the processor holds in its vector registers.

Numba vectorises only a simple innermost loop. With ``Lanes``, a loop can keep several vectors in
registers, or read a table. LLVM maps them to whatever registers the processor has. They do
arithmetic with each other and with floats. Nothing here checks an array's bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config

from .checks import Array

LANES = 8
#: Adding this to a whole number puts it in a float's last bits, which ``gather_pairs`` reads.
AS_INDEX = 2.0**52
#: The length of the list that ``registers`` returns.
_MOST_REGISTERS = 16
#: For annotations: the values exist only in compiled code.
Lanes = Any
intrinsic: Callable[[Any], Any] = extending.intrinsic
numba_extending: Any = extending

_VECTOR, _INT32 = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
numba_extending.register_model(_LanesType)(
    lambda manager, kind: numba_extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def has_avx512() -> bool:
    """Whether compiled code has 32 registers of LANES floats each. AVX2 has a quarter of that."""
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    return "+avx512f" in (codegen.get_host_cpu_features() if chosen is None else chosen)


def rounded_up(count: float) -> int:
    """Return the least multiple of LANES that is at least ``count``."""
    return LANES * math.ceil(count / LANES)


def aligned(*shape: int) -> Array:
    """Return zeros that start on a cache line, so that no load of lanes straddles two."""
    room = np.zeros(math.prod(shape) + LANES)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + math.prod(shape)].reshape(shape)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(picks))(picks))


def _spread(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return the arguments as vectors, with a number repeated in every lane."""
    vectors = []
    for kind, value in zip(signature.args, args, strict=True):
        if kind != _lanes:
            number = context.cast(builder, value, kind, types.float64)
            one = builder.insert_element(_VECTOR(ir.Undefined), number, _INT32(0))
            value = _shuffle(builder, one, one, [0] * LANES)
        vectors.append(value)
    return vectors


def _pointer(context: Any, builder: Any, signature: Any, array: Any, start: Any, n: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.bitcast(
        builder.gep(data, [start]), ir.VectorType(ir.DoubleType(), n).as_pointer()
    )


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Make an operator on lanes, or on lanes and a number, one instruction."""

    def result_type(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def build(context: Any, builder: Any, *call: Any) -> Any:
        operands = _spread(context, builder, *call)
        return getattr(builder, instruction)(*operands, flags=["contract"])  # a·b + c may fuse

    numba_extending.type_callable(operation)(lambda context: result_type)
    for operands in [(_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)]:
        numba_extending.lower_builtin(operation, *operands)(build)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """Return a number in every lane."""
    return _lanes(number), lambda *call: _spread(*call)[0]


@intrinsic
def registers(_: Any) -> Any:
    """Return a short list of lanes, not yet set, which lasts until the calling function returns.

    If it is indexed only in loops of constant length, the compiler keeps it in vector registers.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, _VECTOR, size=_MOST_REGISTERS)

    return types.CPointer(_lanes)(), build


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return array.flat[start : start + LANES], of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args[0], args[1], LANES), align=8)

    return _lanes(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Set array.flat[start : start + LANES], of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[2], _pointer(context, builder, signature, args[0], args[1], LANES), align=8
        )

    return types.void(array, types.intp, _lanes), build


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for shift in (4, 2, 1):
            value = builder.fadd(
                value, _shuffle(builder, value, value, [i ^ shift for i in range(LANES)])
            )
        return builder.extract_element(value, _INT32(0))

    return types.float64(_lanes), build


@intrinsic
def if_above(_: Any, value: Any, threshold: Any, result: Any) -> Any:
    """Return ``result`` in the lanes where value > threshold, and 0 in the others."""

    def build(context: Any, builder: Any, *call: Any) -> Any:
        value, threshold, result = _spread(context, builder, *call)
        return builder.select(builder.fcmp_ordered(">", value, threshold), result, _VECTOR(0.0))

    return _lanes(value, threshold, result), build


@intrinsic
def minimum(_: Any, value: Any, bound: Any) -> Any:
    """Return the lesser of the two in each lane. A ``value`` that is NaN stays so."""

    def build(context: Any, builder: Any, *call: Any) -> Any:
        value, bound = _spread(context, builder, *call)
        return builder.select(builder.fcmp_ordered(">", value, bound), bound, value)

    return _lanes(value, bound), build


@intrinsic
def ceil(_: Any, value: Any) -> Any:
    """Round each lane up."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.ceil.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _lanes(_lanes), build


@intrinsic
def gather_pairs(_: Any, array: Any, indices: Any, start: Any, offset: Any) -> Any:
    """Return array.flat[k + offset] and the next entries. load(indices, start) is k + AS_INDEX."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(indices)(context, builder, args[1]).data, [args[2]])
        whole = args[3].type
        shift = builder.sub(args[3], builder.bitcast(ir.DoubleType()(AS_INDEX), whole))
        pairs = []
        for i in range(LANES):
            k = builder.bitcast(builder.load(builder.gep(first, [_INT32(i)])), whole)
            pointer = _pointer(context, builder, signature, args[0], builder.add(k, shift), 2)
            pairs.append(builder.load(pointer, align=8))
        even, odd = pairs[::2], pairs[1::2]
        for n in (4, 8):  # join the pairs, in the order that x86 interleaves in one instruction
            even, odd = (
                [_shuffle(builder, v[i], v[i + 1], [*range(n)]) for i in range(0, len(v), 2)]
                for v in (even, odd)
            )
        picks = [i // 2 * 2 + i % 2 * LANES for i in range(LANES)]
        both = [_shuffle(builder, even[0], odd[0], [i + j for i in picks]) for j in (0, 1)]
        return cgutils.pack_array(builder, both)

    return types.UniTuple(_lanes, 2)(array, indices, types.intp, types.intp), build
