"""Fixing the picture area of a stream before any of its frames is stored, so that no burnt-in name reaches a disk."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Mask, Pixels
from dare.errors import DareError
from dare.geometry import pixel_size_mm
from dare.io.footage import Footage
from dare.io.frames import Frames
from dare.io.masking import check_mask_choice, choose_picture, finds_picture
from dare.live.network import log
from dare.live.receiver import Frame
from dare.output import PathLike
from dare.picture.area import Picture
from dare.plus_config import PlusConfig
from dare.probe import picture_bounds

MaskChoice = PathLike | ArrayLike | None

_HOLD_S = 0.4
"""How long frames wait in memory to be surveyed. They must still be on the disk within a second."""
_HOLD_FRAMES = 16
_SAME_PIXEL_SIZE = 0.005
_CHANGED_LEVELS = 12
_GLANCE = np.s_[::4, ::4]
_NOTABLE_SHARE = 0.01
_STREAM = Footage(path=Path("stream"), kind="OpenIGTLink", frames=None, count=0)


class Masker:
    """Passes each frame to `store` with its picture area.

    The area is found in the first frames at each depth setting. Those may show little, as when the probe is still in
    the air, so it is sought again if echoes appear outside it or the picture comes to life. Each area holds for a
    segment of the exam, and is never changed for frames that have been stored.
    """

    def __init__(self, choice: MaskChoice, config: PlusConfig | None, store: Callable[[Frame, Picture], None]) -> None:
        check_mask_choice(choice, config)
        self._choice, self._config, self._store = choice, config, store
        self._held: list[Frame] = []
        self._first: Frame | None = None
        """The first frame at this depth setting."""
        self._picture: Picture | None = None
        self._surveyed: list[Pixels] = []
        self._watched: Mask = np.zeros((0, 0), bool)
        self._liveliness = 0.0

    def add(self, frame: Frame) -> None:
        if self._first is None or not _same_setting(self._first, frame):
            self.flush()
            self._first, self._picture, self._surveyed = frame, None, []
        if self._picture and not self._held and not (self._searches and self._outgrown(frame.pixels)):
            self._store(frame, self._picture)
            return
        self._held.append(frame)
        if len(self._held) >= _HOLD_FRAMES or not self._searches:
            self.flush()

    def picture_for(self, frame: Frame) -> Picture | None:
        """The area as far as it is known now, unless the depth has changed."""
        return self._picture if self._first and _same_setting(self._first, frame) else None

    def catch_up(self) -> None:
        if self._held and time.monotonic() > self._held[0].arrived_s + _HOLD_S:
            self.flush()

    def flush(self) -> None:
        """Fix the area from the frames at hand, and store them."""
        held, self._held = self._held, []
        if not held:
            return
        self._surveyed = self._surveyed[::2] + [frame.pixels for frame in held]
        found = self._choose(Frames.of(np.array(self._surveyed)))
        if self._picture is None or np.mean(self._area(found) != self._area(self._picture)) > _NOTABLE_SHARE:
            self._picture = found
            self._announce(found, held[0])
        changes = np.array([self._changes(pixels) for pixels in self._surveyed])
        self._liveliness = changes.mean(axis=(1, 2)).max()
        # What changed outside the area and was still left out is a clock or a trace, and need not be looked at again.
        self._watched = ~self._area(self._picture)[_GLANCE] & ~changes.any(axis=0)
        for frame in held:
            self._store(frame, self._picture)

    @property
    def _searches(self) -> bool:
        return finds_picture(self._choice, self._config)

    def _choose(self, frames: Frames) -> Picture:
        try:
            return choose_picture(frames, _STREAM, self._config, self._choice)
        except DareError as error:
            if not self._watched.size:
                raise
            # A change of depth must not end a scan.
            log.warning("%s\nFinding the picture in the frames from now on.", error)
            self._choice, self._config = "auto", None
            return self._choose(frames)

    def _area(self, picture: Picture) -> Mask:
        return np.ones(self._surveyed[0].shape, bool) if picture.mask is None else picture.mask

    def _changes(self, pixels: Pixels) -> Mask:
        assert self._first
        difference = np.subtract(pixels[_GLANCE], self._first.pixels[_GLANCE], dtype=np.int16)
        changed: Mask = np.abs(difference) > _CHANGED_LEVELS
        return changed

    def _outgrown(self, pixels: Pixels) -> bool:
        changed = self._changes(pixels)
        anywhere, outside = (np.count_nonzero(flags) / changed.size for flags in (changed, changed & self._watched))
        return bool(outside > _NOTABLE_SHARE or anywhere > 4 * self._liveliness + 5 * _NOTABLE_SHARE)

    @staticmethod
    def _announce(picture: Picture, frame: Frame) -> None:
        (rows, columns), pixel_mm = frame.pixels.shape, pixel_size_mm(frame.image_to_world)
        top, bottom, left, right = picture_bounds((rows, columns), picture.mask)
        log.info(
            f"Frames are {columns} x {rows} pixels of {pixel_mm[0]:.3g} x {pixel_mm[1]:.3g} mm. "
            f"Keeping the {picture.kind}: columns {left} to {right}, rows {top} to {bottom}."
        )


def _same_setting(one: Frame, other: Frame) -> bool:
    ratios = pixel_size_mm(one.image_to_world) / pixel_size_mm(other.image_to_world)
    return one.pixels.shape == other.pixels.shape and bool(np.abs(ratios - 1).max() < _SAME_PIXEL_SIZE)
