"""A numba type for many numbers worked on at once, such as one for each specimen of a panel.

Left to itself, LLVM vectorises only loops without branches, and at half width on many processors. With
explicit vectors a kernel can skip a rare case with one test, and every lane runs the same instructions, so a
pair's value is the same in any tile. The functions here exist only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 32  # specimens in a panel
WINDOW = 16  # the width of a shorter vector, such as the cells of a lattice around a landmark
TINY = 1e-30  # added to a square, it keeps a `rough_inverse_root` finite

Lanes = Any  # in annotations: a vector, or a plain number standing for the same value in every lane

_ROUGH = ("arcp", "afn", "ninf")
_intrinsic: Callable[[Any], Any] = intrinsic  # numba has no annotations for it


class _Vector(types.Type):
    def __init__(self, element: Any, width: int = WIDTH) -> None:
        self.element, self.width = element, width
        super().__init__(f"lanes({element}, {width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(
            manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.width)
        )


_MASK = _Vector(types.boolean)


def _common(kinds: Any) -> _Vector | None:
    return next((kind for kind in kinds if isinstance(kind, _Vector) and kind != _MASK), None)


def _widened(context: Any, builder: Any, sig: Any, values: Any) -> list[Any]:
    """The arguments as vectors; numbers take the vectors' precision."""
    vector = _common(sig.args)
    assert vector is not None
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    zeros = ir.Constant(ir.VectorType(cgutils.int32_t, vector.width), None)

    def widen(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, vector.element)
        return builder.shuffle_vector(builder.insert_element(empty, number, cgutils.int32_t(0)), empty, zeros)

    return [
        v if isinstance(kind, _Vector) else widen(v, kind) for v, kind in zip(values, sig.args, strict=True)
    ]


def _define(function: Any, emit: Callable[..., Any], arity: int, result: Any = None) -> None:
    """Teach numba `function` on any mix of vectors and numbers."""

    @infer_global(function)
    class _Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, _keywords: Any) -> Any:
            vector = _common(args)
            return signature(result or vector, *args) if vector else None

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        return emit(builder, *_widened(context, builder, sig, values))

    for first in range(arity):
        lower_builtin(function, *[types.Number] * first, _Vector, *[types.Any] * (arity - first - 1))(lower)


def _llvm(name: str, flags: tuple[str, ...] = ()) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        vector = values[0].type
        suffix = f"v{vector.count}{vector.element.intrinsic_name}"
        kind = ir.FunctionType(vector, [vector] * len(values))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"),
            values,
            fastmath=flags,
        )

    return emit


def _rough_inverse(builder: Any, x: Any) -> Any:
    return builder.fdiv(x.type([1.0] * x.type.count), x, flags=_ROUGH)


def _only_in_kernels(name: str) -> Callable[..., Lanes]:
    def function(*_: Lanes) -> Lanes:
        raise TypeError(f"{name} works on lanes, inside a kernel")

    function.__name__ = function.__qualname__ = name
    return function


fma, sqrt, select = map(_only_in_kernels, ("fma", "sqrt", "select"))
rough_inverse, rough_inverse_root = map(_only_in_kernels, ("rough_inverse", "rough_inverse_root"))

for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _method), 2)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), 2, _MASK)
_define(fma, _llvm("fmuladd"), 3)  # a * b + c
_define(sqrt, _llvm("sqrt"), 1)
_define(select, ir.IRBuilder.select, 3)  # b where the mask a is set, else c
_define(rough_inverse, _rough_inverse, 1)  # of finite numbers above 0
_define(rough_inverse_root, lambda builder, x: _rough_inverse(builder, _llvm("sqrt", _ROUGH)(builder, x)), 1)


@_intrinsic
def anywhere(_context: Any, mask: Any) -> Any:
    """Whether any lane of a comparison is true."""

    def emit(_: Any, builder: Any, _sig: Any, values: Any) -> Any:
        word = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], word), word(0))

    return types.boolean(mask), emit


@_intrinsic
def bits(_context: Any, mask: Any) -> Any:
    """A comparison of lanes as an integer, the first lane lowest."""

    def emit(_: Any, builder: Any, _sig: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), emit


@_intrinsic
def ones_in(_context: Any, word: Any) -> Any:
    """How many of an integer's bits are set."""
    return word(word), lambda _, builder, _sig, values: builder.ctpop(values[0])


