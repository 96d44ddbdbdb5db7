"""Between nearby frames the tracker reports an in-plane step, and the picture is seen to move by some share of it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dare.arrays import Array, Mask
from dare.kernels.compile import kernel
from dare.methods.adaptive import motion
from dare.methods.adaptive.chain import MAX_REACH_MM, ChainedFrame, FrameChain
from dare.methods.adaptive.echoes import speckle
from dare.probe import picture_bounds
from dare.store.snapshot import Snapshot

BANDS = 5
_APART_MM = 0.4
"""Frames this far apart show a measurable step and still share their speckle."""
_TREND_MM = 2.0
_SEARCH_MM = 2.0
_LEAST_CORRELATION = 0.25
_CHANCE_CORRELATION = 12.0
"""Over the root of a box's area, about five times what unrelated speckle reaches by chance."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """Each field is (band, axis), with the band at the face first, and the sideways axis first."""

    tracked_mm: Array
    seen_mm: Array
    """NaN where nothing could be seen."""
    trend_mm: Array
    """The tracked movement just before, which shares the step's real movement and none of its jitter."""
    depth: Array
    """From 0 at the face to 1 at the picture's far end."""
    slant: Array
    """(axis, 3): the axis's direction in the world, times the distance between the two frames."""


def measure_step(snapshot: Snapshot, chain: FrameChain, later: int) -> Step | None:
    """Compare a frame with one shortly before it. None if they show no movement that can be measured."""
    frames, segment = chain.frames, snapshot.segment(later)
    earlier, travel_mm = _back(frames, later, _APART_MM)
    pixel_mm = np.array([frames[later].pixel_u_mm, frames[later].pixel_v_mm])
    top, bottom, left, right = picture_bounds(segment.shape, segment.mask)
    limit_px = min(int(_SEARCH_MM / pixel_mm.min()) + 1, min(bottom - top, right - left) // 8)
    margin = limit_px + 2
    if not 0 < travel_mm < MAX_REACH_MM / 2 or snapshot.segment(earlier) is not segment or limit_px < 4:
        return None
    # In a smooth picture, anatomy that changes from plane to plane looks just like movement.
    picture = snapshot.frame(later)
    if speckle(picture.ctypes.data, segment.shape[1], top, bottom, left, right, pixel_mm[1]) < 0.5:
        return None

    # The edge of a mask moves with the probe, so each box keeps clear of it.
    edges = np.linspace(top + margin, bottom - margin, BANDS + 1).astype(int)
    boxes = np.array([(a, b, *_clear_columns(segment.mask, a, b, left, right, margin)) for a, b in pairwise(edges)])
    boxes = boxes[:: -1 if segment.probe.upward else 1].copy()
    centres = np.column_stack([boxes[:, 2:].mean(axis=1), boxes[:, :2].mean(axis=1), np.zeros(BANDS), np.ones(BANDS)])

    def step_px(start: int, end: int) -> Array:
        """How far the boxes' contents should move from one frame to another, by the tracker."""
        offsets = centres @ snapshot.image_to_world[start, :3].T - frames[end].origin
        steps: Array = offsets @ _to_pixels(frames[end]) - centres[:, :2]
        return steps

    before = _back(frames, earlier, 1e-9)[0]
    tracked, trend = step_px(earlier, later), step_px(_back(frames, before, _TREND_MM)[0], before)
    found = motion.BandShift.zeros(BANDS)
    motion.measure(snapshot.frame(earlier), picture, boxes, tracked, limit_px, found)
    areas = np.maximum((boxes[:, 1] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 2]), 1)
    matched = found["correlation"] > np.maximum(_LEAST_CORRELATION, _CHANCE_CORRELATION / np.sqrt(areas))
    seen = np.where(matched[:, None], np.column_stack([found["u"], found["v"]]), np.nan)
    if np.isnan(seen).all():
        return None
    height = bottom - top + 1
    middle = centres[BANDS // 2] @ (snapshot.image_to_world[earlier, :3] - snapshot.image_to_world[later, :3]).T
    return Step(
        tracked_mm=tracked * pixel_mm,
        seen_mm=seen * pixel_mm,
        trend_mm=trend * pixel_mm,
        depth=np.minimum(np.abs(centres[:, [1, 1]] - segment.probe.face_px[1]) / height, 1),
        slant=(middle @ frames[later].normal) * (_to_pixels(frames[later]) * pixel_mm).T,
    )


def _to_pixels(frame: ChainedFrame) -> Array:
    return np.column_stack([frame.to_u, frame.to_v])


@kernel
def _back(frames: Array, index: int, wanted_mm: float) -> tuple[int, float]:
    """The key frame that lies some way back along the chain, as far as that goes, and how far it is."""
    travel_mm = 0.0
    while travel_mm < wanted_mm and frames[index].previous >= 0:
        travel_mm += max(frames[index].travel_mm, frames[index].gap_mm / 2)
        index = frames[index].previous
    return index, travel_mm


def _clear_columns(mask: Mask | None, top: int, bottom: int, left: int, right: int, margin: int) -> tuple[int, int]:
    """The widest run of columns that is all picture around these rows."""
    if mask is not None:
        clear = np.r_[False, mask[top - 2 : bottom + 2].all(axis=0), False]
        runs = np.flatnonzero(clear[1:] != clear[:-1]).reshape(-1, 2)
        left, right = runs[np.argmax(runs[:, 1] - runs[:, 0])] - (0, 1) if len(runs) else (0, 0)
    return left + margin, right - margin
