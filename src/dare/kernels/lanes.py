"""Values that hold one number for each of several pixels, so that one function is both CPU vector code and CUDA.

In a Numba kernel, `lane_numbers()` starts a value of 16 lanes. Operators and the functions here then act on all lanes
at once, as vector instructions; plain numbers mix in as float32 or int32. On a GPU each thread is one lane.
Write `where(...)` for a choice between lanes, and `if any_lane(...)` for a branch.

Operators: + - * / on floats, + - * << >> & | on ints, comparisons, & | on flags, unary minus and abs.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from dare.kernels.plain import as_lanes

WIDTH = 16
Lanes = Any
"""In annotations: a value with lanes, or a plain number."""

FLOAT, INT, FLAG = types.float32, types.int32, types.boolean
_ELEMENTS = {FLOAT: ir.FloatType(), INT: ir.IntType(32), FLAG: ir.IntType(1), types.uint8: ir.IntType(8)}
_SUFFIXES = {FLOAT: "f32", INT: "i32", FLAG: "i1"}


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(_ELEMENTS[lanes.element], WIDTH))


def element_of(*kinds: Any) -> Any:
    """The type that numbers or lanes of these types have in common."""
    elements = [getattr(kind, "element", kind) for kind in kinds]
    if any(isinstance(element, types.Float) for element in elements):
        return FLOAT
    return FLAG if all(isinstance(element, types.Boolean) for element in elements) else INT


def like(element: Any, *kinds: Any) -> Any:
    """`element`, with lanes if any of `kinds` has them."""
    return LanesType(element) if any(isinstance(kind, LanesType) for kind in kinds) else element


class Call:
    """One call being compiled."""

    def __init__(self, context: Any, builder: Any, called: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = context, builder, called.args, values
        self.result = called.return_type

    def argument(self, index: int, element: Any) -> Any:
        """An argument as `element`s, with lanes if the call has any."""
        kind, value, wanted = self.kinds[index], self.values[index], like(element, self.result, *self.kinds)
        if not isinstance(kind, LanesType):
            value = self.context.cast(self.builder, value, kind, element)
            return self.spread(value) if isinstance(wanted, LanesType) else value
        if kind.element == element:
            return value
        convert = {(INT, FLOAT): "sitofp", (FLOAT, INT): "fptosi", (FLAG, INT): "zext", (FLAG, FLOAT): "uitofp"}
        return getattr(self.builder, convert[kind.element, element])(value, self.context.get_value_type(wanted))

    def start(self) -> Any:
        """A pointer to the data of the first argument, an array."""
        return self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0]).data

    def spread(self, value: Any) -> Any:
        vector = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
        return self.pick(self.builder.insert_element(vector, value, _ELEMENTS[INT](0)), [0] * WIDTH)

    def pick(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(
            vector, vector, ir.Constant(ir.VectorType(_ELEMENTS[INT], len(lanes)), lanes)
        )

    def intrinsic(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), values)

    def prefetch(self, pointer: Any) -> None:
        byte = self.builder.bitcast(pointer, ir.IntType(8).as_pointer())
        self.intrinsic("llvm.prefetch.p0", ir.VoidType(), byte, *map(_ELEMENTS[INT], (0, 3, 1)))

    def maths(self, name: str, element: Any) -> Any:
        """An LLVM intrinsic on all arguments."""
        values = [self.argument(index, element) for index in range(len(self.values))]
        lanes = f"v{WIDTH}" if isinstance(self.result, LanesType) else ""
        return self.intrinsic(f"llvm.{name}.{lanes}{_SUFFIXES[element]}", values[0].type, *values)


Typing = Callable[..., Any]
Building = Callable[[Call], Any]


def _teach(function: Any, typing: Typing, build: Building, *patterns: tuple[Any, ...]) -> None:
    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, kinds: Any, _keywords: Any) -> Any:
            kinds = [types.unliteral(kind) for kind in kinds]
            result = typing(*kinds)
            return None if result is None else signature(result, *kinds)

    infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lambda *call: build(Call(*call)))


def primitive(
    name: str, typing: Typing, build: Building, plain: Callable[..., Any] | None, cuda: str = ""
) -> Callable[..., Any]:
    """A function for kernels. `plain` is the same thing in Python, and `cuda` as a C++ expression."""

    def function(*arguments: Any) -> Any:
        if plain is None:
            raise TypeError(f"{name} exists only in compiled code")
        return plain(*arguments)

    function.__name__ = function.__qualname__ = name
    function.cuda = (cuda, typing)  # type: ignore[attr-defined]
    _teach(function, typing, build, (types.VarArg(types.Any),))
    return function


def _operator(functions: list[Any], on_floats: str, on_ints: str, comparison: str = "") -> None:
    def element(*kinds: Any) -> Any:
        return element_of(*kinds) if on_ints else FLOAT

    def typing(*kinds: Any) -> Any:
        if any(isinstance(kind, LanesType) for kind in kinds) and (on_floats or element(*kinds) != FLOAT):
            return like(FLAG if comparison else element(*kinds), *kinds)
        return None

    def build(call: Call) -> Any:
        kind = element(*call.kinds)
        instruction = getattr(call.builder, on_floats if kind == FLOAT else on_ints)
        return instruction(*([comparison] if comparison else []), call.argument(0, kind), call.argument(1, kind))

    plain = (types.Number, types.Boolean)
    patterns = [(LanesType, LanesType), *((LanesType, kind) for kind in plain), *((kind, LanesType) for kind in plain)]
    for function in functions:
        _teach(function, typing, build, *patterns)


_operator([operator.add, operator.iadd], "fadd", "add")
_operator([operator.sub, operator.isub], "fsub", "sub")
_operator([operator.mul, operator.imul], "fmul", "mul")
_operator([operator.truediv], "fdiv", "")
_operator([operator.and_], "", "and_")
_operator([operator.or_], "", "or_")
_operator([operator.lshift], "", "shl")
_operator([operator.rshift], "", "ashr")
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _operator([getattr(operator, _name)], "fcmp_ordered", "icmp_signed", _sign)


def _same_floats(kind: Any) -> Any:
    return kind if isinstance(kind, LanesType) and kind.element == FLOAT else None


_teach(operator.neg, _same_floats, lambda call: call.builder.fneg(call.values[0]), (LanesType,))
_teach(abs, _same_floats, lambda call: call.maths("fabs", FLOAT), (LanesType,))


def _common(*kinds: Any) -> Any:
    return like(element_of(*kinds), *kinds)


def floats(*kinds: Any) -> Any:
    return like(FLOAT, *kinds)


def ints(*kinds: Any) -> Any:
    return like(INT, *kinds)


def _extreme(sign: str) -> Building:
    def build(call: Call) -> Any:
        kind = element_of(*call.kinds)
        first, second = call.argument(0, kind), call.argument(1, kind)
        compare = call.builder.fcmp_ordered if kind == FLOAT else call.builder.icmp_signed
        return call.builder.select(compare(sign, first, second), first, second)

    return build


def _where(call: Call) -> Any:
    kind = element_of(*call.kinds[1:])
    return call.builder.select(call.argument(0, FLAG), call.argument(1, kind), call.argument(2, kind))


def _any_lane(call: Call) -> Any:
    bits = ir.IntType(WIDTH)
    return call.builder.icmp_unsigned("!=", call.builder.bitcast(call.values[0], bits), bits(0))


def _total(call: Call) -> Any:
    name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
    return call.intrinsic(name, _ELEMENTS[FLOAT], _ELEMENTS[FLOAT](0), call.values[0])


def _lowest(call: Call) -> Any:
    return call.intrinsic(f"llvm.vector.reduce.smin.v{WIDTH}i32", _ELEMENTS[INT], call.values[0])


def _on_floats(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    return primitive(name, floats, lambda call: call.maths(name, FLOAT), plain, name + "f({0})")


lane_numbers = primitive(
    "lane_numbers",
    lambda: LanesType(INT),
    lambda _: ir.Constant(ir.VectorType(_ELEMENTS[INT], WIDTH), list(range(WIDTH))),
    lambda: as_lanes(range(WIDTH)),
)
"""0 to 15."""
on_cpu = primitive("on_cpu", lambda: FLAG, lambda _: ir.IntType(1)(1), lambda: True, "false")
"""A constant, to guard what a GPU has no use for."""
larger = primitive(
    "larger", _common, _extreme(">"), lambda a, b: as_lanes(np.fmax(a, b)), "max(({result})({0}), ({result})({1}))"
)
"""The larger of two. The second, if the first is NaN."""
smaller = primitive(
    "smaller", _common, _extreme("<"), lambda a, b: as_lanes(np.fmin(a, b)), "min(({result})({0}), ({result})({1}))"
)
where = primitive(
    "where",
    lambda *kinds: like(element_of(*kinds[1:]), *kinds),
    _where,
    lambda flags, a, b: as_lanes(np.where(flags, a, b)),
    "({0} ? {1} : {2})",
)
any_lane = primitive("any_lane", lambda _: FLAG, _any_lane, lambda flags: bool(np.any(flags)), "({0})")
first_lane = primitive(
    "first_lane",
    lambda kind: element_of(kind),
    lambda call: call.builder.extract_element(call.values[0], _ELEMENTS[INT](0)),
    lambda values: values[0],
    "({0})",
)
"""A plain number, from a value that is the same in every lane."""
lowest = primitive("lowest", lambda _: INT, _lowest, lambda values: int(min(values)))
"""The lowest integer in any lane."""
total = primitive("total", lambda _: FLOAT, _total, lambda values: np.asarray(values).sum())
"""The sum over all lanes of floats."""
to_float = primitive(
    "to_float", floats, lambda call: call.argument(0, FLOAT), partial(as_lanes, number=np.float32), "(float)({0})"
)
to_int = primitive("to_int", ints, lambda call: call.argument(0, INT), partial(as_lanes, number=np.int32), "(int)({0})")
"""Rounds towards zero."""
count_bits = primitive(
    "count_bits",
    ints,
    lambda call: call.maths("ctpop", INT),
    lambda bits: as_lanes(np.bitwise_count(np.uint32(bits))),
    "__popc({0})",
)
floor, sqrt, exp = _on_floats("floor", np.floor), _on_floats("sqrt", np.sqrt), _on_floats("exp", np.exp)
