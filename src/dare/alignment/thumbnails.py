"""Small, band-passed copies of frames. They keep the anatomy, and lose the gain and most of the noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from PIL import Image

from dare.arrays import Array, Floats, Pixels
from dare.geometry import pixel_size_mm, unit, with_normal
from dare.probe import picture_bounds
from dare.store.segment import Segment
from dare.store.snapshot import Snapshot
from dare.sweep import Sweep

SIDE = 96
FINE, COARSE, OUTLINE = LAYERS = range(3)
"""Detail at two scales, which looks alike only from one direction; and where the sound stops, which is bone or gas."""
_FINE_BAND, _COARSE_BAND, _OUTLINE_BAND = (0.6, 4.0), (2.0, 10.0), (1.7, 8.0)
"""The two Gaussians whose difference a layer is, in thumbnail pixels."""
_NEAR_FACE_PX = 6
"""These rows are left out. They show the probe's own ringing, which never moves."""
_NEAR_BOTTOM_PX = 14
"""Below these rows there is too little picture to tell a shadow from a vessel."""
_LEAST_CONTRAST = 0.5
"""In grey levels. A picture with less is not stretched to full contrast."""
_AIR_GREY, _AIR_DETAIL = 36, 14
"""Below its ringing, a probe in the air shows less than this on average, and no blob that stands out by this much."""


@dataclass(frozen=True, eq=False)
class Thumbnails:
    layers: Array
    """(N, 3, SIDE, SIDE) float32, NaN where there is no picture."""
    to_world: Floats
    """(N, 4, 4). Each is turned so that its beams run down the rows."""

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, keep: Array | slice) -> "Thumbnails":
        return Thumbnails(self.layers[keep], self.to_world[keep])

    @classmethod
    def joined(cls, parts: Sequence["Thumbnails"]) -> "Thumbnails":
        return cls(np.concatenate([part.layers for part in parts]), np.concatenate([part.to_world for part in parts]))

    def moved(self, movement: Floats) -> "Thumbnails":
        return Thumbnails(self.layers, movement @ self.to_world)

    def showing(self) -> "Thumbnails":
        """Without the frames that show nothing."""
        return self[np.flatnonzero(np.isfinite(self.layers[:, FINE]).any(axis=(1, 2)))]

    def above(self, depth_mm: float) -> "Thumbnails":
        """Without what lies deeper than this below the top of the picture."""
        depths_mm = pixel_size_mm(self.to_world)[:, 1:] * np.arange(SIDE)
        is_above = depths_mm[:, None, :, None] < depth_mm
        return Thumbnails(np.where(is_above, self.layers, np.float32(np.nan)), self.to_world)

    @property
    def pitch_mm(self) -> float:
        """The size of a pixel, which sets the scale of every search."""
        return float(np.median(pixel_size_mm(self.to_world).mean(axis=-1)))

    @property
    def beams(self) -> Floats:
        return unit(self.to_world[:, :3, 1])

    @property
    def centres_mm(self) -> Floats:
        return centres_of(self.to_world)


def centres_of(to_world: Floats) -> Floats:
    centres: Floats = to_world[..., :3, :] @ ((SIDE - 1) / 2, (SIDE - 1) / 2, 0, 1)
    return centres


def thumbnail_to_image(segment: Segment) -> Floats:
    top, bottom, left, right = picture_bounds(segment.shape, segment.mask)
    across, down = (right - left + 1) / SIDE, (bottom - top + 1) / SIDE
    matrix = np.diag([across, -down if segment.probe.upward else down, 1, 1])
    matrix[:2, 3] = left + (across - 1) / 2, bottom - (down - 1) / 2 if segment.probe.upward else top + (down - 1) / 2
    return matrix


def placed(image_to_world: Floats, segment: Segment) -> Floats:
    """Where the thumbnails of a segment's frames lie."""
    return with_normal(image_to_world @ thumbnail_to_image(segment))


def places_of(snapshot: Snapshot) -> Floats:
    """Where the thumbnail of each frame lies."""
    parts = [placed(snapshot.image_to_world[start:stop], segment) for segment, start, stop in snapshot.runs()]
    return np.concatenate([np.empty((0, 4, 4)), *parts])


