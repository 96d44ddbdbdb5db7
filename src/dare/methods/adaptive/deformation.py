"""How the picture moves with the probe instead of staying where the tracker put it.

Small offsets go missing at every depth when the tracker jitters. Beyond that, soft tissue gives way: the skin stays at
the face, bone stays where it is, and what lies between is squeezed or let go.
"""

from dare.arrays import Array
from dare.kernels.access import item
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, larger, smaller, where
from dare.kernels.ramps import clamped
from dare.methods.adaptive.entry import ENTRY, JITTER
from dare.methods.adaptive.weights import at_pixel

MAX_JITTER_RANGE_MM = 1.5
PEAK = 0.53
"""The most that `small_part` returns, as a share of its range."""
MOST_PRESS_MM = 12.0
"""The most that skin moves to meet a face that touches it somewhere."""
REST_MM = 3.0
"""How far skin follows a face that is lifted clear: about what a probe indents it by."""
RING_MM = 1.0
"""This much of the picture shows the probe's own lens and cover."""
_GEL_CLOSES_MM, _GEL_DOUBLES_MM = 5.0, 8.0
"""A layer of gel under the face is softer than any tissue. These are the press that closes it, and the lift that
doubles it."""


@step
def small_part(offset: Lanes, per_range: Lanes) -> Lanes:
    """All of an offset well inside a range, and none of one far beyond it: that is the probe moving to new ground."""
    size = abs(offset * per_range)
    return offset / (1.0 + size * size * size)


@step
def _jitter_shift(entries: Array, at: int, x: Lanes, y: Lanes, ahead: Lanes, travelled: Lanes) -> Lanes:
    # Between two frames, interpolate along the probe's path; then the offset from that path is what remains.
    shift = travelled * where(ahead, item(entries, at + JITTER.still_next), item(entries, at + JITTER.still_previous))
    if item(entries, at + JITTER.share) > 0:
        path = travelled * where(ahead, item(entries, at + JITTER.step_next), item(entries, at + JITTER.step_previous))
        offset = at_pixel(entries, at + JITTER.offset, x, y) - path
        shift = shift + small_part(offset, item(entries, at + JITTER.per_range)) * item(entries, at + JITTER.share)
    return shift


@step
def place_in_frame(entries: Array, at: int, x: Lanes, y: Lanes, ahead: Lanes, travelled: Lanes) -> tuple[Lanes, Lanes]:
    """The frame's column and row under a pixel, with jitter taken out and no tissue moved."""
    u, v = at_pixel(entries, at + ENTRY.u, x, y), at_pixel(entries, at + ENTRY.v, x, y)
    if item(entries, at + ENTRY.jitters) > 0:
        u = u + _jitter_shift(entries, at + ENTRY.sideways, x, y, ahead, travelled)
        v = v + _jitter_shift(entries, at + ENTRY.downwards, x, y, ahead, travelled)
    return u, v


@step
def lift_mm(entries: Array, at: int, asked_depth_mm: Lanes, depth_mm: Lanes) -> Lanes:
    """How far the asked face lies above the frame's, as far as skin can follow. Below 0 it presses."""
    return clamped(asked_depth_mm - depth_mm, -MOST_PRESS_MM, item(entries, at + ENTRY.most_pull_mm))


@step
def met_share(lift: Lanes, presses: float, pulls: float) -> Lanes:
    """The share of a lift, or of a press, by which the skin moves."""
    return where(lift > 0.0, presses * pulls, presses)


@step
def tissue_shift(depth: Lanes, lift: Lanes, skin: Lanes, anchor: Lanes, fade: float) -> tuple[Lanes, Lanes]:
    """How far tissue follows the face at a depth, from 0 to 1, and how much deeper in the frame it is then found.

    All lengths are mm along the frame's beam. It has gel down to `skin`, and nothing moves from `anchor` on.
    """
    gel, asked = larger(skin - RING_MM, 0.0), depth + lift
    swelling = larger(1.0 + lift * where(lift > 0.0, 1 / _GEL_DOUBLES_MM, 1 / _GEL_CLOSES_MM), 0.0)
    asked_skin = RING_MM + gel * swelling
    way_down = clamped((asked - asked_skin) / larger(anchor + lift - asked_skin, 0.1), 0.0, 1.0)
    follows = where(depth < anchor, (1.0 - way_down) / (1.0 + fade * way_down), 0.0)
    in_gel = clamped(asked - RING_MM, 0.0, gel * swelling)
    gel_takes = in_gel - smaller(in_gel / larger(swelling, 1e-3), gel)
    return follows, follows * (lift - where(asked < asked_skin, gel_takes, gel * (swelling - 1.0)))
