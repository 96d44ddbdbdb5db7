"""The probe's poses and force in a ROS bag. A pose topic and TF are links of one tree of coordinate frames."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from dare.arrays import Floats
from dare.errors import DareError
from dare.io.formats.ros_bag import Bag, TimedRows
from dare.io.options import LENGTHS_MM, ReadOptions
from dare.io.poses import Poses, tool_transforms
from dare.tracking.timing import track_at
from dare.tracking.transforms import Chain, Link, Track, find_chain, routes_from
from dare.tracking.values import values_at, values_of

_TF, _STAMPED = ("TFMessage", "tfMessage"), ("PoseStamped", "TransformStamped")
_MAX_LINKS = 1000

Samples = dict[Link, Floats]
"""For each (child, parent), rows of a time, a position and a quaternion."""


def bag_poses(bag: Bag, options: ReadOptions, image_frame: str = "") -> Poses | None:
    """The probe in the world. `image_frame` is the frame_id of the images."""
    tf_topics, stamped = bag.topics(*_TF), bag.topics(*_STAMPED)
    moving_tf = [topic for topic in tf_topics if not _is_static(topic)]
    # --tool names a frame of TF, and a topic that follows the patient is not the probe's.
    candidates = [topic for topic in stamped if _frame(topic) != _frame(options.reference or "")] + moving_tf
    candidates = moving_tf if options.tool and moving_tf and not options.pose_topic else candidates
    if (topic := bag.choose(candidates, options.pose_topic, "poses", "--pose-topic")) is None:
        return None
    on_tf = topic in tf_topics
    samples = _read_links(bag, [*tf_topics, *stamped] if options.reference else tf_topics if on_tf else [topic])
    probe = _probe_frame(bag, samples, options, _frame(image_frame)) if on_tf else _frame(topic)
    world = _world_frame(bag, samples, options, probe)
    times_s, track = _followed(bag, samples, probe, world, options.gap_limit_s)
    unit_mm = LENGTHS_MM[options.length_unit or "m"]
    assumed = (
        f"The probe is taken as the frame {probe}, and the patient as still in {world}. If not, pass "
        f"{'--tool' if on_tf else '--pose-topic'} or --reference."
    )
    chosen = options.reference and (options.tool or not on_tf)
    return Poses(
        name=f"{topic} in {bag.name}",
        transforms=tool_transforms(track, unit_mm),
        timestamps_s=times_s,
        unit_mm=unit_mm,
        doubts=() if chosen else (assumed,),
    )


def bag_force(bag: Bag, options: ReadOptions, times_s: Floats) -> dict[str, Floats]:
    """The size of the force at these times, as `Sweep.values` keeps it."""
    if (options.force_topic or "").lower() == "none":
        return {}
    holding, flag = "a force", "--force-topic (or none)"
    if (topic := bag.choose(bag.topics("WrenchStamped"), options.force_topic, holding, flag)) is None:
        return {}
    rows = TimedRows(topic, 3)
    for _, recorded_ns, message in bag.messages([topic]):
        force = message.wrench.force
        rows.add(bag.time_s(topic, recorded_ns, message), force.x, force.y, force.z)
    return values_at(values_of({"force": rows.table[:, 1:]}), rows.table[:, 0], times_s, options.gap_limit_s)


def _frame(name: str) -> str:
    """ROS 1 writes a frame's name with or without a slash before it."""
    return name.strip().strip("/")


def _is_static(topic: str) -> bool:
    return topic.endswith("static")


