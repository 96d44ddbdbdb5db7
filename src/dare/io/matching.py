"""Which pose belongs to which frame: by name, by number, by time or by order, and never by guess."""

import re
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.options import TIMES_S, ReadOptions
from dare.io.poses import Poses
from dare.tracking.plausibility import SKIP_ADVICE
from dare.tracking.timing import track_at
from dare.tracking.transforms import Link, Track
from dare.tracking.values import values_at

_SAME_PACE = 0.05
"""As a share of their duration: how far two clocks may part, if a logger wrote one pose for each frame."""


@dataclass(frozen=True)
class Match:
    transforms: dict[Link, Track]
    """One entry for each frame."""
    values: dict[str, Floats]
    timestamps_s: Floats | None
    by: str
    doubts: tuple[str, ...] = ()


def match_poses(footage: Footage, poses: Poses, options: ReadOptions) -> Match:
    numbers = _name_numbers(footage.names)
    if poses.timestamps_s is not None:
        _order(poses, poses.timestamps_s, "time")
    if footage.names is not None and poses.files is not None:
        return _by_rows(footage, poses, _rows_by_file(footage.names, poses, options), "file name", options)
    if options.frame_times is None and options.frame_rate_hz is None:
        rows = _rows_by_stamp(numbers, poses)
        if rows is not None:
            return _by_rows(footage, poses, rows, "the times in the file names", options)

    times_s = footage.timestamps_s if footage.timestamps_s is not None else _times_from_names(numbers, poses)
    if times_s is not None and poses.timestamps_s is not None and not _pair_up(footage, times_s, poses, options):
        return _by_time(footage, times_s, poses, options)
    frames_s = _second_clock(footage, numbers, poses)
    if (rows := _rows_by_number(footage, numbers, poses)) is not None:
        match = _by_rows(footage, poses, rows, "frame number", options)
        # A logger that numbers its rows often writes its video at a nominal rate, so the numbers outweigh the clocks.
        clash = _clash_of_clocks(frames_s, poses) if frames_s is not None else None
        return replace(match, doubts=(f"{clash} The `frame` column is followed. If not, remove it.",) if clash else ())
    if len(poses) == footage.count:
        key = next((key for key in (poses.timestamps_s, poses.frame_numbers) if key is not None), np.zeros(len(poses)))
        match = _by_rows(footage, poses, _order(poses, key, "frame number"), "order", options)
        return match if frames_s is None else replace(match, doubts=(_vouch_for_order(footage, frames_s, poses),))
    needs = [
        *["name the images by their times, or pass --frame-times or --frame-rate-hz"] * (times_s is None),
        *["give the poses a time column, or pass --pose-rate-hz"] * (poses.timestamps_s is None),
    ]
    raise DareError(
        f"{footage.path.name} has {footage.count} frames and {poses.name} has {len(poses)} poses, and nothing says "
        f"which belong together.\nTo join them by time, {'; and '.join(needs)}."
    )


def _order(poses: Poses, key: Floats, kind: str) -> Array:
    """The rows by rising `key`. A clock that was reset or a counter that wraps would tear the path apart."""
    order = np.argsort(key, kind="stable")
    track = next(iter(poses.transforms.values()))
    listed, ordered = (
        np.linalg.norm(np.diff(track.matrices[rows[track.valid[rows]], :3, 3], axis=0), axis=1).max(initial=0)
        for rows in (np.arange(len(order)), order)
    )
    if ordered > 3 * listed:
        row = int(np.argmax(np.diff(key) < 0)) + 1
        raise DareError(
            f"In {poses.name}, the {kind} falls from {key[row - 1]:.12g} to {key[row]:.12g} at pose {row + 1}, while "
            "the probe moves on smoothly.\nCorrect that column, or give it another name with --pose-columns."
        )
    return order


def _by_rows(footage: Footage, poses: Poses, rows: Array, by: str, options: ReadOptions) -> Match:
    """`rows` has each frame's pose, or -1."""
    if poses.timestamps_s is None and options.time_offset_s:
        raise DareError(f"--time-offset-s needs times, and {poses.name} has none.\nPass --pose-rate-hz.")
    times_s = (
        footage.timestamps_s if poses.timestamps_s is None else np.where(rows < 0, np.nan, poses.timestamps_s[rows])
    )
    if times_s is not None and options.time_offset_s:
        return Match(*_at(poses, times_s + options.time_offset_s, options), times_s, by)
    values = {name: np.where(rows < 0, np.nan, numbers[rows]) for name, numbers in poses.values.items()}
    return Match({link: track.take(rows) for link, track in poses.transforms.items()}, values, times_s, by)


