"""Whether some frames show what an exam does, and if not, whether a movement of the patient explains it."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from dare.alignment.scenery import Scenery, ThumbnailCache, frames_near
from dare.alignment.search import Fit, Overlay, likeness
from dare.alignment.thumbnails import COARSE, FINE, OUTLINE, SIDE, Thumbnails
from dare.arrays import Floats
from dare.store.snapshot import Snapshot

SEARCH_MM = 20.0
LIVE_FRAMES = 6
"""How many live frames are matched at once. More would cost time and add little."""
_NEAR_MM = 4.0
_CLEAR = 0.8
"""Fine detail that agrees this well leaves no room for a movement, so none is looked for."""
_RECOGNISED = 0.4
"""The fine detail of unrelated tissue reaches about half of this, at the best of all the poses that are tried."""
_LEAST_MOVE_MM = 1.5
"""Single frames are tracked no better than this."""
_BEATS_UNMOVED, _BEATS_PRESSED = 1.4, 0.07
"""A movement must beat leaving the frames where they are by this factor, and a change in pressure by this much."""
_MORE_PER_DEG = 0.015
"""Turning frames to the exam's direction lines up skin and shadows whatever the anatomy, so a turn needs more."""
_TURNS_DEG = (-7.0, 0.0, 7.0)
_OUTLINE_FITS, _OUTLINE_GAIN = 0.5, 0.17
_OUTLINE_MISSES = 0.3
"""A short stretch of bone fits in many places, so it is moved only if it scores less than this where it is."""
_LEAST_OUTLINE_MOVE_MM = 2.5
"""Seen from another side, a bone seems to move by up to this."""
_LONG_MM = 30.0
"""Frames that span this much of a bone can tell how it points."""
_LEAST_OUTLINE = 0.002
"""The root mean square of an outline layer that has a shadow in it."""
_WELL_SEEN = 0.5
"""The share of the frames that the exam must have seen, from their own direction, for a mismatch to mean something."""
_FULL_WEIGHT = 0.5
_PRESSES_PX = np.arange(-12, 13, 1.0)
_PRESS_DEPTHS = (0.25, 0.4, 0.6, 0.85, 1.2)
"""Where tissue stops giving way, as a share of the picture's depth."""


