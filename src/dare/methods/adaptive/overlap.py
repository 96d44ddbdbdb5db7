"""How soft the patient is, from places that the probe has seen twice with its face at different heights.

One frame is predicted from the other as if the tissue were rigid, and as if it gave way in a few ways.
"""

import math
from dataclasses import dataclass

import numpy as np

from dare.arrays import Array
from dare.geometry import to_world
from dare.kernels.access import item
from dare.kernels.compile import kernel, step
from dare.kernels.lanes import WIDTH, Lanes, lane_numbers, to_float, total, where
from dare.kernels.records import flat
from dare.kernels.vectors import affine, pose_of, vector
from dare.methods.adaptive.chain import ChainedFrame, FrameChain
from dare.methods.adaptive.deformation import MOST_PRESS_MM, met_share, tissue_shift
from dare.methods.adaptive.echo_maps import anchor_and_skin_mm, cell_at, host_maps
from dare.methods.adaptive.looks import LOOK, Looks, beam_place, pixel_at
from dare.store.snapshot import Snapshot

_WAYS = np.array([(fade, pulls) for fade in (-0.3, 0, 0.5, 1.5, 4, 10) for pulls in (1, 0.3)])
"""The ways of giving way that are tried, as in `Give`."""
_USUAL_FADE, _FADE_SPREAD = 0.3, 0.8
"""What is believed without evidence. The spread is that of log(1 + fade)."""
_ODDS_AGAINST_LOW_PULL = 5.0
_SCORE_PER_ODDS = 0.3
"""A lead of this much in the summed correlations makes one way e times as likely as another."""
_FEWEST_MATCHES = 4
_SHALLOWEST_MM, _DEEPEST_MM = 3.0, 20.0
"""The depths that are compared. Above them lie the probe's own echoes, which follow it in any material."""
_NEAR_MM, _LEAST_LIFT_MM = 2.0, 1.0
_OTHER_VISIT_MM = 20.0
_LEAST_ALIGNMENT = math.cos(math.radians(35))
_FEWEST_CELLS = 40
_NOISE = 0.03**2
"""Added to the variance of texture, so that an even patch correlates with nothing."""


@dataclass(frozen=True)
class Give:
    """How tissue gives way."""

    fade: float = _USUAL_FADE
    """How much faster than linearly its movement fades from the skin to the bone."""
    pulls: float = 1.0
    """The share by which skin follows a face that rises: less if it was hardly pressed to begin with."""
    soft: float = 0.0
    """From 0 to 1: how sure it is that the tissue gives way at all."""
    rigid: float = 0.0
    """And how sure that it does not."""


def fit_give(found: list[Array]) -> Give:
    """From the results of `matches`."""
    if len(found) < _FEWEST_MATCHES:
        return Give()
    scores = np.array(found)
    gains, logs = scores[:, 1:] - scores[:, :1], np.log1p(_WAYS[:, 0])
    odds = gains.sum(axis=0) / _SCORE_PER_ODDS - (_WAYS[:, 1] < 1) * math.log(_ODDS_AGAINST_LOW_PULL)
    odds -= ((logs - math.log1p(_USUAL_FADE)) / _FADE_SPREAD) ** 2 / 2
    weights = np.exp(odds - odds.max())
    weights /= weights.sum()
    evidence = (gains.mean(axis=0) * math.sqrt(len(gains)) / np.hypot(gains.std(axis=0, ddof=1), 0.01)).max()
    return Give(
        fade=float(np.expm1(weights @ logs)),
        pulls=float(weights @ _WAYS[:, 1]),
        soft=float(np.interp(evidence, (2, 3.5), (0, 1))),
        rigid=float(np.interp(-evidence, (1.5, 3), (0, 1))),
    )


def matches(snapshot: Snapshot, looks: Looks, chain: FrameChain, index: int) -> list[Array]:
    """How well each of a few earlier frames predicts this one: if rigid, and then for each way of giving way."""
    found, numbers, own = [], flat(looks.table), chain.frames[index]
    for partner in _partners(snapshot, looks, chain, index):
        maps = [host_maps(snapshot, looks, np.array([frame])) for frame in (index, partner)]
        places = own.look * LOOK.size, chain.frames[partner].look * LOOK.size
        compared = snapshot.image_to_world[index], own, chain.frames[partner], numbers, *places
        addresses = maps[0].ctypes.data, maps[1].ctypes.data
        ways = [(0.0, 0.0, 0.0), *((1.0, *way) for way in _WAYS.tolist())]
        scores = np.array([_correlation(*compared, *addresses, *way) for way in ways])
        if not np.isnan(scores).any():
            found.append(scores)
    return found