@_intrinsic
def allow_estimates(_context: Any) -> Any:
    """Let the rough functions in this kernel be the processor's raw estimates. Without it they are just slower.

    Returns the most by which a `rough_inverse` and a `rough_inverse_root` together are out on this processor.
    """

    def emit(context: Any, builder: Any, _sig: Any, _values: Any) -> Any:
        # Past llvmlite's own check, which knows no attribute with a value.
        set.add(builder.function.attributes, '"reciprocal-estimates"="vec-divf:0,vec-sqrtf:0"')
        triple, _, features = context.codegen().magic_tuple()
        # Each has 14 bits with AVX-512, 12 on other x86 processors, and 8 on ARM.
        on_x86 = 1e-4 if "+avx512f" in features.split(",") else 6e-4
        return ir.DoubleType()(on_x86 if triple.startswith("x86_64") else 1e-2)

    return types.float64(), emit


@_intrinsic
def total(_context: Any, lanes: Any) -> Any:
    """The sum of the lanes, in one fixed order."""

    def emit(_: Any, builder: Any, _sig: Any, values: Any) -> Any:
        value, step = values[0], lanes.width
        while step := step // 2:
            partners = ir.VectorType(cgutils.int32_t, lanes.width)(
                [lane ^ step for lane in range(lanes.width)]
            )
            value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
        return builder.extract_element(value, cgutils.int32_t(0))

    return lanes.element(lanes), emit


def _pointer(context: Any, builder: Any, array_type: Any, width: int, array: Any, offset: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(first, context.get_value_type(_Vector(array_type.dtype, width)).as_pointer())


def _loading(array: Any, width: int) -> Any:
    def emit(context: Any, builder: Any, _sig: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, width, *values), align=1)

    return _Vector(array.dtype, width)(array, types.intp), emit


@_intrinsic
def load(_context: Any, array: Any, offset: Any) -> Any:
    """The lanes that start `offset` numbers into an array's memory."""
    return _loading(array, WIDTH)


@_intrinsic
def load_window(_context: Any, array: Any, offset: Any) -> Any:
    """Likewise, but only `WINDOW` of them."""
    return _loading(array, WINDOW)