def _at(poses: Poses, times_s: Floats, options: ReadOptions) -> tuple[dict[Link, Track], dict[str, Floats]]:
    assert poses.timestamps_s is not None
    sampling = poses.timestamps_s, times_s, options.gap_limit_s
    transforms = {link: track_at(track, *sampling) for link, track in poses.transforms.items()}
    return transforms, values_at(poses.values, *sampling)


def _second_clock(footage: Footage, numbers: Floats | None, poses: Poses) -> Floats | None:
    """The frames' times from 0, if there are as many poses and each side has a clock of its own."""
    if poses.timestamps_s is None or len(poses) < 3 or len(poses) != footage.count:
        return None
    if footage.timestamps_s is not None:
        return footage.timestamps_s - footage.timestamps_s[0] if footage.own_clock else None
    if numbers is not None and not _is_count(numbers):
        return _as_times(numbers - numbers.min(), np.ptp(poses.timestamps_s))
    return None


def _clash_of_clocks(frames_s: Floats, poses: Poses) -> str | None:
    """How frames and poses fail to keep pace when they are paired in order, if they do."""
    assert poses.timestamps_s is not None
    poses_s = np.sort(poses.timestamps_s) - poses.timestamps_s.min()
    apart_s = np.abs(frames_s - poses_s).max()
    if apart_s <= max(_SAME_PACE * poses_s[-1], 1.5 * np.median(np.diff(poses_s))):
        return None
    return (
        f"The clocks differ: the frames span {frames_s.max():.3f} s and the poses {poses_s[-1]:.3f} s, and paired in "
        f"order they are up to {apart_s:.3f} s apart."
    )


def _vouch_for_order(footage: Footage, frames_s: Floats, poses: Poses) -> str:
    """Equal counts may be chance, so the two clocks must keep pace. Returns the note that says so."""
    assert poses.timestamps_s is not None
    counts = f"{footage.path.name} and {poses.name} both have {len(poses):,} entries"
    if clash := _clash_of_clocks(frames_s, poses):
        raise DareError(
            f"{counts}, but that may be chance. {clash}\nIf each row is one frame's pose, pass --frame-times "
            f"{poses.name}. To join them by time, give the frames' times and --time-offset-s, the poses' time less "
            f"the frames' ({poses.timestamps_s.min():.3f} for a video that starts with the poses)."
        )
    return f"{counts} at one pace, so they are paired in order. If not, pass --time-offset-s."


def _as_times(numbers: Floats, span_s: float) -> Floats:
    """File names that count from 0, in seconds. If no unit of time gives about `span_s`, they only set the rhythm."""
    unit_s = next((unit_s for unit_s in TIMES_S.values() if span_s / 4 < numbers.max() * unit_s < span_s * 4), None)
    return numbers * (span_s / numbers.max() if unit_s is None or np.ptp(np.diff(numbers)) == 0 else unit_s)


def _by_time(footage: Footage, times_s: Floats, poses: Poses, options: ReadOptions) -> Match:
    assert poses.timestamps_s is not None
    first_s, last_s = poses.timestamps_s.min(), poses.timestamps_s.max()
    wanted_s = times_s + (options.time_offset_s or 0)
    start_s, end_s = np.nanmin(wanted_s), np.nanmax(wanted_s)
    # A video counts from its first frame. A tracker that starts well after that is on another clock.
    adrift = footage.own_clock and options.time_offset_s is None and first_s > start_s + 1
    if adrift or start_s > last_s or end_s < first_s:
        raise DareError(
            f"The {footage.count} frames of {footage.path.name} run from {start_s:.3f} to {end_s:.3f} s, and the "
            f"{len(poses)} poses of {poses.name} from {first_s:.3f} to {last_s:.3f} s: they are on different clocks.\n"
            f"Pass --time-offset-s, the poses' time less the frames' ({first_s - np.nanmin(times_s):.3f} if both "
            "start together), or check --time-unit."
        )
    distinct_s = np.unique(poses.timestamps_s)
    if len(distinct_s) < 2 or np.median(np.diff(distinct_s)) > options.gap_limit_s:
        raise DareError(
            f"The {len(poses)} poses of {poses.name} have {len(distinct_s)} times in {last_s - first_s:.3f} s: "
            f"too few to find the poses of {footage.count} frames between them.\n"
            "Check --time-unit, and that a spreadsheet has not rounded the times."
        )
    return Match(*_at(poses, wanted_s, options), times_s, "time")


