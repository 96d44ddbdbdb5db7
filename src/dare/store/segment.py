"""What stays the same over a run of frames."""

import zlib
from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from dare.arrays import Mask, Shape
from dare.probe import Probe
from dare.sweep import Sweep


class Segment:
    """A pass has several if the depth setting or the picture area changed."""

    def __init__(
        self, *, pass_id: int, shape: Shape, mask: Mask | None, probe: Probe, name: str, notes: tuple[str, ...] = ()
    ) -> None:
        self.pass_id, self.shape, self.probe, self.name, self.notes = pass_id, shape, probe, name, notes
        # A mask is as large as a frame, and an exam may have one for every few frames.
        self._packed_mask = None if mask is None else zlib.compress(np.packbits(mask).data, 1)
        self.look: Hashable = (shape, probe, self._packed_mask)
        """Equal for segments that have the same shape, probe and mask."""

    @classmethod
    def of(cls, sweep: Sweep, pass_id: int = 0) -> "Segment":
        return cls(
            pass_id=pass_id, shape=sweep.shape, mask=sweep.mask, probe=sweep.probe, name=sweep.name, notes=sweep.notes
        )

    @property
    def mask(self) -> Mask | None:
        """True where there is picture."""
        return None if self._packed_mask is None else _unpacked(self._packed_mask, self.shape)

    def suits(self, sweep: Sweep) -> bool:
        same_mask = self.mask is sweep.mask or np.array_equal(self.mask, sweep.mask)  # type: ignore[arg-type]
        return self.shape == sweep.shape and self.probe == sweep.probe and same_mask


@lru_cache(maxsize=16)
def _unpacked(packed: bytes, shape: Shape) -> Mask:
    bits = np.frombuffer(zlib.decompress(packed), np.uint8)
    mask = np.unpackbits(bits, count=shape[0] * shape[1]).reshape(shape).view(bool)
    mask.flags.writeable = False
    return mask
