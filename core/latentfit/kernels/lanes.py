"""A numba type that holds one number for each of several candidates, in SIMD registers.

LLVM splits the vector to suit any CPU. Its operators round exactly as Python's floats do, so a
recursion written with them takes the same branches as the plain model. Plain numbers broadcast.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from latentfit.kernels.compile import Function
from latentfit.kernels.forecast import WIDTH as WIDTH

# These exist only inside compiled code, where numba checks them.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    """The numba type of lanes and of masks."""


_LANES, _MASK = _Vector("Lanes"), _Vector("Mask")


class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _LANES else _FLAGS)


extending.register_model(_Vector)(_VectorModel)


def inlined(function: Function) -> Function:
    """Mark a helper that takes or gives lanes. Only kernels can call it."""
    options = {"forceinline": True, "error_model": "numpy", "fastmath": False}
    return cast(Function, extending.register_jitable(**options)(function))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Hand `emit` the builder and the arguments, with plain numbers broadcast."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def widened(value: Any, kind: Any) -> Any:
            if isinstance(kind, _Vector):
                return value
            number = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

        return emit(builder, *map(widened, arguments, signature.args))

    return lower


def _define(function: Any, takes: tuple[Any, ...], gives: Any, emit: Callable[..., Any]) -> None:
    """Teach numba a function of vectors. A number may stand in for lanes."""

    def result(*kinds: Any) -> Any:
        fits = (
            kind == wanted or (wanted == _LANES and isinstance(kind, types.Number))
            for kind, wanted in zip(kinds, takes, strict=True)
        )
        # Python's own operators keep their meaning for plain numbers.
        is_ours = function.__module__ == __name__ or any(isinstance(k, _Vector) for k in kinds)
        return gives if is_ours and all(fits) else None

    typers = (lambda x: result(x), lambda x, y: result(x, y), lambda x, y, z: result(x, y, z))
    extending.type_callable(function)(lambda context: typers[len(takes) - 1])
    if function.__module__ == __name__:
        patterns = [(types.Any,) * len(takes)]
    elif len(takes) == 1:
        patterns = [(_Vector,)]
    else:
        patterns = [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]
    for pattern in patterns:
        extending.lower_builtin(function, *pattern)(_lowering(emit))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        declared = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(declared, vectors)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.fcmp_ordered(symbol, x, y)


def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _each(value: int) -> Any:
    return _BITS([value] * WIDTH)


def spread(number: float) -> Lanes:
    """The same number in every lane."""


def where(mask: Mask, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """As NumPy's."""


def anywhere(mask: Mask) -> Any:
    """Whether the mask holds in any lane."""


def sqrt(x: Lanes) -> Lanes:
    """Correctly rounded."""


def multiply_add(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    """x y + z. Its last digit depends on the CPU, so keep it out of a model's recursion."""


def nearest_exponent(x: Lanes) -> Lanes:
    """The whole number nearest to log2(x), for positive x."""


def times_power_of_two(x: Lanes, exponent: Lanes) -> Lanes:
    """x 2^exponent, for a whole exponent and a result that is a normal float."""


def _emit_anywhere(builder: Any, mask: Any) -> Any:
    packed = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", packed, packed.type(0))


# From 2^52 on, a float's low bits count in ones. That converts between floats and integers
# without the instructions that only AVX-512 has.
def _emit_nearest_exponent(builder: Any, x: Any) -> Any:
    rounded = builder.add(builder.bitcast(x, _BITS), _each(_bits(1.0) - _bits(0.5**0.5)))
    biased = builder.or_(builder.lshr(rounded, _each(52)), _each(_bits(2.0**52)))
    return builder.fsub(builder.bitcast(biased, _FLOATS), _FLOATS([2.0**52 + 1023] * WIDTH))


def _emit_times_power_of_two(builder: Any, x: Any, exponent: Any) -> Any:
    whole = builder.bitcast(builder.fadd(exponent, _FLOATS([1.5 * 2.0**52] * WIDTH)), _BITS)
    scaled = builder.add(builder.bitcast(x, _BITS), builder.shl(whole, _each(52)))
    return builder.bitcast(scaled, _FLOATS)


_ONE, _TWO = (_LANES,), (_LANES, _LANES)
_define(operator.add, _TWO, _LANES, ir.IRBuilder.fadd)
_define(operator.sub, _TWO, _LANES, ir.IRBuilder.fsub)
_define(operator.mul, _TWO, _LANES, ir.IRBuilder.fmul)
_define(operator.truediv, _TWO, _LANES, ir.IRBuilder.fdiv)
_define(operator.neg, _ONE, _LANES, ir.IRBuilder.fneg)
_define(operator.lt, _TWO, _MASK, _comparison("<"))
_define(operator.gt, _TWO, _MASK, _comparison(">"))
_define(operator.ge, _TWO, _MASK, _comparison(">="))
_define(operator.eq, _TWO, _MASK, _comparison("=="))
_define(operator.and_, (_MASK, _MASK), _MASK, ir.IRBuilder.and_)
_define(operator.invert, (_MASK,), _MASK, lambda b, mask: b.xor(mask, _FLAGS([1] * WIDTH)))
_define(abs, _ONE, _LANES, _llvm("fabs"))
_define(spread, _ONE, _LANES, lambda builder, x: x)
_define(where, (_MASK, *_TWO), _LANES, ir.IRBuilder.select)
_define(anywhere, (_MASK,), types.boolean, _emit_anywhere)
_define(sqrt, _ONE, _LANES, _llvm("sqrt"))
_define(multiply_add, (*_TWO, _LANES), _LANES, _llvm("fmuladd"))
_define(nearest_exponent, _ONE, _LANES, _emit_nearest_exponent)
_define(times_power_of_two, _TWO, _LANES, _emit_times_power_of_two)


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(table.data, _FLOATS.as_pointer()), [arguments[1]])


_TABLE = types.float64[:, ::1]


def _load(typing: Any, table: Any, row: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=8)

    return _LANES(_TABLE, types.intp), lower


def _store(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.void(_TABLE, types.intp, _LANES), lower


load = extending.intrinsic(_load)
"""load(table, row): a row of a table that has WIDTH columns."""
store = extending.intrinsic(_store)
"""store(table, row, lanes)"""
