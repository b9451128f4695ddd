"""Eight numbers that a kernel holds in vector registers, and works on all at once.

LLVM vectorises a loop for hundreds of turns. A posterior spans a few dozen nodes, where such a loop spends most of its
time on its checks and its remainder. `Lanes` take +, −, * and /, with each other and with floats, and LLVM fits them to
whatever vectors the processor has. Some processors add a product without rounding it first, so last bits differ between
them, as in a `vector_kernel`. They do not where every product that is added to something is a `rounded_product`.

A function's body says what it does, and is what Python runs. In a kernel, the instructions that its decorator names
take its place. Those check no bounds.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from math import factorial, log
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from tempocat.compiled import Floats, inline_kernel

WIDTH = 8
Lanes = Floats

_Function = TypeVar("_Function", bound=Callable[..., Any])
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_PLACES = ir.VectorType(ir.IntType(32), WIDTH)
_EXP_SERIES = np.array([1 / factorial(power) for power in reversed(range(12))])
_LOG_TWO = log(2.0)
_LARGEST_EXPONENT = 700.0
_ROUNDER = 1.5 * 2.0**52  # a sum with this is rounded to a whole number, which then lies in its last bits


class _LanesType(types.Type):  # type: ignore[misc]
    """What numba knows `Lanes` as."""


_LANES = _LanesType("lanes")
_ROW = types.float64[::1]
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _is_row(kind: Any) -> bool:
    """Whether it is a contiguous row of floats. A constant is one, and so is a record's field."""
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float64, 1, "C")


class _Signatures(AbstractTemplate):  # type: ignore[misc]
    """Picks a function's signature among its `cases`, and leaves each row the kind that it is."""

    def generic(self, arguments: Any, keywords: Any) -> Any:
        plain = tuple(_ROW if _is_row(kind) else kind for kind in arguments)
        if (case := self._select(self.cases, plain, keywords)) is None:
            return None
        kinds = zip(arguments, case.args, strict=True)
        return case.return_type(*(given if wanted == _ROW else wanted for given, wanted in kinds))


