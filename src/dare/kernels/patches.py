"""An 8 x 8 patch of an image in registers, for CPUs that can pick bytes from them (AVX2, or better AVX-512 VBMI).

When all lanes read from one small neighbourhood, this is several times quicker than gathering each lane's bytes.
"""

from typing import Any

from llvmlite import ir
from numba.core import types

from dare.kernels import plain
from dare.kernels.lanes import FLAG, WIDTH, Call, ints, primitive

PATCH_PX = 8
STRIP_ROWS, STRIP_COLUMNS = 4, 16
"""The same 64 bytes as a strip. A few of them hold a neighbourhood that is too large for a patch."""
_BYTE, _WORD, _ROW = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _has(call: Call, feature: str = "avx2") -> bool:
    return f"+{feature}" in call.context.codegen().magic_tuple()[2].split(",")


def _rows(call: Call, count: int) -> list[Any]:
    """Pointers to rows, from the arguments (lanes, address, stride)."""
    start, stride = (call.context.cast(call.builder, call.values[at], call.kinds[at], types.int64) for at in (1, 2))
    addresses = [call.builder.add(start, call.builder.mul(stride, _ROW(row))) for row in range(count)]
    return [call.builder.inttoptr(address, _ROW.as_pointer()) for address in addresses]


def _load_patch(call: Call) -> Any:
    if not _has(call):
        return call.values[0]
    patch = ir.Constant(ir.VectorType(_ROW, PATCH_PX), ir.Undefined)
    for number, row in enumerate(_rows(call, PATCH_PX)):
        patch = call.builder.insert_element(patch, call.builder.load(row, align=1), _WORD(number))
    return call.builder.bitcast(patch, call.values[0].type)


def _load_strip(call: Call) -> Any:
    builder, line = call.builder, ir.VectorType(_BYTE, STRIP_COLUMNS)
    parts = [builder.load(builder.bitcast(row, line.as_pointer()), align=1) for row in _rows(call, STRIP_ROWS)]
    while len(parts) > 1:
        both = ir.Constant(ir.VectorType(_WORD, 2 * parts[0].type.count), list(range(2 * parts[0].type.count)))
        parts = [builder.shuffle_vector(*parts[at : at + 2], both) for at in range(0, len(parts), 2)]
    return builder.bitcast(parts[0], call.values[0].type)


def _pick_bytes(call: Call) -> Any:
    if not _has(call):
        return call.values[0]
    builder, all_bytes = call.builder, ir.VectorType(_BYTE, 4 * WIDTH)
    patch, places = (builder.bitcast(value, all_bytes) for value in call.values)
    if _has(call, "avx512vbmi"):
        picked = call.intrinsic("llvm.x86.avx512.permvar.qi.512", all_bytes, patch, places)
    else:
        halves = [_pick_by_quarters(call, patch, call.pick(places, list(range(at, at + 32)))) for at in (0, 32)]
        picked = builder.shuffle_vector(*halves, ir.Constant(ir.VectorType(_WORD, 64), list(range(64))))
    return builder.bitcast(picked, call.values[0].type)


def _pick_by_quarters(call: Call, patch: Any, places: Any) -> Any:
    """AVX2 picks from 16 bytes at a time, and gives 0 for a place whose top bit is set."""
    builder, picked = call.builder, places.type(None)
    places = builder.and_(places, places.type([63] * 32))
    for start in range(0, 64, 16):
        own = builder.add(builder.xor(places, places.type([start] * 32)), places.type([0x70] * 32))
        quarter = call.pick(patch, list(range(start, start + 16)) * 2)
        picked = builder.or_(picked, call.intrinsic("llvm.x86.avx2.pshuf.b", places.type, quarter, own))
    return picked


def _prefetch_rows(call: Call) -> Any:
    for row in _rows(call, 4):
        call.prefetch(row)
    return call.context.get_dummy_value()


has_patches = primitive("has_patches", lambda _: FLAG, lambda call: ir.IntType(1)(_has(call)), lambda _: False, "false")
"""has_patches(lanes): a constant. `load_patch` and `pick_bytes` may be used only where it is true."""
load_patch = primitive("load_patch", ints, _load_patch, None)
"""load_patch(lanes, address, stride)"""
has_strips = primitive(
    "has_strips", lambda _: FLAG, lambda call: ir.IntType(1)(_has(call, "avx512vbmi")), lambda _: False, "false"
)
"""has_strips(lanes): a constant, true where picking from several strips is quicker than gathering."""
load_strip = primitive("load_strip", ints, _load_strip, None)
"""load_strip(lanes, address, stride)"""
pick_bytes = primitive("pick_bytes", ints, _pick_bytes, None)
"""pick_bytes(patch, places): each byte of `places`, counted along the rows modulo 64, becomes that pixel."""
prefetch_rows = primitive("prefetch_rows", lambda *_: types.none, _prefetch_rows, plain.nothing)
"""prefetch_rows(lanes, address, stride): start four rows on their way to the cache. Any address is safe."""
