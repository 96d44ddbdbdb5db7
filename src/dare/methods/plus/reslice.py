"""Linear interpolation of a plane through the voxels, with `vtkImageReslice`'s half-voxel border."""

import numpy as np

from dare.arrays import Array, Floats, Pixels
from dare.kernels.access import scatter, store_run, word_at
from dare.kernels.compile import kernel, step
from dare.kernels.lanes import WIDTH, Lanes, any_lane, lane_numbers, larger, smaller, to_float, to_int
from dare.kernels.threads import jobs, run
from dare.methods.plus.grid import Grid
from dare.probe import Plane
from dare.view import View

_BAND_ROWS = 16
WINDOW_BYTES = 2**31 - 8
"""Lanes hold 32-bit offsets, so a larger volume is read through several windows."""


def new_voxels(grid: Grid) -> Array:
    """(z, y, x) holes, followed by the spare ones that interpolation reads, with no weight, past the last."""
    nx, ny, nz = grid.counts.tolist()
    return np.zeros(grid.size + nx * ny + nx + 4, np.uint16)[: grid.size].reshape(nz, ny, nx)


def reslice(grid: Grid, voxels: Array, plane: Plane) -> View:
    image, confidence = np.empty(plane.shape, np.uint8), np.empty(plane.shape, np.float32)
    window = max(1, WINDOW_BYTES // voxels[0].nbytes)
    run(_reslice, voxels, window, grid.image_to_voxel(plane.image_to_world), image, confidence)
    return View(image, confidence)


@kernel
def _reslice(tickets: Array, voxels: Array, window: int, m: Floats, image: Pixels, confidence: Array) -> None:
    (rows, columns), (nz, ny, nx) = image.shape, voxels.shape
    line_bytes, slice_bytes = 2 * nx, 2 * nx * ny
    for band in jobs(tickets, -(-rows // _BAND_ROWS)):
        top = band * _BAND_ROWS
        for left in range(0, columns, WIDTH):
            for row in range(top, min(top + _BAND_ROWS, rows)):
                i, x, in_x = _locate(m[0, 0], m[0, 0] * left + m[0, 1] * row + m[0, 2], nx)
                j, y, in_y = _locate(m[1, 0], m[1, 0] * left + m[1, 1] * row + m[1, 2], ny)
                k, z, in_z = _locate(m[2, 0], m[2, 0] * left + m[2, 1] * row + m[2, 2], nz)
                # A word is a voxel and the next one along x.
                a = b = c = d = i * 0
                for first in range(0, nz, window):
                    wanted = in_x & in_y & in_z & (k >= first) & (k < first + window)
                    if any_lane(wanted):
                        start = np.int64(voxels.ctypes.data) + first * slice_bytes
                        at = (k - first) * slice_bytes + j * line_bytes + 2 * i
                        a = a | word_at(start, at, wanted)
                        b = b | word_at(start + line_bytes, at, wanted)
                        c = c | word_at(start + slice_bytes, at, wanted)
                        d = d | word_at(start + slice_bytes + line_bytes, at, wanted)
                level = to_int(_trilinear(a, b, c, d, x, y, z) + 0.5)
                sureness = smaller(_trilinear(a >> 8, b >> 8, c >> 8, d >> 8, x, y, z) * (1 / 255), 1.0)
                pixel = lane_numbers() + (row * columns + left)
                if left + WIDTH <= columns:
                    store_run(image, pixel, level)
                    store_run(confidence, pixel, sureness)
                else:
                    scatter(image, pixel, level, lane_numbers() < columns - left)
                    scatter(confidence, pixel, sureness, lane_numbers() < columns - left)


@step
def _locate(slope: float, start: float, count: int) -> tuple[Lanes, Lanes, Lanes]:
    """On one axis: the voxel below each pixel, how far past it the pixel is, and whether it is in the grid."""
    place = to_float(lane_numbers()) * slope + start
    held = smaller(larger(place, 0.0), count - 1.0)
    return to_int(held), held - to_int(held), abs(place - held) <= 0.5


@step
def _trilinear(a: Lanes, b: Lanes, c: Lanes, d: Lanes, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return _between(_between(_along(a, x), _along(b, x), y), _between(_along(c, x), _along(d, x), y), z)


@step
def _along(word: Lanes, x: Lanes) -> Lanes:
    return _between(to_float(word & 255), to_float(word >> 16 & 255), x)


@step
def _between(start: Lanes, end: Lanes, share: Lanes) -> Lanes:
    return start + (end - start) * share