class Shrinker:
    """Makes the thumbnails of one segment's frames."""

    def __init__(self, segment: Segment) -> None:
        self._probe, self._bounds = segment.probe, picture_bounds(segment.shape, segment.mask)
        mask = np.ones(segment.shape, bool) if segment.mask is None else segment.mask
        self.known = self._shrunk(mask * np.uint8(255)) == 255
        self.known &= self.known.cumsum(axis=0) > _NEAR_FACE_PX
        self._weights: dict[float, Array] = {}

    def greys(self, frame: Pixels) -> Array:
        """0 where there is no picture."""
        greys: Array = self._shrunk(frame) * self.known
        return greys

    def fine_detail(self, greys: Array) -> Array:
        return self._capped(self._band(greys, _FINE_BAND))

    def layers(self, frame: Pixels) -> Array:
        """All NaN for a frame that shows nothing."""
        greys = self.greys(frame)
        coarse = self._band(greys, _COARSE_BAND)
        deep = self.known & (self.known.cumsum(axis=0) > SIDE // 4)
        shows_something = deep.any() and (greys[deep].mean() > _AIR_GREY or coarse[deep].max() > _AIR_DETAIL)
        layers = np.array([self.fine_detail(greys), self._capped(coarse), self._outline(greys)], np.float32)
        return np.where(self.known & shows_something, layers, np.float32(np.nan))

    def _shrunk(self, image: Pixels) -> Array:
        top, bottom, left, right = self._bounds
        picture = Image.fromarray(image[top : bottom + 1, left : right + 1])
        small = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)
        return small[::-1] if self._probe.upward else small

    def _blurred(self, image: Array, sigma: float) -> Array:
        if sigma not in self._weights:
            totals = _gaussian(self.known.astype(np.float32), sigma)
            self._weights[sigma] = self.known / (totals + np.float32(1e-6))
        blurred: Array = _gaussian(image, sigma) * self._weights[sigma]
        return blurred

    def _band(self, image: Array, band: tuple[float, float]) -> Array:
        detail: Array = self._blurred(image, band[0]) - self._blurred(image, band[1])
        return detail

    def _contrast(self, detail: Array) -> float:
        return float(np.sqrt(np.square(detail).sum() / max(1, self.known.sum())))

    def _capped(self, detail: Array) -> Array:
        """From -1 to 1, whatever the gain. Without the cap, one bright fascia would outvote everything else."""
        capped: Array = np.tanh(detail / (1.5 * self._contrast(detail) + _LEAST_CONTRAST))
        return capped

    def _outline(self, greys: Array) -> Array:
        """How fast the brightest echo still to come falls along each beam. A vessel has echoes beneath it."""
        if self._probe.apex_px is not None:  # Its beams do not run down the columns.
            return np.zeros_like(greys)
        smooth = self._blurred(greys, 1.2)
        depth_gain = _gaussian(np.sort(smooth, axis=1)[:, SIDE * 4 // 5], 4) + 1
        reaching = np.maximum.accumulate((smooth / depth_gain[:, None])[::-1], axis=0)[::-1].clip(0.1, 1)
        above_bottom = self.known[::-1].cumsum(axis=0)[::-1] > _NEAR_BOTTOM_PX
        return self._band(-np.gradient(reaching, axis=0) * (self.known & above_bottom), _OUTLINE_BAND)


def _gaussian(image: Array, sigma: float) -> Array:
    blurred: Array = scipy.ndimage.gaussian_filter(image, sigma, mode="reflect", truncate=3)
    return blurred


def spread(count: int, most: int) -> Array:
    """At most `most` of the indices below `count`, evenly spaced."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def thumbnails_of(sweep: Sweep) -> Thumbnails:
    segment = Segment.of(sweep)
    shrinker = Shrinker(segment)
    layers = np.array([shrinker.layers(frame) for _, frames in sweep.chunks() for frame in frames])
    return Thumbnails(layers, placed(sweep.image_to_world, segment))
