"""Finding the rigid movement under which some frames look most like an exam."""

from dataclasses import dataclass

import numpy as np
import scipy

from dare.alignment.scenery import Scenery
from dare.alignment.thumbnails import COARSE, FINE, OUTLINE, SIDE, Thumbnails
from dare.arrays import Array, Floats
from dare.geometry import image_axes, pixel_size_mm

_STRIDE = {FINE: 1, COARSE: 2, OUTLINE: 2}
LEAST_OVERLAP = 0.3
_PEAKS = 4
_ROUNDS = 8
_ALL_WAYS = np.eye(6)
_PROBE_PX, _LEAST_FALL = 6, 0.04
"""A direction is pinned if the score falls by this much, on both sides, within so many thumbnail pixels."""


@dataclass(frozen=True)
class Fit:
    step: Floats
    """Six numbers in mm: see `Overlay.to_exam`."""
    score: float
    overlap: float


class Overlay:
    """Some frames, and the scenery that they are held against."""

    def __init__(self, frames: Thumbnails, scenery: Scenery) -> None:
        self.frames, self.scenery, self.pitch_mm = frames, scenery, frames.pitch_mm
        self._centre = frames.centres_mm.mean(axis=0)
        self._axes = image_axes(frames.to_world[len(frames) // 2])
        self._lever_mm = 0.4 * SIDE * self.pitch_mm

    def to_exam(self, step: Floats) -> Floats:
        """Where a step takes the frames: three shifts along the middle frame's axes, and three turns about them.

        A turn is given by about how far it moves the picture, so that all six are in mm.
        """
        matrix = np.eye(4)
        matrix[:3, :3] = scipy.spatial.transform.Rotation.from_rotvec(
            self._axes @ step[3:] / self._lever_mm
        ).as_matrix()
        matrix[:3, 3] = self._centre - matrix[:3, :3] @ self._centre + self._axes @ step[:3]
        return matrix

    def own(self, layer: int) -> Array:
        return self.frames.layers[:, layer, :: _STRIDE[layer], :: _STRIDE[layer]]

    def shown(self, step: Floats, layer: int) -> Array:
        planes = self.to_exam(step) @ self.frames.to_world * (_STRIDE[layer], _STRIDE[layer], 1, 1)
        return self.scenery.shown(planes, SIDE // _STRIDE[layer], layer)[0]

    def fit(self, step: Floats, layer: int) -> Fit:
        return Fit(step, *likeness(self.own(layer), self.shown(step, layer)))

    def curvature(self, step: Floats, layer: int) -> tuple[Floats, Floats]:
        """Gauss-Newton's matrix and gradient for the six numbers."""
        nudge_mm = 0.3 * self.pitch_mm * _STRIDE[layer]
        own, shown = self.own(layer).ravel(), self.shown(step, layer).ravel()
        nudged = np.array([self.shown(step + nudge, layer).ravel() for nudge in nudge_mm * np.eye(6)])
        images = np.vstack([(nudged - shown) / nudge_mm, own, shown])
        images = images[:, np.isfinite(images.sum(axis=0))]
        # Not a matrix product: BLAS would start threads, which take the cores from previews.
        products = np.einsum("ap,bp->ab", images, images).astype(np.float64)
        # A change that only scales the scenery's contrast counts for nothing.
        products -= np.outer(products[-1], products[-1]) / (products[-1, -1] + 1e-9)
        return products[:6, :6], products[:6, 6]

    def refined(self, step: Floats, layer: int, ways: Floats = _ALL_WAYS) -> Fit:
        """The nearest peak along `ways`, by Gauss-Newton. Speckle shortens its steps, so longer ones are tried."""
        best = self.fit(step, layer)
        for _ in range(_ROUNDS):
            stiffness, gradient = self.curvature(best.step, layer)
            stiffness = ways @ stiffness @ ways.T
            damping = (1e-4 * stiffness.trace() + 1e-9) * np.eye(len(ways))
            change = np.linalg.solve(stiffness + damping, ways @ gradient) @ ways
            start = best
            for length in (1, 2, 4, 8):
                if (tried := self.fit(start.step + length * change, layer)).score <= best.score:
                    break
                best = tried
            if best.score - start.score < 1e-3:
                break
        return best

    def pinned(self, peak: Fit, layer: int, ways: Floats = _ALL_WAYS) -> Fit:
        """The peak without its part along directions in which the anatomy looks the same, as along a straight bone."""
        stiffness = ways @ self.curvature(peak.step, layer)[0] @ ways.T

        def is_pinned(way: Floats) -> bool:
            sides = (self.fit(peak.step + sign * _PROBE_PX * self.pitch_mm * way, layer) for sign in (-1, 1))
            return all(side.overlap >= LEAST_OVERLAP and side.score <= peak.score - _LEAST_FALL for side in sides)

        principal = np.linalg.eigh(stiffness)[1].T @ ways
        firm = principal[[is_pinned(way) for way in principal]]
        return peak if len(firm) == 6 else self.refined(firm @ peak.step @ firm, layer, firm)

    def peaks(self, layer: int, within_mm: float, turns_deg: tuple[float, ...]) -> list[Floats]:
        """The best steps on a coarse grid of shifts and of turns within the plane, best first.

        All shifts within the plane are tried at once, by FFT.
        """
        stride, own = _STRIDE[layer], self.own(layer)
        pixel_mm = stride * pixel_size_mm(self.frames.to_world).mean(axis=0)
        margin = min(int(np.ceil(within_mm / pixel_mm.min())), own.shape[1])
        side = scipy.fft.next_fast_len(own.shape[1] + 2 * margin, real=True)
        widened = np.diag([stride, stride, 1.0, 1.0])
        widened[:2, 3] = -stride * margin
        spectra = [scipy.fft.rfft2(part, (side, side)).conj() for part in _moments(own)]
        heights_mm = np.linspace(-within_mm, within_mm, 2 * int(np.ceil(within_mm / (1.5 * pixel_mm.mean()))) + 1)
        turns_mm = self._lever_mm * np.radians(turns_deg)
        scores = np.zeros((len(turns_mm), len(heights_mm), 2 * margin + 1, 2 * margin + 1))
        for turn, height in np.ndindex(scores.shape[:2]):
            planes = self.to_exam(np.array([0, 0, heights_mm[height], 0, 0, turns_mm[turn]])) @ self.frames.to_world
            there = [scipy.fft.rfft2(part) for part in _moments(self.scenery.shown(planes @ widened, side, layer)[0])]
            pairs = ((1, 1), (2, 0), (0, 2), (0, 0))
            sums = scipy.fft.irfft2(np.array([(spectra[a] * there[b]).sum(axis=0) for a, b in pairs]), (side, side))
            product, own_power, power, shared = sums[:, : 2 * margin + 1, : 2 * margin + 1]
            overlap = shared / np.isfinite(own).sum()
            likely = product / np.sqrt(np.abs(own_power * power) + 1e-3) * np.sqrt(np.abs(overlap))
            scores[turn, height] = np.where(overlap >= LEAST_OVERLAP, likely, 0)
        places = np.argwhere(
            (scores == scipy.ndimage.maximum_filter(scores, (2 * len(turns_mm), 3, 5, 5))) & (scores > 0)
        )
        steps = []
        for turn, height, row, column in places[np.argsort(-scores[tuple(places.T)])[:_PEAKS]]:
            turned = np.array([0, 0, heights_mm[height], 0, 0, turns_mm[turn]])
            in_plane = self._axes[:, :2] @ ((np.array([column, row]) - margin) * pixel_mm)
            turned[:3] += self._axes.T @ self.to_exam(turned)[:3, :3] @ in_plane
            steps.append(turned)
        return steps


def likeness(own: Array, shown: Array) -> tuple[float, float]:
    """The correlation where both are known, and the share of `own` that this is. Too small a share scores 0."""
    known = np.isfinite(own + shown)
    overlap = known.sum() / max(1, np.isfinite(own).sum())
    own, shown = own[known], shown[known]
    score = float(own @ shown) / (np.sqrt(float(own @ own) * float(shown @ shown)) + 1e-6)
    return (score if overlap >= LEAST_OVERLAP else 0.0), float(overlap)


def _moments(images: Array) -> tuple[Array, Array, Array]:
    """Where images are known, their values there, and the squares of those."""
    values = np.nan_to_num(images)
    return np.isfinite(images).astype(np.float32), values, values**2