def _read_links(bag: Bag, topics: list[str]) -> Samples:
    moving: dict[Link, TimedRows] = {}
    fixed: Samples = {}
    for topic, recorded_ns, message in bag.messages(topics):
        for child, each in _stamped_poses(topic, message):
            link, numbers = (_frame(child), _frame(each.header.frame_id) or "world"), _numbers(each)
            if _is_static(topic):
                fixed[link] = np.array([[0, *numbers]])
            else:
                if link not in moving:
                    moving[link] = TimedRows(f"The frame {link[0]}", len(numbers))
                moving[link].add(bag.time_s(topic, recorded_ns, each), *numbers)
            if len(moving) + len(fixed) > _MAX_LINKS:
                raise DareError(f"{bag.name} has more than {_MAX_LINKS:,} coordinate frames, the limit.")
    return fixed | {link: rows.table for link, rows in moving.items()}


def _stamped_poses(topic: str, message: Any) -> list[tuple[str, Any]]:
    """Each with the name of the frame that it places. A topic of single poses is a frame of the topic's name."""
    if hasattr(message, "transforms"):
        return [(each.child_frame_id, each) for each in message.transforms]
    return [(topic, message)]


def _numbers(stamped: Any) -> tuple[float, ...]:
    if hasattr(stamped, "pose"):
        place, turn = stamped.pose.position, stamped.pose.orientation
    else:
        place, turn = stamped.transform.translation, stamped.transform.rotation
    return place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w


def _probe_frame(bag: Bag, samples: Samples, options: ReadOptions, image_frame: str) -> str:
    """The frame that the user names, or that of the images, or the only one at the end of the tree."""
    children = sorted({child for child, _ in samples})
    ends = sorted(set(children) - {parent for _, parent in samples} - {_frame(options.reference or "")})
    wanted = _frame(options.tool) if options.tool else image_frame if image_frame in children else None
    if wanted in children or (wanted is None and len(ends) == 1):
        return wanted or ends[0]
    found = f"has no frame {wanted}" if wanted else "does not say which of its frames is the probe"
    raise DareError(f"The TF of {bag.name} {found}.\nChoose with --tool: {', '.join(children) or 'it has none'}.")


def _world_frame(bag: Bag, samples: Samples, options: ReadOptions, probe: str) -> str:
    """The frame that the user names, or the root of the probe's tree."""
    reached = list(routes_from(dict.fromkeys(samples, Track.of(np.eye(4))), probe))[1:]
    children = {child for child, _ in samples}
    worlds = [_frame(options.reference)] if options.reference else [each for each in reached if each not in children]
    if len(worlds) == 1 and worlds[0] in reached:
        return worlds[0]
    found = f"Nothing links {probe} to {worlds[0]}" if options.reference else f"The frame {probe} has no single root"
    raise DareError(f"{found} in {bag.name}.\nChoose with --reference: {', '.join(reached)}.")


def _followed(bag: Bag, samples: Samples, probe: str, world: str, max_gap_s: float) -> tuple[Floats, Track]:
    """The way from probe to world, at the times of its most frequent link. The others are interpolated."""
    way = find_chain(dict.fromkeys(samples, Track.of(np.eye(4))), probe, world)
    # A fixed mount may be sent over and over, and seldom.
    moving = [link for link in way.links if (samples[link][:, 1:] != samples[link][0, 1:]).any()]
    if not moving:
        raise DareError(
            f"In {bag.name}, {probe} never moves in {world}.\nChoose other frames with --tool or --reference."
        )
    times_s = np.unique(max((samples[link] for link in moving), key=len)[:, 0])
    links = {
        link: track_at(_track(samples[link]), samples[link][:, 0], times_s, max_gap_s)
        if link in moving
        else _track(samples[link][:1])
        for link in way.links
    }
    return times_s, Chain(way.frames, links).track


def _track(rows: Floats) -> Track:
    """Drivers send NaN, or a quaternion of zeros, for a tool that is out of sight."""
    with np.errstate(over="ignore"):
        valid = np.isfinite(rows).all(axis=1) & (np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 0.1)
    matrices = np.tile(np.eye(4), (len(rows), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(np.where(valid[:, None], rows[:, 4:], [0, 0, 0, 1])).as_matrix()
    matrices[valid, :3, 3] = rows[valid, 1:4]
    return Track.of(matrices, valid)
