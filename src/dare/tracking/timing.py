"""Poses at other times than those at which they were measured, by PLUS's rules."""

import numpy as np

from dare.arrays import Floats
from dare.tracking.transforms import OK, Track

MAX_GAP_S = 0.5
"""How far the samples on either side may each lie from the wanted time."""
_SAME_TIME_S = 1e-5


def track_at(track: Track, times_s: Floats, wanted_s: Floats, max_gap_s: float = MAX_GAP_S) -> Track:
    """`track`, sampled at `times_s`, at the `wanted_s`: slerp for rotation, linear for position.

    Nothing is extrapolated, and neither an invalid sample nor a long gap is bridged: the status there is MISSING.
    """
    times_s, first = np.unique(times_s, return_index=True)
    track = track.take(first)
    after = np.minimum(np.searchsorted(times_s, wanted_s - _SAME_TIME_S), len(times_s) - 1)
    exact = np.abs(times_s[after] - wanted_s) <= _SAME_TIME_S
    before = np.where(exact, after, np.maximum(after - 1, 0))
    since_s, until_s = wanted_s - times_s[before], times_s[after] - wanted_s
    between = ~exact & (np.minimum(since_s, until_s) > 0) & (np.maximum(since_s, until_s) <= max_gap_s)
    usable = track.valid & np.isfinite(track.matrices).all(axis=(1, 2))
    between &= usable[before] & usable[after]

    matrices = track.matrices[before]
    if between.any():
        share = since_s[between] / (since_s + until_s)[between]
        matrices[between] = blend(matrices[between], track.matrices[after[between]], share)
    return Track(matrices, np.where(exact, track.status[before], np.where(between, OK, "MISSING")))


def blend(start: Floats, end: Floats, share: Floats) -> Floats:
    """The poses a `share` of the way from `start` to `end`. Scale and skew, if they carry any, are kept."""
    from scipy.spatial.transform import Rotation  # Slow to load, and every command imports this module.

    start_turn, end_turn = nearest_rotation(start[:, :3, :3]), nearest_rotation(end[:, :3, :3])
    undo_start, undo_end = np.swapaxes(start_turn, 1, 2), np.swapaxes(end_turn, 1, 2)
    step = Rotation.from_matrix(undo_start @ end_turn).as_rotvec() * share[:, None]
    weight = share[:, None, None]
    stretch = (1 - weight) * (undo_start @ start[:, :3, :3]) + weight * (undo_end @ end[:, :3, :3])
    poses: Floats = (1 - weight) * start + weight * end
    poses[:, :3, :3] = start_turn @ Rotation.from_rotvec(step).as_matrix() @ stretch
    return poses


def nearest_rotation(linear: Floats) -> Floats:
    """The (N, 3, 3) rotations that lie closest to `linear`."""
    left, _, right = np.linalg.svd(linear)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    rotation: Floats = left @ right
    return rotation
