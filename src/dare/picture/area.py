"""Finding the picture area in a scanner's frames: a rectangle or a fan, without margins, menus and text.

Black is not enough to call a pixel margin, since water and blood are black too. So a side of the picture is put
where echoes end at a straight, sharp edge. Where they only fade, it reaches on to the first menu or the frame's edge.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dare.arrays import Array, Mask, Pixels
from dare.picture.fan import Fan, fan_from_face, fit_fan, with_radii
from dare.picture.marks import find_marks
from dare.picture.morphology import grown
from dare.picture.screen import Screen, survey
from dare.probe import Probe, picture_bounds

SAMPLE_FRAMES = 48
_MIN_SIDE_PX = 16
_WATER_SHARE = 0.25
"""A blank band above or below the echoes that is deeper than this share of the frame is water, not margin."""
_LEAST_SHARE = 0.1
"""Echoes that span less of a bare frame than this are a target in water, not the whole picture."""
_FAINTEST_EDGE = 2.5
"""Grey levels. Echoes that fade out end at a line too, where they round to zero."""
_CLEARANCE_PX = 3
_FLUSH_PX = 24

Box = tuple[int, int, int, int]
"""The first and last row, and the first and last column."""


@dataclass(frozen=True, kw_only=True)
class Picture:
    mask: Mask | None
    """None if every pixel is picture."""
    probe: Probe
    kind: str
    has_text: bool = False

    @classmethod
    def of(cls, mask: Mask, kind: str, probe: Probe | None = None, has_text: bool = False) -> "Picture":
        probe = probe or Probe.linear(mask.shape, mask)
        if mask.all():
            return cls(mask=None, probe=probe, kind="whole image")
        return cls(mask=mask, probe=probe, kind=kind, has_text=has_text)


class _Found(NamedTuple):
    area: Mask
    fan: Fan | None
    writing: Mask
    """Text and marks, wherever they lie."""


def find_picture(frames: Pixels, within: Mask | None = None) -> Picture:
    """The picture area of (N, rows, columns) frames, which is sought only `within` a given area."""
    within = np.ones(frames.shape[1:], bool) if within is None else within
    top, bottom, left, right = picture_bounds(within.shape, within)
    window = np.s_[top : bottom + 1, left : right + 1]
    if min(bottom - top, right - left) < _MIN_SIDE_PX:
        return Picture.of(within, "rectangle")
    screen = survey(frames[:: -(-len(frames) // SAMPLE_FRAMES), *window])
    area, fan, writing = _area(screen) if screen.echoes.any() else _blank_area(screen)
    outline, mask = np.zeros_like(within), np.zeros_like(within)
    outline[window], mask[window] = area, area & ~writing
    if not (mask := mask & within).any():
        return Picture.of(within, "rectangle")
    if fan:
        fan = replace(fan, apex_px=(fan.apex_px[0] + left, fan.apex_px[1] + top))
    probe = fan.probe() if fan else Probe.linear(within.shape, outline & within)
    return Picture.of(mask, "fan" if fan else "rectangle", probe, bool(writing.any()))


def _blank_area(screen: Screen) -> _Found:
    """With the probe in the air, the picture may be anywhere but on a menu."""
    menus = grown(screen.menus & screen.text.any(), 2 * _CLEARANCE_PX + 1)
    return _Found(~menus, None, screen.text | find_marks(screen, np.zeros_like(menus)))


def _area(screen: Screen) -> _Found:
    shape = screen.echoes.shape
    fan = fit_fan(screen.echoes) or fan_from_face(screen.drawn & ~screen.text, screen.echoes)
    ring_down = _steady_echoes(screen, fan)
    echoes = screen.echoes | ring_down
    writing = screen.text | find_marks(screen, ring_down)
    top, bottom, left, right = _box(screen, echoes, fan is not None)
    area = np.zeros(shape, bool)
    area[top : bottom + 1, left : right + 1] = True
    if fan is None:
        return _Found(area & _within_margins(screen), None, writing)
    fan = with_radii(fan, echoes) or fan
    to_face, to_end = sorted(max(0.0, (row - fan.apex_px[1]) * (-1 if fan.upward else 1)) for row in (top, bottom))
    near = fan.radii_px[0] if fan.arcs[0] else min(fan.radii_px[0], to_face)
    rim = replace(fan, radii_px=(fan.radii_px[1] - 6, fan.radii_px[1])).mask(shape) & echoes
    far = (
        fan.radii_px[1]
        if fan.arcs[1] and screen.strength[rim].mean() >= _FAINTEST_EDGE
        else max(fan.radii_px[1], to_end)
    )
    fan = replace(fan, radii_px=(near, far))
    return _Found(area & fan.mask(shape), fan, writing)


def _within_margins(screen: Screen) -> Mask:
    """For each column, whether it lies inside the blank margins of a picture that is centred in its frame.

    Echoes in water may reach only one side, or reach both too faintly to make an edge. So where all that is ever lit
    ends along a straight line on one side, the other margin is taken to be as wide, as far as it is never lit either.
    """
    lit_rows = np.count_nonzero(screen.strength > screen.noise, axis=0)
    gaps = [int(np.argmax(side > 0)) for side in (lit_rows, lit_rows[::-1])]
    margin, inside = min(gaps), np.ones(len(lit_rows), bool)
    for side, gap in zip((lit_rows, lit_rows[::-1]), gaps, strict=True):
        if 0 < gap <= margin + 1 and _is_flush(side[gap : gap + 2].max(), side[gap : gap + 6][-1], _FLUSH_PX):
            left, right = (min(each, gap + 1) for each in gaps)  # An odd width leaves margins that differ by one.
            inside[:left] = inside[len(inside) - right :] = False
    return inside


def _is_flush(on_line_px: int, behind_px: int, least_px: float) -> bool:
    """A round blob also meets a line, but widens quickly behind it."""
    return bool(on_line_px >= max(least_px, 0.65 * behind_px))


def _steady_echoes(screen: Screen, fan: Fan | None) -> Mask:
    """Ring-down and saturated skin never change. Unlike a menu, they span the picture exactly and hold no text."""
    labels, _ = ndimage.label(screen.drawn)
    _, _, left, right = picture_bounds(labels.shape, screen.echoes)
    steady = np.zeros_like(screen.drawn)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box[1].stop - box[1].start < _MIN_SIDE_PX or screen.text[box].any():
            continue
        patch = labels[box] == number
        if fan is None:
            spans = max(abs(box[1].start - left), abs(box[1].stop - 1 - right)) <= _CLEARANCE_PX
        else:
            rows, columns = np.nonzero(patch)
            angle_deg, radius = fan.polar(columns + float(box[1].start), rows + float(box[0].start))
            misfit_deg = np.abs([angle_deg.min() - fan.angles_deg[0], angle_deg.max() - fan.angles_deg[1]]).max()
            spans = np.radians(misfit_deg) * radius.min() <= _CLEARANCE_PX and radius.max() < fan.radii_px[1]
        steady[box] |= patch & spans
    return steady


def _box(screen: Screen, echoes: Mask, is_fan: bool) -> Box:
    """The rectangle around the picture. Each side is looked at as if it were the top."""
    rows, columns = echoes.shape
    top, bottom, left, right = picture_bounds(echoes.shape, echoes)
    gaps = [top, rows - 1 - bottom, left, columns - 1 - right]
    menus = screen.menus & ~echoes

    def as_top(image: Array, side: int) -> Array:
        """The part that is as wide as the picture, turned so that `side` is at row 0."""
        part = image[:, gaps[2] : columns - gaps[3]] if side < 2 else image[gaps[0] : rows - gaps[1]].T
        return part[::-1] if side % 2 else part

    if not menus.any() and (bottom - top) * (right - left) < _LEAST_SHARE * rows * columns:
        return 0, rows - 1, 0, columns - 1
    in_water = max(gaps[:2]) > _WATER_SHARE * rows and not menus.any()
    edges = [_edge(as_top(echoes, side), as_top(screen.strength, side), gaps[side], side < 2) for side in range(4)]
    if edges[2] is not None and edges[3] is not None:
        for side, mean in enumerate((screen.mean, screen.mean[::-1])):
            if edges[side] is None:
                edges[side] = _onset(mean[: gaps[side] + 9], edges[2], columns - edges[3])
    # On a bare recording, a bright spot that stays where it is may be a wire.
    is_screen = is_fan or screen.text.any() or sum(edge is not None for edge in edges) >= 2
    for side in range(4):
        blocked = np.flatnonzero(as_top(menus, side)[: gaps[side]].any(axis=1))
        if gaps[side] == 0 or as_top(screen.plain | screen.text, side)[: gaps[side]].mean() < 0.3:
            gaps[side] = 0
        elif (edge := edges[side]) is not None and not (in_water and side < 2):
            gaps[side] = edge
        else:
            gaps[side] = min(gaps[side], blocked[-1] + 1 + _CLEARANCE_PX) if is_screen and len(blocked) else 0
    return gaps[0], rows - 1 - gaps[1], gaps[2], columns - 1 - gaps[3]


def _edge(echoes: Mask, strength: Array, gap: int, across_beam: bool) -> int | None:
    """The row, near `gap`, at which echoes start all at once along a straight line. None if they fade in."""
    if gap == 0 or gap + 12 > len(echoes):
        return None
    # Noise and compression smear the edge, and dark pixels on it may have been lost.
    rows = np.arange(max(1, gap - 4), gap + 9)
    profile = strength[: gap + 12].mean(axis=1)
    row = int(rows[np.argmax(profile[rows] - profile[rows - 1])])
    flush = echoes[max(row, gap)] | echoes[max(row, gap) + 1]
    # Layers of tissue lie across the beam too, so an edge in that direction must be long.
    least_px = len(flush) / 2 if across_beam else min(_FLUSH_PX, len(flush) / 2)
    long_enough = _is_flush(int(flush.sum()), int(echoes[gap + 10].sum()), least_px)
    outside, border, inside, deeper = (strength[max(0, row + step), flush].sum() for step in (-2, -1, 1, 5))
    on_a_panel = np.ptp(strength[max(0, row - 4) : row, flush], axis=1).max(initial=0) < 1 if flush.any() else False
    if not (
        long_enough
        and inside >= max(0.5 * deeper, _FAINTEST_EDGE * flush.sum())
        and (outside <= 0.35 * inside or on_a_panel)
    ):
        return None
    return row - 1 if outside < 0.02 * inside < border else row


def _onset(mean: Array, start: int, stop: int) -> int | None:
    """The row at which the columns `start` to `stop` suddenly part from those beside them, just outside the echoes.

    The probe's ring-down hardly changes, so the echoes are seen to begin only after it.
    """
    flanks = mean[:, [max(start - _CLEARANCE_PX, 0), min(stop + _CLEARANCE_PX, mean.shape[1]) - 1]]
    apart = np.min([np.median(np.abs(mean[:, start:stop] - flank[:, None]), axis=1) for flank in flanks.T], axis=0)
    for row in range(max(2, len(mean) - 9 - (stop - start) // 10), len(mean)):
        if apart[row] >= 3 * _FAINTEST_EDGE and apart[row - 2] <= _FAINTEST_EDGE:
            return row
    return None