@_intrinsic
def prefetch(_context: Any, array: Any, offset: Any) -> Any:
    """Begin to bring the cache line at `offset` in an array's memory."""

    def emit(context: Any, builder: Any, _sig: Any, values: Any) -> None:
        line = builder.bitcast(_pointer(context, builder, array, 1, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [line.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [line, *map(cgutils.int32_t, (0, 3, 1))])  # to read, to keep, as data

    return types.void(array, types.intp), emit


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Squares of four within the vectors' quarters, and then the quarters: processors have quick shuffles for both."""
    order, lanes = ir.VectorType(cgutils.int32_t, WINDOW), range(WINDOW)
    zips = [order([at // 4 * 4 + at % 4 // 2 + half + at % 2 * WINDOW for at in lanes]) for half in (0, 2)]
    unzips = [order([at // 4 * 8 + at % 4 + odd for at in lanes]) for odd in (0, 4)]
    fours = [rows[first : first + 4] for first in range(0, WINDOW, 4)]
    for _ in range(2):
        fours = [
            [builder.shuffle_vector(*four[i::2], each) for i in (0, 1) for each in zips] for four in fours
        ]
    fours = list(map(list, zip(*fours, strict=True)))
    for _ in range(2):
        fours = [
            [builder.shuffle_vector(*four[i : i + 2], each) for each in unzips for i in (0, 2)]
            for four in fours
        ]
    return [four[quarter] for quarter in range(4) for four in fours]


@_intrinsic
def transpose(
    _context: Any, source: Any, offset: Any, places: Any, first: Any, out: Any, target: Any, stride: Any
) -> Any:
    """Transpose a square of `WINDOW` rows in registers.

    Row i lies at `offset + places[first + i]` in `source`, and column j goes to `target + j * stride` in `out`.
    """

    def emit(context: Any, builder: Any, _sig: Any, values: Any) -> None:
        starts = builder.gep(context.make_array(places)(context, builder, values[2]).data, [values[3]])
        rows = []
        for row in range(WINDOW):
            at = builder.add(values[1], builder.load(builder.gep(starts, [cgutils.int32_t(row)])))
            rows.append(builder.load(_pointer(context, builder, source, WINDOW, values[0], at), align=1))
        for column, vector in enumerate(_transposed(builder, rows)):
            at = builder.add(values[5], builder.mul(values[6], values[6].type(column)))
            builder.store(vector, _pointer(context, builder, out, WINDOW, values[4], at), align=1)

    return types.void(source, types.intp, places, types.intp, out, types.intp, types.intp), emit


@_intrinsic
def insert(_context: Any, keys: Any, numbers: Any, offset: Any, count: Any, key: Any, number: Any) -> Any:
    """Put a key and its number among `count` (at most `WINDOW`) that descend from `offset`, and drop the greatest.

    Equal keys descend by number. It takes no branch. Returns the key that is then the greatest.
    """

    def emit(context: Any, builder: Any, _sig: Any, values: Any) -> Any:
        lanes = ir.VectorType(cgutils.int32_t, WINDOW)
        first, following = lanes(None), lanes(list(range(1, WINDOW + 1)))

        def spread(value: Any) -> Any:
            one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, cgutils.int32_t(0))
            return builder.shuffle_vector(one, one, first)

        def masked(name: str, result: Any, *args: Any) -> Any:
            vector = args[0].type if name == "store" else result
            function = cgutils.get_or_insert_function(
                builder.module,
                ir.FunctionType(result, [each.type for each in args]),
                f"llvm.masked.{name}.v{WINDOW}{vector.element.intrinsic_name}.p0",
            )
            return builder.call(function, args)

        used = builder.icmp_signed(
            "<", lanes(list(range(WINDOW))), spread(builder.trunc(values[3], lanes.element))
        )
        new, one = list(map(spread, values[4:])), cgutils.int32_t(1)
        places = [
            _pointer(context, builder, kind, WINDOW, array, values[2])
            for kind, array in zip((keys, numbers), values, strict=False)
        ]
        old = [
            masked("load", each.type, place, one, used, each) for place, each in zip(places, new, strict=True)
        ]
        tied = builder.and_(
            builder.fcmp_ordered("==", new[0], old[0]), builder.icmp_signed("<", new[1], old[1])
        )
        greater = builder.or_(builder.fcmp_ordered("<", new[0], old[0]), tied)
        moves_up = builder.shuffle_vector(greater, greater.type(None), following)
        rows = [
            builder.select(
                moves_up, builder.shuffle_vector(was, was, following), builder.select(greater, each, was)
            )
            for was, each in zip(old, new, strict=True)
        ]
        for place, row in zip(places, rows, strict=True):
            masked("store", ir.VoidType(), row, place, one, used)
        return builder.extract_element(rows[0], cgutils.int32_t(0))

    return keys.dtype(keys, numbers, types.intp, types.intp, keys.dtype, numbers.dtype), emit


@_intrinsic
def look_up(_context: Any, table: Any, first: Any, indices: Any, offset: Any) -> Any:
    """In each lane the number that lies past `first` in `table`'s memory by that lane's index, from `offset`."""
    vector = _Vector(table.dtype)

    def emit(context: Any, builder: Any, _sig: Any, values: Any) -> Any:
        numbers = builder.gep(context.make_array(table)(context, builder, values[0]).data, [values[1]])
        places = builder.gep(context.make_array(indices)(context, builder, values[2]).data, [values[3]])
        lanes = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(cgutils.int32_t, range(WIDTH)):
            number = builder.load(builder.gep(numbers, [builder.load(builder.gep(places, [lane]))]))
            lanes = builder.insert_element(lanes, number, lane)
        return lanes

    return vector(table, types.intp, indices, types.intp), emit


@_intrinsic
def repeat(_context: Any, array: Any, offset: Any) -> Any:
    """In every lane, the number at `offset` in an array's memory."""
    vector = _Vector(array.dtype)

    def emit(context: Any, builder: Any, _sig: Any, values: Any) -> Any:
        number = builder.load(
            builder.gep(context.make_array(array)(context, builder, values[0]).data, values[1:])
        )
        return _widened(context, builder, vector(array.dtype, vector), [number, None])[0]

    return vector(array, types.intp), emit


@_intrinsic
def zeros(_context: Any, array: Any) -> Any:
    """Lanes of 0, in an array's precision."""
    vector = _Vector(array.dtype)
    return vector(array), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@_intrinsic
def store(_context: Any, array: Any, offset: Any, lanes: Any, count: Any) -> Any:
    """Write the first `count` lanes, or all of them, from `offset` in an array's memory."""

    def emit(context: Any, builder: Any, _sig: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, lanes.width, *values[:2])
        vector, wanted = values[2:]
        with builder.if_else(builder.icmp_signed(">=", wanted, wanted.type(lanes.width)), likely=True) as (
            whole,
            part,
        ):
            with whole:
                builder.store(vector, pointer, align=1)
            with part:
                spill = cgutils.alloca_once(builder, vector.type)
                builder.store(vector, spill)
                cgutils.raw_memcpy(builder, pointer, spill, wanted, array.dtype.bitwidth // 8)

    return (types.void(array, types.intp, lanes, types.intp), emit) if lanes.element == array.dtype else None
