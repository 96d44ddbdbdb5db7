"""Reading and writing memory by lanes. Arrays are contiguous, indexed flat, and of uint8, int32 or float32.

Nothing is bounds-checked. A lane whose `wanted` flag is false touches no memory, and reads as 0.
"""

from typing import Any

from llvmlite import ir
from numba.core import types

from dare.kernels import plain
from dare.kernels.lanes import FLAG, INT, WIDTH, Call, element_of, ints, like, primitive

_BYTE, _WORD = ir.IntType(8), ir.IntType(32)


def _stored(call: Call) -> Any:
    return call.context.get_data_type(call.kinds[0].dtype)


def _addresses(call: Call, start: Any, stride: Any) -> Any:
    """`start` plus each lane of argument 1, in steps of the type `stride`."""
    offsets = call.argument(1, INT)
    pointers = ir.VectorType(_BYTE.as_pointer(), offsets.type.count)
    addresses = call.builder.gep(start, [offsets], source_etype=stride)
    addresses.type = pointers  # llvmlite does not know that a vector of offsets gives a vector of pointers.
    return addresses


def _masked(call: Call, action: str, result: Any, vector: Any, *values: Any) -> Any:
    element = "f32" if isinstance(vector.element, ir.FloatType) else str(vector.element)
    return call.intrinsic(f"llvm.masked.{action}.v{vector.count}{element}.v{vector.count}p0", result, *values)


def _gathered(call: Call, start: Any, stride: Any, element: Any) -> Any:
    vector = ir.VectorType(element, WIDTH)
    addresses = _addresses(call, start, stride)
    return _masked(call, "gather", vector, vector, addresses, _WORD(1), call.argument(2, FLAG), vector(None))


def _widened(call: Call, values: Any) -> Any:
    return call.builder.zext(values, ir.VectorType(_WORD, values.type.count)) if _stored(call) == _BYTE else values


def _narrowed(call: Call, index: int) -> Any:
    values = call.argument(index, element_of(call.kinds[0].dtype))
    return call.builder.trunc(values, ir.VectorType(_BYTE, values.type.count)) if _stored(call) == _BYTE else values


def _first_lane(call: Call, vector: Any, lane: int = 0) -> Any:
    """A pointer to a `vector` at the index that one lane of argument 1 holds."""
    index = call.builder.extract_element(call.argument(1, INT), _WORD(lane))
    return call.builder.bitcast(call.builder.gep(call.start(), [index]), vector.as_pointer())


def _load_run(call: Call) -> Any:
    vector = ir.VectorType(_stored(call), WIDTH)
    return _widened(call, call.builder.load(_first_lane(call, vector), align=1))


def _load_same(call: Call) -> Any:
    index = call.builder.extract_element(call.argument(1, INT), _WORD(0))
    return _widened(call, call.spread(call.builder.load(call.builder.gep(call.start(), [index]))))


def _store_runs(call: Call, length: int) -> Any:
    values = _narrowed(call, 2)
    for lane in range(0, WIDTH, length):
        run = call.pick(values, list(range(lane, lane + length)))
        call.builder.store(run, _first_lane(call, run.type, lane), align=1)
    return call.context.get_dummy_value()


def _scatter(call: Call) -> Any:
    values, addresses = _narrowed(call, 2), _addresses(call, call.start(), _stored(call))
    _masked(call, "scatter", ir.VoidType(), values.type, values, addresses, _WORD(1), call.argument(3, FLAG))
    return call.context.get_dummy_value()


def _word_at(call: Call) -> Any:
    return _gathered(call, call.builder.inttoptr(call.values[0], _BYTE.as_pointer()), _BYTE, _WORD)


def _item(call: Call) -> Any:
    index = call.context.cast(call.builder, call.values[1], call.kinds[1], types.int64)
    return call.builder.load(call.builder.gep(call.start(), [index]))


def _prefetch_fours(call: Call) -> Any:
    for lane in range(0, WIDTH, 4):
        for line in range(3):
            call.prefetch(call.builder.gep(_first_lane(call, _BYTE, lane), [_WORD(64 * line)]))
    return call.context.get_dummy_value()


def _read(array: Any, *kinds: Any) -> Any:
    return like(element_of(array.dtype), *kinds)


def _nothing(*_: Any) -> Any:
    return types.none


item = primitive("item", lambda array, _: array.dtype, _item, plain.item, "{0}[{1}]")
"""item(array, index): one plain number of any type, without the test for a negative index that `[]` makes."""
gather = primitive(
    "gather",
    _read,
    lambda call: _widened(call, _gathered(call, call.start(), _stored(call), _stored(call))),
    plain.gather,
    "({2} ? {0}[{1}] : 0)",
)
"""gather(array, index, wanted)"""
scatter = primitive("scatter", _nothing, _scatter, plain.scatter, "({3} ? (void)({0}[{1}] = {2}) : (void)0)")
"""scatter(array, index, values, wanted)"""
load_run = primitive("load_run", _read, _load_run, plain.gather, "{0}[{1}]")
"""load_run(array, index), for indexes that count up by one from lane to lane."""
load_same = primitive("load_same", _read, _load_same, plain.gather, "{0}[{1}]")
"""load_same(array, index), for an index that is the same in every lane."""
store_run = primitive("store_run", _nothing, lambda call: _store_runs(call, 16), plain.scatter, "{0}[{1}] = {2}")
"""store_run(array, index, values), for indexes that count up by one from lane to lane."""
store_fours = primitive("store_fours", _nothing, lambda call: _store_runs(call, 4), plain.scatter, "{0}[{1}] = {2}")
"""store_fours(array, index, values), for indexes that count up by one within each four lanes."""
prefetch_fours = primitive("prefetch_fours", _nothing, _prefetch_fours, plain.nothing)
"""prefetch_fours(array, index): start 192 bytes from every fourth lane's index on their way to a CPU's cache."""
word_at = primitive(
    "word_at",
    ints,
    _word_at,
    plain.word_at,
    "[](long long at, bool wanted) {{ const unsigned *word = (const unsigned *)(at & ~3LL);"
    " return wanted ? (int)__funnelshift_r(__ldg(word), __ldg(word + 1), 8 * at) : 0; }}({0} + {1}, {2})",
)
"""word_at(address, offset, wanted): four bytes at any alignment, the first one lowest. It may touch four more."""
bytes_at = primitive(
    "bytes_at",
    lambda _: types.CPointer(types.uint8),
    lambda call: call.builder.inttoptr(call.values[0], _BYTE.as_pointer()),
    plain.bytes_at,
)
"""bytes_at(address): the bytes there, to be indexed one at a time. Not for grid kernels."""