def _partners(snapshot: Snapshot, looks: Looks, chain: FrameChain, index: int) -> set[int]:
    """For the left, middle and right under a frame's face: the nearest frame of an earlier visit at another height."""
    own, paths_mm = chain.frames[index], chain.frames["path_mm"]
    earlier = chain.frames[: np.searchsorted(paths_mm[:index], own.path_mm - _OTHER_VISIT_MM)]
    aligned = np.flatnonzero(np.abs(earlier["normal"] @ own.normal) > _LEAST_ALIGNMENT)
    look, partners = looks.table[own.look], set()
    depth_px = (_SHALLOWEST_MM + _DEEPEST_MM) / 2 / own.pixel_v_mm
    for share in (0.2, 0.5, 0.8) if len(aligned) else ():
        pixel = pixel_at(flat(looks.table), own.look * LOOK.size, share * look.last_beam, depth_px)
        offsets = to_world(snapshot.image_to_world[index], [pixel])[0] - earlier["origin"][aligned]
        distance_mm = np.abs(np.einsum("ij,ij->i", offsets, earlier["normal"][aligned]))
        near = np.flatnonzero(distance_mm < _NEAR_MM)
        frames = earlier[aligned[near]]
        u, v = (np.einsum("ij,ij->i", offsets[near], frames[axis]) for axis in ("to_u", "to_v"))
        theirs = looks.table[frames["look"]]
        lift_mm = (pixel[1] - look.face_v) * own.pixel_v_mm - (v - theirs["face_v"]) * frames["pixel_v_mm"]
        useful = near[(theirs["left"] < u) & (u < theirs["right"]) & (np.abs(lift_mm) > _LEAST_LIFT_MM)]
        if len(useful):
            partners.add(int(aligned[useful[np.argmin(distance_mm[useful])]]))
    return partners


@kernel
def _correlation(
    pose: Array,
    own: ChainedFrame,
    other: ChainedFrame,
    looks: Array,
    own_look: int,
    other_look: int,
    own_map: int,
    other_map: int,
    presses: float,
    fade: float,
    pulls: float,
) -> float:
    """Of the two frames' textures, where they lie near each other with their faces apart. NaN if that is too little."""
    origin, plane = vector(other.origin), pose_of(pose)
    to_u, to_v = affine(vector(other.to_u), origin, plane), affine(vector(other.to_v), origin, plane)
    off_plane, cell_mm = (
        affine(vector(other.normal), origin, plane),
        item(looks, own_look + LOOK.cell_px) * own.pixel_v_mm,
    )
    zero = to_float(lane_numbers() * 0)
    count, first, second, both, first_squared, second_squared = zero, zero, zero, zero, zero, zero
    for row in range(int((_DEEPEST_MM - _SHALLOWEST_MM) / min(cell_mm, 1.0))):
        asked_mm = _SHALLOWEST_MM + row * min(cell_mm, 1.0)
        asked_px = zero + asked_mm / own.pixel_v_mm
        for first_beam in range(0, int(item(looks, own_look + LOOK.beams)), WIDTH):
            own_beam = to_float(lane_numbers() + first_beam)
            x, y = pixel_at(looks, own_look, own_beam, asked_px)
            u, v = x * to_u[1] + y * to_u[2] + to_u[0], x * to_v[1] + y * to_v[2] + to_v[0]
            beam, depth_px, _along_u, _along_v = beam_place(looks, other_look, u, v)
            depth_mm = depth_px * other.pixel_v_mm
            lift_mm = asked_mm - depth_mm
            wanted = abs(x * off_plane[1] + y * off_plane[2] + off_plane[0]) < _NEAR_MM
            wanted = (
                wanted & (abs(lift_mm) > _LEAST_LIFT_MM) & (abs(lift_mm) < MOST_PRESS_MM) & (depth_mm > _SHALLOWEST_MM)
            )
            wanted = (
                wanted
                & _in_picture(looks, own_look, own_beam, asked_px)
                & _in_picture(looks, other_look, beam, depth_px)
            )
            anchor_mm, skin_mm = anchor_and_skin_mm(other_map, looks, other_look, beam, wanted)
            shift_mm = tissue_shift(depth_mm, lift_mm * met_share(lift_mm, presses, pulls), skin_mm, anchor_mm, fade)[1]
            a = where(wanted, cell_at(own_map, looks, own_look, own_beam, asked_px, wanted)[1] - 1.0, 0.0)
            b = cell_at(other_map, looks, other_look, beam, depth_px + shift_mm / other.pixel_v_mm, wanted)[1]
            b = where(wanted, b - 1.0, 0.0)
            count, first, second = count + where(wanted, 1.0, 0.0), first + a, second + b
            both, first_squared, second_squared = both + a * b, first_squared + a * a, second_squared + b * b
    cells = float(total(count))
    if cells < _FEWEST_CELLS:
        return math.nan
    mean_a, mean_b = total(first) / cells, total(second) / cells
    spread_a, spread_b = total(first_squared) / cells - mean_a**2, total(second_squared) / cells - mean_b**2
    return float((total(both) / cells - mean_a * mean_b) / math.sqrt((spread_a + _NOISE) * (spread_b + _NOISE)))


@step
def _in_picture(looks: Array, at: int, beam: Lanes, depth_px: Lanes) -> Lanes:
    inside = (beam >= 0.0) & (beam <= item(looks, at + LOOK.last_beam))
    return inside & (depth_px >= item(looks, at + LOOK.first_depth)) & (depth_px <= item(looks, at + LOOK.last_depth))
