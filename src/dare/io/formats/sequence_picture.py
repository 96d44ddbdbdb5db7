"""Header fields of our own, by which a sequence file keeps its mask and probe. PLUS and Slicer pass over them."""

import textwrap
import zlib
from collections.abc import Iterator

import numpy as np

from dare.arrays import Mask, Shape
from dare.probe import Probe

NOMINAL_TIMES = "DareNominalTimestamps"
"""Present if the times were made up because PLUS and Slicer need some."""
_LINE_CHARACTERS = 200
"""PLUS and ITK read header lines into buffers of a fixed size."""


def picture_fields(shape: Shape, mask: Mask | None, probe: Probe) -> Iterator[tuple[str, str]]:
    if mask is None and probe == Probe.linear(shape):
        return
    yield "DarePictureSize", f"{shape[1]} {shape[0]}"
    yield "DareProbe", " ".join(map(repr, (int(probe.upward), *probe.face_px, *(probe.apex_px or ()))))
    packed = zlib.compress(np.packbits(np.ones(shape, bool) if mask is None else mask).tobytes(), 9)
    for index, line in enumerate(textwrap.wrap(packed.hex(), _LINE_CHARACTERS)):
        yield f"DareMask{index:04d}", line


def parse_picture(fields: dict[str, str], shape: Shape) -> tuple[Mask | None, Probe | None]:
    """The mask and probe, unless another program has since cropped the frames or spoilt the fields."""
    if fields.get("DarePictureSize", "").split() != [str(shape[1]), str(shape[0])]:
        return None, None
    try:
        upward, *points = map(float, fields["DareProbe"].split())
        packed = bytes.fromhex("".join(fields[key] for key in sorted(fields) if key.startswith("DareMask")))
        bits = zlib.decompressobj().decompress(packed, shape[0] * shape[1] // 8 + 1)
        mask = np.unpackbits(np.frombuffer(bits, np.uint8))[: shape[0] * shape[1]].reshape(shape).astype(bool)
        apex_px = (points[2], points[3]) if points[2:] else None
        return mask, Probe(face_px=(points[0], points[1]), apex_px=apex_px, upward=bool(upward))
    except (LookupError, ValueError, zlib.error):
        return None, None
