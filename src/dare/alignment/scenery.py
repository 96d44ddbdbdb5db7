"""The part of an exam that some frames could be looking at, and what it shows on any plane."""

import math
from functools import cache

import numpy as np

from dare.alignment.thumbnails import LAYERS, SIDE, Shrinker, Thumbnails, centres_of, places_of
from dare.arrays import Array, Floats
from dare.geometry import image_axes, pixel_size_mm, unit
from dare.kernels.compile import kernel
from dare.store.snapshot import Snapshot

_MAX_FRAMES = 300
_BEAM_SPREAD_RAD = math.radians(8)
"""A frame counts by a Gaussian of this width in the angle between its beams and those asked for."""
_THICKNESS = 2.0
"""The same for its distance from the plane, in thumbnail pixels. That is about the thickness of the beam."""
_REACH = 4.0
"""In thicknesses."""


class ThumbnailCache:
    """Layers by a frame's id in the store, for as long as the frame is in use."""

    def __init__(self) -> None:
        self._layers: dict[int, Array] = {}

    def layers(self, snapshot: Snapshot, frames: Array) -> Array:
        ids, shrinker_of = snapshot.stored_as[frames].tolist(), cache(Shrinker)
        for frame, stored in zip(frames.tolist(), ids, strict=True):
            layers = self._layers.pop(stored, None)
            if layers is None:
                layers = shrinker_of(snapshot.segment(frame)).layers(snapshot.frame(frame))
            self._layers[stored] = layers
        for stale in list(self._layers)[: -(_MAX_FRAMES + len(ids))]:
            del self._layers[stale]
        return np.array([self._layers[stored] for stored in ids], np.float32).reshape(-1, len(LAYERS), SIDE, SIDE)

    def thumbnails(self, snapshot: Snapshot, frames: Array) -> Thumbnails:
        return Thumbnails(self.layers(snapshot, frames), places_of(snapshot.select(frames)))


def frames_near(snapshot: Snapshot, asked: Thumbnails, within_mm: float) -> Array:
    """The frames that could show what `asked` do after a movement of that size, without those that repeat another."""
    places = places_of(snapshot)
    centres, axes = centres_of(places), image_axes(places)
    half_mm = SIDE / 2 * pixel_size_mm(places).max(axis=1, initial=0)
    corners = np.array([(u, v, 0, 1) for u in (0, SIDE) for v in (0, SIDE)]).T
    cost = np.full(len(places), np.inf)
    for to_world, centre, beam in zip(asked.to_world, asked.centres_mm, asked.beams, strict=True):
        heights = axes[:, :, 2] @ (to_world @ corners)[:3] - np.vecdot(axes[:, :, 2], centres)[:, None]
        off_mm = np.maximum(0, np.maximum(heights.min(axis=1), -heights.max(axis=1)))
        near = (off_mm < within_mm) & (np.linalg.norm(centres - centre, axis=1) < 1.5 * half_mm + within_mm)
        turned = np.arccos(np.clip(axes[:, :, 1] @ beam, -1, 1))
        apart = np.abs(heights.mean(axis=1)) / within_mm + turned / (2 * _BEAM_SPREAD_RAD)
        cost = np.where(near, np.minimum(cost, apart), cost)
    frames = np.flatnonzero(np.isfinite(cost))
    # A frame repeats another if they lie in the same plane and nearly the same place, and look the same way.
    in_own_axes = np.vecdot(axes[frames].mT, (centres[frames] - asked.centres_mm.mean(axis=0))[:, None])
    cells = np.column_stack([in_own_axes / (8, 8, 1) / asked.pitch_mm, axes[frames, :, 1:].reshape(-1, 6) / 0.05])
    frames = frames[np.unique(np.rint(cells), axis=0, return_index=True)[1]]
    return np.sort(frames[np.argsort(cost[frames])[:_MAX_FRAMES]])


class Scenery:
    """Thumbnails of an exam, weighted for the directions that some other frames look in."""

    def __init__(self, seen: Thumbnails, asked: Thumbnails) -> None:
        self.pitch_mm = asked.pitch_mm
        self._layers = [np.ascontiguousarray(seen.layers[:, layer]) for layer in LAYERS]
        full = seen.to_world.copy()
        full[:, :3, 2] = unit(full[:, :3, 2])
        self._from_world = np.ascontiguousarray(np.linalg.inv(full)[:, :3])
        turned_rad = np.arccos(np.clip(asked.beams @ seen.beams.T, -1, 1))
        self._weights = (1 + (turned_rad / _BEAM_SPREAD_RAD) ** 2 / 8) ** -4

    def shown(self, planes: Floats, side: int, layer: int) -> tuple[Array, Array]:
        """Square images on one plane for each asked frame, NaN where nothing was seen; and the weight behind them."""
        totals, weights = np.zeros((2, len(planes), side, side), np.float32)
        between = self._from_world @ planes[:, None]
        thickness_mm = _THICKNESS * self.pitch_mm
        _accumulate(self._layers[layer], between, self._weights, thickness_mm, totals, weights)
        return np.divide(totals, weights, out=np.full_like(totals, np.nan), where=weights > 0), weights


@kernel
def _accumulate(
    images: Array, between: Array, frame_weights: Array, thickness_mm: float, totals: Array, weights: Array
) -> None:
    """`between[plane, frame]` takes a plane's (column, row) to the frame's, and to the distance from it in mm."""
    last = totals.shape[1] - 1
    for plane in range(between.shape[0]):
        for frame in range(between.shape[1]):
            to_u, to_v, to_height = between[plane, frame, 0], between[plane, frame, 1], between[plane, frame, 2]
            image, slope = images[frame], to_height[0] / thickness_mm
            for row in range(last + 1):
                first_height = (to_height[1] * row + to_height[3]) / thickness_mm
                if abs(first_height + slope * last / 2) > _REACH + abs(slope) * last / 2:
                    continue
                for column in range(last + 1):
                    height = first_height + slope * column
                    u, v = to_u[0] * column + to_u[1] * row + to_u[3], to_v[0] * column + to_v[1] * row + to_v[3]
                    if not (abs(height) < _REACH and -0.5 <= u <= SIDE - 0.5 and -0.5 <= v <= SIDE - 0.5):
                        continue
                    left, top = min(int(u), SIDE - 2), min(int(v), SIDE - 2)
                    upper = image[top, left] + (u - left) * (image[top, left + 1] - image[top, left])
                    lower = image[top + 1, left] + (u - left) * (image[top + 1, left + 1] - image[top + 1, left])
                    value = upper + (v - top) * (lower - upper)
                    if not math.isnan(value):
                        # Close to a Gaussian of the height, and 0 at the reach.
                        weight = frame_weights[plane, frame] * (1 - (height / _REACH) ** 2) ** 8
                        totals[plane, row, column] += weight * value
                        weights[plane, row, column] += weight