def _pair_up(footage: Footage, times_s: Floats, poses: Poses, options: ReadOptions) -> bool:
    """Whether there is one pose for each frame, although both have times."""
    assert poses.timestamps_s is not None
    if len(poses) != footage.count or options.time_offset_s is not None:
        return False
    if footage.own_clock:
        return not poses.own_clock
    return bool(np.abs(np.sort(poses.timestamps_s) - times_s).max() < 1e-3)


def _rows_by_file(names: list[str], poses: Poses, options: ReadOptions) -> Array:
    assert poses.files is not None
    index_of: dict[str, int] = {}
    for index, name in enumerate(names):
        stem = name.rpartition(".")[0].lower()
        # A spreadsheet turns the name 0007 into 7.
        index_of |= dict.fromkeys([stem, stem.lstrip("0") or "0"], index)
    index_of |= {name.lower(): index for index, name in enumerate(names)} | {name: i for i, name in enumerate(names)}
    rows = np.full(len(names), -1)
    for row, file in enumerate(poses.files):
        name = PureWindowsPath(file).name
        frame = index_of.get(name, index_of.get(name.lower()))
        if frame is None and file and not options.skip_bad:
            raise DareError(f"{poses.name} names the image {file!r}, which is not in the folder.\n{SKIP_ADVICE}")
        if frame is not None:
            if rows[frame] >= 0 and not _same_pose(poses, rows[frame], row):
                raise DareError(f"{poses.name} gives {name} two different poses.\nRemove one of its rows.")
            rows[frame] = row
    return rows


def _same_pose(poses: Poses, one: int, other: int) -> bool:
    return all(np.array_equal(track.matrices[one], track.matrices[other]) for track in poses.transforms.values())


def _name_numbers(names: list[str] | None) -> Floats | None:
    """The last number in each file name, if each has its own."""
    found = [re.findall(r"\d+(?:\.\d+)?", name.rpartition(".")[0]) for name in names or []]
    if not found or not all(found):
        return None
    numbers = np.array([float(each[-1]) for each in found])
    return numbers if len(np.unique(numbers)) == len(numbers) else None


def _rows_of(numbers: Floats, keys: Floats) -> Array:
    row_of = {key: row for row, key in enumerate(keys.tolist())}
    return np.array([row_of.get(number, -1) for number in numbers.tolist()])


def _is_count(numbers: Floats) -> bool:
    return len(numbers) < 2 or bool(np.median(np.diff(np.sort(numbers))) == 1)


def _rows_by_stamp(numbers: Floats | None, poses: Poses) -> Array | None:
    """Each image's row, if the images are named for the table's times."""
    if numbers is None or poses.stamps is None or _is_count(numbers) != _is_count(poses.stamps):
        return None
    rows = _rows_of(numbers, poses.stamps)
    return rows if (rows >= 0).all() and (len(poses) == len(rows) or not _is_count(numbers)) else None


def _times_from_names(numbers: Floats | None, poses: Poses) -> Floats | None:
    """The names as times, in whichever unit puts them on the poses' clock."""
    if numbers is None or poses.timestamps_s is None or poses.own_clock or _is_count(numbers):
        return None
    first_s, last_s = poses.timestamps_s.min(), poses.timestamps_s.max()
    for unit_s in TIMES_S.values():
        times_s = numbers * unit_s
        within = np.mean((times_s >= first_s) & (times_s <= last_s)) > 0.5
        # Every fifth frame number, read as ms, also lies within a clock that starts at 0, but fills little of it.
        if within and (np.ptp(times_s) > (last_s - first_s) / 3 or first_s > last_s - first_s):
            return times_s
    return None


def _rows_by_number(footage: Footage, numbers: Floats | None, poses: Poses) -> Array | None:
    """Each frame's row, if the table's `frame` counts these frames. It may as well count the tracker's own."""
    keys = poses.frame_numbers
    if keys is None or len(np.unique(keys)) != len(keys):
        return None
    if numbers is None and keys.min() != 0:  # A table that starts later may count from 0 or from 1.
        return None
    numbers = np.arange(footage.count, dtype=np.float64) if numbers is None else numbers
    rows = _rows_of(numbers, keys)
    nested = np.sum(rows >= 0) == min(len(keys), len(numbers))
    fewer = numbers if len(numbers) < len(keys) else keys
    # Counts that merely stop at different numbers are two rates, or a recording that was cut.
    has_gaps = np.ptp(fewer) >= len(fewer) and np.ptp(fewer) > 0.8 * max(np.ptp(keys), np.ptp(numbers))
    return rows if nested and (len(keys) == len(numbers) or has_gaps) else None