class Verdict(StrEnum):
    AGREES = "agrees"
    MOVED = "moved"
    DIFFERS = "differs"
    """The exam has seen this place from this direction, and it looked different."""
    UNSURE = "unsure"
    """The frames show nothing, or the exam has not seen the place as they do."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Agreement:
    verdict: Verdict
    score: float = 0.0
    """The correlation that the verdict rests on."""
    layer: int = FINE
    movement: Floats = field(default_factory=lambda: np.eye(4))
    """Takes the patient from where the exam has her to where the frames do."""


def match(frames: Thumbnails, snapshot: Snapshot, cache: ThumbnailCache, *, search: bool = True) -> Agreement:
    """Without `search`, no movement is tried."""
    overlay = overlay_of(frames, snapshot, cache, SEARCH_MM)
    if overlay is None:
        return Agreement(verdict=Verdict.UNSURE)
    if (unmoved := overlay.fit(np.zeros(6), FINE)).score >= (_CLEAR if search else _RECOGNISED):
        return Agreement(verdict=Verdict.AGREES, score=unmoved.score)
    if search and (found := _by_detail(overlay, unmoved)):
        return found
    is_well_seen = _is_well_seen(overlay)
    if _has_outline(overlay):
        outline = overlay.fit(np.zeros(6), OUTLINE)
        # From the exam's own direction, detail would have shown a movement. Only other anatomy has just the bone.
        if search and not is_well_seen and (found := _by_outline(overlay, outline)):
            return found
        if outline.score >= _RECOGNISED:
            return Agreement(verdict=Verdict.AGREES, score=outline.score, layer=OUTLINE)
    differs = is_well_seen and _thirds(overlay, unmoved.step).max() < _RECOGNISED
    return Agreement(verdict=Verdict.DIFFERS if differs else Verdict.UNSURE, score=unmoved.score)


def overlay_of(
    frames: Thumbnails, snapshot: Snapshot, cache: ThumbnailCache, within_mm: float = _NEAR_MM
) -> Overlay | None:
    """None if the frames show nothing, or the exam has nothing near them."""
    frames = frames.showing()
    if len(frames) == 0 or len(near := frames_near(snapshot, frames, within_mm)) == 0:
        return None
    return Overlay(frames, Scenery(cache.thumbnails(snapshot, near), frames))


def inverse(movement: Floats) -> Floats:
    return np.linalg.inv(movement).astype(np.float64)


def size_of(movement: Floats, at_mm: Floats) -> tuple[float, float]:
    """How far a movement takes a point, in mm, and how far it turns, in degrees."""
    shift_mm = np.linalg.norm(movement[:3, :3] @ at_mm + movement[:3, 3] - at_mm)
    return float(shift_mm), float(np.degrees(np.arccos(np.clip((movement[:3, :3].trace() - 1) / 2, -1, 1))))


def _by_detail(overlay: Overlay, unmoved: Fit) -> Agreement | None:
    """What fine detail says, if it recognises the anatomy. It does where the exam saw it from the same direction."""
    starts = [overlay.refined(step, COARSE).step for step in overlay.peaks(COARSE, SEARCH_MM, _TURNS_DEG)]
    fits = sorted([unmoved, *(overlay.fit(step, FINE) for step in starts)], key=_merit, reverse=True)
    best = _likeliest([overlay.refined(fit.step, FINE) for fit in fits[:2]])
    pressed = _pressed_score(overlay)
    turn_deg = size_of(overlay.to_exam(best.step), np.zeros(3))[1]
    needed = max(_RECOGNISED + _MORE_PER_DEG * turn_deg, unmoved.score * _BEATS_UNMOVED, pressed + _BEATS_PRESSED)
    if best.score >= needed:
        best = overlay.pinned(best, FINE)
    is_far = np.linalg.norm(best.step) >= _LEAST_MOVE_MM
    if is_far and best.score >= needed and _moves_as_one(overlay, best):
        return _moved(overlay, best, FINE)
    score = max(unmoved.score, pressed, 0 if is_far else best.score)
    return Agreement(verdict=Verdict.AGREES, score=score) if score >= _RECOGNISED else None


def _by_outline(overlay: Overlay, unmoved: Fit) -> Agreement | None:
    """The movement that brings a bone back onto itself.

    A bone looks much the same when turned about its axis or slid along it, so neither is tried.
    """
    is_long = np.linalg.norm(np.ptp(overlay.frames.centres_mm, axis=0)) >= _LONG_MM
    if unmoved.score > _OUTLINE_MISSES and not is_long:
        return None
    ways = np.eye(6)[[0, 1, 3, 4] if is_long else [0, 1]]
    starts = [np.zeros(6), *(ways @ step @ ways for step in overlay.peaks(OUTLINE, SEARCH_MM, (0.0,)))]
    best = overlay.pinned(_likeliest([overlay.refined(step, OUTLINE, ways) for step in starts]), OUTLINE, ways)
    is_clear = best.score >= max(_OUTLINE_FITS, unmoved.score + _OUTLINE_GAIN)
    is_clear &= bool(np.linalg.norm(best.step) >= _LEAST_OUTLINE_MOVE_MM)
    return _moved(overlay, best, OUTLINE) if is_clear else None


def _moved(overlay: Overlay, fit: Fit, layer: int) -> Agreement:
    movement = inverse(overlay.to_exam(fit.step))
    return Agreement(verdict=Verdict.MOVED, score=fit.score, layer=layer, movement=movement)


def _likeliest(peaks: list[Fit]) -> Fit:
    """The best, or of those that are nearly as good, the nearest."""
    top = max(map(_merit, peaks))
    return min((peak for peak in peaks if _merit(peak) >= top - 0.03), key=lambda peak: np.linalg.norm(peak.step))


def _merit(fit: Fit) -> float:
    return fit.score * float(np.sqrt(fit.overlap))


def _pressed_score(overlay: Overlay) -> float:
    """How well the frames agree where they are, if the probe presses harder or less hard than it did."""
    own, shown, rows = overlay.own(FINE)[..., ::3], overlay.shown(np.zeros(6), FINE)[..., ::3], np.arange(SIDE)

    def score(press_px: float, depth: float) -> float:
        sources = rows + press_px * np.maximum(0, 1 - rows / (depth * SIDE))
        above = np.clip(np.floor(sources).astype(int), 0, SIDE - 2)
        share = np.clip(sources - above, 0, 1).astype(np.float32)[:, None]
        return likeness(own[:, above] * (1 - share) + own[:, above + 1] * share, shown)[0]

    return max(score(press_px, depth) for press_px in _PRESSES_PX.tolist() for depth in _PRESS_DEPTHS)


def _thirds(overlay: Overlay, step: Floats) -> Floats:
    """The scores of the shallow, middle and deep thirds of the frames."""
    parts = (np.array_split(images, 3, axis=1) for images in (overlay.own(FINE), overlay.shown(step, FINE)))
    return np.array([likeness(own, shown)[0] for own, shown in zip(*parts, strict=True)])


def _moves_as_one(overlay: Overlay, fit: Fit) -> bool:
    """Not if one depth was better off unmoved, as is the wall over an organ that slides, or bone under a press."""
    unmoved = _thirds(overlay, np.zeros(6))
    return not ((unmoved >= _RECOGNISED) & (unmoved > _thirds(overlay, fit.step))).any()


def _has_outline(overlay: Overlay) -> bool:
    return bool(np.sqrt(np.nanmean(overlay.own(OUTLINE) ** 2)) >= _LEAST_OUTLINE)


def _is_well_seen(overlay: Overlay) -> bool:
    shown, weights = overlay.scenery.shown(overlay.frames.to_world, SIDE, FINE)
    return likeness(overlay.own(FINE), np.where(weights >= _FULL_WEIGHT, shown, np.nan))[1] >= _WELL_SEEN
