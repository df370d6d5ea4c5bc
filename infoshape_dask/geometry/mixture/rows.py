"""A row of 16 float32 values that kernels hold in registers, with arithmetic on all 16 at once.

LLVM does not vectorise loops this short by itself. It splits a row to suit any processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_LANE = ir.IntType(32)


class _Row(types.Type):  # type: ignore[misc]
    pass


_ROW = _Row("Row")
register_model(_Row)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _ROW:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, WIDTH)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _filled(_: Any, number: Any) -> Any:
    """A row of one number."""
    return _ROW(number), lambda context, builder, _, arguments: _spread(context, builder, *arguments, number)


def _load(_: Any, array: Any, start: Any) -> Any:
    """The row at the flat index `start` of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _ROW(array, types.intp), emit


def _store(_: Any, array: Any, start: Any, row: Any) -> Any:
    """Write a row where `load` would read it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _ROW), emit


def _total(_: Any, row: Any) -> Any:
    """The sum of a row, in one fixed order."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        for step in (8, 4, 2, 1):
            partners = ir.VectorType(_LANE, WIDTH)([lane ^ step for lane in range(WIDTH)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
        return builder.extract_element(value, _LANE(0))

    return types.float32(_ROW), emit


def _define(operation: Any, instruction: str) -> None:
    def typed(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            rows = [_spread(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True)]
            return getattr(builder, instruction)(*rows, flags=("contract",))

        return _ROW(left, right), emit

    apply = intrinsic(typed)
    overload(operation)(
        lambda left, right: (lambda left, right: apply(left, right)) if _ROW in (left, right) else None
    )


filled, load, store, total = (intrinsic(typed) for typed in (_filled, _load, _store, _total))
_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
