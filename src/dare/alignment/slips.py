"""How far tissue slips from one frame to the next, beyond what the probe's own movement explains."""

from dataclasses import dataclass

import numpy as np

from dare.alignment.thumbnails import SIDE, Shrinker
from dare.arrays import Array, Floats, Pixels
from dare.geometry import image_axes

SAMPLE_EVERY_S = 0.1
SHALLOW, DEEP = 0, 1
_BANDS = (slice(0, SIDE // 3), slice(SIDE * 5 // 12, SIDE))
_MIDDLES = np.array([((SIDE - 1) / 2, (band.start + band.stop - 1) / 2) for band in _BANDS])
_PADDED = (72, 120)


def sampled(times_s: Floats) -> Array:
    """The first frame in each tenth of a second."""
    return np.flatnonzero(np.diff(np.floor((times_s - times_s[0]) / SAMPLE_EVERY_S + 1e-3), prepend=-1) > 0)


class Glimpse:
    """A frame's texture. It is differenced down the beams, which hides shadows: they would not slide with it."""

    def __init__(self, frame: Pixels, shrinker: Shrinker) -> None:
        detail, known = shrinker.fine_detail(shrinker.greys(frame)), shrinker.known
        self.texture: Array = np.diff(detail, axis=0, prepend=np.float32(0)) * (known & np.roll(known, 1, axis=0))
        bands = [self.texture[band] / (np.linalg.norm(self.texture[band]) + np.float32(1e-6)) for band in _BANDS]
        self._spectra = np.array([np.fft.rfft2(band, _PADDED) for band in bands])

    def drift_from(self, earlier: "Glimpse") -> Floats:
        """(2, 3): for the shallow and the deep band, the columns and rows that the picture has moved, and a score."""
        drifts = []
        for scores in np.fft.fftshift(np.fft.irfft2(self._spectra * earlier._spectra.conj(), _PADDED), axes=(1, 2)):
            row, column = np.add(np.unravel_index(scores[1:-1, 1:-1].argmax(), np.subtract(_PADDED, 2)), 1)
            across = column - _PADDED[1] // 2 + _summit(*scores[row, column - 1 : column + 2].tolist())
            down = row - _PADDED[0] // 2 + _summit(*scores[row - 1 : row + 2, column].tolist())
            drifts.append((across, down, scores[row, column]))
        return np.array(drifts)


def _summit(before: float, top: float, after: float) -> float:
    """Where the parabola through three scores peaks, from the middle one."""
    return (after - before) / (2 * (2 * top - before - after) + 1e-9)


@dataclass(frozen=True, eq=False)
class Slips:
    """One for each pair of successive frames, in one band. Vectors are in the world."""

    in_plane_mm: Floats
    travel_mm: Floats
    """How far the band has moved along its normal, with a sign."""
    normals: Floats
    scores: Floats

    @classmethod
    def of(cls, drifts: Floats, earlier: Floats, later: Floats, band: int) -> "Slips":
        """From (N, 2, 3) drifts, and the poses of both thumbnails of each pair."""
        was = earlier[:, :3, :2] @ _MIDDLES[band] + earlier[:, :3, 3]
        now = np.vecdot(later[:, :3, :2], (_MIDDLES[band] + drifts[:, band, :2])[:, None]) + later[:, :3, 3]
        normals = image_axes(later)[:, :, 2]
        travel_mm = np.vecdot(now - was, normals)
        return cls(now - was - travel_mm[:, None] * normals, travel_mm, normals, drifts[:, band, 2])
