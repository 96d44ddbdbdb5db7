"""The figures of one pass, from its poses alone."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats
from dare.geometry import image_axes, pixel_size_mm, to_world, unit
from dare.probe import picture_bounds
from dare.sweep import Sweep

DROPOUT_MM = 5.0
"""About the widest gap between frames that a preview bridges."""


@dataclass(frozen=True, kw_only=True)
class Figures:
    frames: int
    shape: tuple[int, int]
    rate_hz: float | None
    duration_s: float | None
    pixel_mm: list[float]
    """Across and down."""
    axis_angle_deg: float
    picture_share: float
    picture_bounds: dict[str, int]
    probe: str
    extent_mm: list[float]
    """Of the picture area, along the world's axes."""
    travel_mm: float
    median_gap_mm: float
    largest_gap_mm: float
    dropouts_after: list[int]
    """The frames that are followed by a gap above DROPOUT_MM."""
    beam_spread_deg: float
    normal_spread_deg: float
    time_reversals: int


def picture_corners_mm(sweep: Sweep) -> Floats:
    """(N, 4, 3), in order around the picture."""
    top, bottom, left, right = picture_bounds(sweep.shape, sweep.mask)
    return to_world(sweep.image_to_world, [(left, top), (right, top), (right, bottom), (left, bottom)])


def spread_deg(directions: Floats) -> float:
    """The angle between the direction that lies farthest from the mean, and the one farthest from that."""
    outermost = directions[np.argmin(directions @ directions.mean(axis=0))]
    return float(np.degrees(np.arccos(np.clip((directions @ outermost).min(), -1, 1))))


def beams(sweep: Sweep) -> Floats:
    return unit(sweep.image_to_world[:, :3, 1]) * (-1 if sweep.probe.upward else 1)


def measure(sweep: Sweep) -> Figures:
    poses, corners = sweep.image_to_world, picture_corners_mm(sweep)
    steps_mm = np.linalg.norm(np.diff(corners.mean(axis=1), axis=0), axis=1)
    gaps_mm = steps_mm if len(steps_mm) else np.zeros(1)
    steps_s = np.empty(0) if sweep.timestamps_s is None else np.diff(sweep.timestamps_s)
    cosines = np.sum(unit(poses[:, :3, 0]) * unit(poses[:, :3, 1]), axis=1)
    probe = ("linear" if sweep.probe.apex_px is None else "curved") + (", pointing up" if sweep.probe.upward else "")
    return Figures(
        frames=len(sweep),
        shape=sweep.shape,
        rate_hz=float(1 / np.median(steps_s[steps_s > 0])) if (steps_s > 0).any() else None,
        duration_s=None if sweep.timestamps_s is None else float(np.ptp(sweep.timestamps_s)),
        pixel_mm=np.median(pixel_size_mm(poses), axis=0).tolist(),
        axis_angle_deg=float(np.degrees(np.arccos(np.median(cosines)))),
        picture_share=1.0 if sweep.mask is None else float(sweep.mask.mean()),
        picture_bounds=dict(
            zip(("top", "bottom", "left", "right"), picture_bounds(sweep.shape, sweep.mask), strict=True)
        ),
        probe=probe,
        extent_mm=np.ptp(corners.reshape(-1, 3), axis=0).tolist(),
        travel_mm=float(np.linalg.norm(np.ptp(corners, axis=0), axis=1).max()),
        median_gap_mm=float(np.median(gaps_mm)),
        largest_gap_mm=float(gaps_mm.max()),
        dropouts_after=np.flatnonzero(steps_mm > DROPOUT_MM).tolist(),
        beam_spread_deg=spread_deg(beams(sweep)),
        normal_spread_deg=spread_deg(image_axes(poses)[..., 2]),
        time_reversals=int(np.sum(steps_s <= 0)),
    )