def _compiled_as(emit: Callable[..., Any], *signatures: Any) -> Callable[[_Function], _Function]:
    """Have kernels compile a call to what `emit` builds. It gets each float as lanes, and each row as a pointer."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if kind == types.float64:
                first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
                value = builder.shuffle_vector(first, first, _PLACES(None))
            elif _is_row(kind):
                value = context.make_array(kind)(context, builder, value).data
            values.append(value)
        return emit(builder, *values)

    def register(function: _Function) -> _Function:
        template = type(function.__name__, (_Signatures,), {"key": function, "cases": signatures})
        infer_global(function, types.Function(template))
        for signature in signatures:
            lower_builtin(function, *(types.Array if kind == _ROW else kind for kind in signature.args))(lower)
        return function

    return register


def _on_lanes_or_floats(result: Any, arguments: int) -> list[Any]:
    """The signatures in which at least one argument is lanes, and the rest are floats."""
    return [result(*kinds) for kinds in product((_LANES, types.float64), repeat=arguments) if _LANES in kinds]


def _arithmetic(instruction: str, builder: Any, first: Any, second: Any) -> Any:
    return getattr(builder, instruction)(first, second, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _compiled_as(partial(_arithmetic, _instruction), *_on_lanes_or_floats(_LANES, 2))(_operator)


def _address(builder: Any, row: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(row, [start]), _VECTOR.as_pointer())


def _load(builder: Any, row: Any, start: Any) -> Any:
    return builder.load(_address(builder, row, start), align=8)


def _store(builder: Any, row: Any, start: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, row, start), align=8)


def _with_lane(builder: Any, lanes: Any, lane: Any, value: Any) -> Any:
    return builder.insert_element(lanes, builder.extract_element(value, lane.type(0)), lane)


def _if_above(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), then, otherwise)


def _maximum(builder: Any, first: Any, second: Any) -> Any:
    return _if_above(builder, first, second, first, second)


def _any_above(builder: Any, lanes: Any, bound: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered(">", lanes, bound), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


def _reduce(combine: Callable[..., Any], builder: Any, lanes: Any) -> Any:
    for gap in (4, 2, 1):
        partners = builder.shuffle_vector(lanes, lanes, _PLACES([lane ^ gap for lane in range(WIDTH)]))
        lanes = combine(builder, lanes, partners)
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _square_root(builder: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), [lanes])


def _power_of_two(builder: Any, exponents: Any) -> Any:
    biased = builder.bitcast(builder.fadd(exponents, _VECTOR([_ROUNDER + 1023] * WIDTH)), _BITS)
    return builder.bitcast(builder.shl(biased, _BITS([52] * WIDTH)), _VECTOR)


@_compiled_as(lambda builder, lanes: lanes, _LANES(types.float64))
def filled(value: float) -> Lanes:
    return np.full(WIDTH, value)


@_compiled_as(_load, _LANES(_ROW, types.intp))
def load(row: Floats, start: int) -> Lanes:
    return row[start : start + WIDTH].copy()


@_compiled_as(_store, types.none(_ROW, types.intp, _LANES))
def store(row: Floats, start: int, lanes: Lanes) -> None:
    row[start : start + WIDTH] = lanes


@_compiled_as(lambda builder, lanes, lane: builder.extract_element(lanes, lane), types.float64(_LANES, types.intp))
def in_lane(lanes: Lanes, lane: int) -> float:
    return float(lanes[lane])


@_compiled_as(_with_lane, _LANES(_LANES, types.intp, types.float64))
def with_lane(lanes: Lanes, lane: int, value: float) -> Lanes:
    return np.where(np.arange(WIDTH) == lane, value, lanes)


@_compiled_as(lambda builder, first, second: builder.fmul(first, second), *_on_lanes_or_floats(_LANES, 2))
def rounded_product(first: Lanes | float, second: Lanes | float) -> Lanes:
    """A product that is never fused with the sum that takes it in."""
    return np.asarray(first * second)


@_compiled_as(_if_above, *_on_lanes_or_floats(_LANES, 4))
def if_above(first: Lanes | float, second: Lanes | float, then: Lanes | float, otherwise: Lanes | float) -> Lanes:
    return np.where(first > second, then, otherwise)


@_compiled_as(_maximum, *_on_lanes_or_floats(_LANES, 2))
def maximum(first: Lanes | float, second: Lanes | float) -> Lanes:
    """`second` where either is NaN."""
    return if_above(first, second, first, second)


@_compiled_as(_any_above, types.boolean(_LANES, types.float64))
def any_above(lanes: Lanes, bound: float) -> bool:
    return bool((lanes > bound).any())


@_compiled_as(partial(_reduce, partial(_arithmetic, "fadd")), types.float64(_LANES))
def total(lanes: Lanes) -> float:
    return float(lanes.sum())


@_compiled_as(partial(_reduce, _maximum), types.float64(_LANES))
def highest(lanes: Lanes) -> float:
    return float(lanes.max())


@_compiled_as(_square_root, _LANES(_LANES))
def square_root(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)


@_compiled_as(_power_of_two, _LANES(_LANES))
def _two_to(exponents: Lanes) -> Lanes:
    """For whole exponents from −1022 to 1023."""
    return np.exp2(exponents)


@inline_kernel
def padded(row: Floats) -> Lanes:
    """A row that is too short to `load`, and then zeros."""
    lanes = filled(0.0)
    for lane in range(len(row)):
        lanes = with_lane(lanes, lane, row[lane])
    return lanes


@inline_kernel
def add_to(row: Floats, start: int, lanes: Lanes) -> None:
    store(row, start, load(row, start) + lanes)


@inline_kernel
def exponential(x: Lanes) -> Lanes:
    """exp(x) to 13 digits, with x held between −700 and 700."""
    x = maximum(-_LARGEST_EXPONENT, if_above(x, _LARGEST_EXPONENT, _LARGEST_EXPONENT, x))
    doublings = (x * (1 / _LOG_TWO) + _ROUNDER) - _ROUNDER
    rest = x - doublings * _LOG_TWO
    series = filled(_EXP_SERIES[0])
    for power in range(1, len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[power]
    return series * _two_to(doublings)
