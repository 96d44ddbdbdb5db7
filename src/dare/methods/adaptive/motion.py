"""Measuring how far the picture moves between two frames, in bands of depth."""

import math

from dare.arrays import Array
from dare.kernels.access import load_run
from dare.kernels.compile import kernel, step
from dare.kernels.lanes import WIDTH, lane_numbers, to_float, total
from dare.kernels.records import Record

_ROWS_PER_BAND = 32
"""More rows than this add time, not accuracy."""
_MOST_STEPS = 6
_NOISE = 9.0
"""Slopes of up to about three grey levels are rounding and the scanner's own noise, and must not correlate."""
_BETTER = 0.002
"""Correlations closer than this are a tie, which the tracker wins: stripes and ramps match at many shifts."""


class BandShift(Record):
    """What `measure` finds in a band, in pixels."""

    u: float
    v: float
    correlation: float


@step
def _slopes(frame: Array, at: int, columns: int) -> tuple[float, float]:
    """Differences between pixels two apart, which leave out gain and shading."""
    index = lane_numbers() + at
    across = load_run(frame, index + 1) - load_run(frame, index - 1)
    return to_float(across), to_float(load_run(frame, index + columns) - load_run(frame, index - columns))


@kernel
def _correlation(before: Array, after: Array, box: Array, du: int, dv: int) -> float:
    columns = before.shape[1]
    zero = to_float(lane_numbers() * 0)
    both, first, second = zero, zero, zero
    for row in range(box[0], box[1], max(1, (box[1] - box[0]) // _ROWS_PER_BAND)):
        for at in range(row * columns + box[2], row * columns + box[3] - WIDTH + 1, WIDTH):
            a, b = _slopes(before, at, columns)
            c, d = _slopes(after, at + dv * columns + du, columns)
            both, first, second = both + a * c + b * d, first + a * a + b * b + _NOISE, second + c * c + d * d + _NOISE
    return float(total(both)) / math.sqrt(float(total(first)) * float(total(second)) + 1e-9)


@step
def _peak(left: float, middle: float, right: float) -> float:
    """The place of the peak of a Gaussian through three values, or NaN if they are too flat to say."""
    a, b, c = math.log(max(left, 1e-3)), math.log(max(middle, 1e-3)), math.log(max(right, 1e-3))
    return (c - a) / (2 * (2 * b - a - c)) if 2 * b - a - c > 2 * _BETTER else math.nan


@kernel
def measure(before: Array, after: Array, boxes: Array, tracked: Array, limit_px: int, results: Array) -> None:
    """Find the shift that best lays each box of `before` on `after`. Its correlation is 0 if there is none.

    A box is (top, bottom, left, right), at least `limit_px` + 2 inside the frame. The search starts from the best of
    a grid between the tracked shift and none, and climbs.
    """
    for band in range(len(boxes)):
        box, result = boxes[band], results[band]
        best, u, v = -1.0, 0, 0
        steps_u, steps_v = min(int(abs(tracked[band, 0]) / 2 + 1), 4), min(int(abs(tracked[band, 1]) / 1.5 + 1), 4)
        for point in range((steps_u + 1) * (steps_v + 1)):
            du = round(tracked[band, 0] * (1 - point % (steps_u + 1) / steps_u))
            dv = round(tracked[band, 1] * (1 - point // (steps_u + 1) / steps_v))
            if max(abs(du), abs(dv)) <= limit_px:
                score = _correlation(before, after, box, du, dv)
                if score > best + _BETTER:
                    best, u, v = score, du, dv
        result.correlation = 0
        for _ in range(_MOST_STEPS):
            if max(abs(u), abs(v)) > limit_px:
                break
            left, right = _correlation(before, after, box, u - 1, v), _correlation(before, after, box, u + 1, v)
            up, down = _correlation(before, after, box, u, v - 1), _correlation(before, after, box, u, v + 1)
            higher = max(max(left, right), max(up, down))
            if higher <= best + _BETTER:
                result.u, result.v = u + _peak(left, best, right), v + _peak(up, best, down)
                result.correlation = best
                break
            best = higher
            if higher in (left, right):
                u += 1 if higher == right else -1
            else:
                v += 1 if higher == down else -1
