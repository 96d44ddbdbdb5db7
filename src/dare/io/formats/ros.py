"""A ROS bag as a recording, or as the poses of another."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from dare import progress
from dare.arrays import Array
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.formats.image_file import stacked
from dare.io.formats.ros_bag import Bag, TimedRows, open_bag
from dare.io.formats.ros_images import image_pixels
from dare.io.formats.ros_poses import bag_force, bag_poses
from dare.io.frames import grey_frames, pieces
from dare.io.options import ReadOptions
from dare.io.poses import Poses

_SEEK_PAST_FRAMES = 50


def read_bag(path: Path, options: ReadOptions) -> Footage:
    with open_bag(path) as bag:
        topic = bag.choose(bag.topics("Image", "CompressedImage"), options.image_topic, "images", "--image-topic")
        if topic is None:
            raise DareError(f"{bag.name} has no Image or CompressedImage.\n{bag.listing()}")
        _, _, first = next(bag.messages([topic]))
        model = image_pixels(path, first)
        poses = None if options.poses else bag_poses(bag, options, first.header.frame_id)
        times, recorded = TimedRows(topic, 0), []
        for _, recorded_ns, message in progress.track(bag.messages([topic]), "Listing frames", bag.count(topic)):
            times.add(bag.time_s(topic, recorded_ns, message))
            recorded.append(recorded_ns)
        times_s = times.table[:, 0]
        values = bag_force(bag, options, times_s + (options.time_offset_s or 0))

    def decode(wanted: Array) -> Iterator[Array]:
        with open_bag(path) as bag:
            messages = _pick(bag, topic, np.array(recorded), wanted)
            for part in pieces(wanted, model.nbytes):
                named = ((f"Image {index} of {topic}", image_pixels(path, next(messages))) for index in part.tolist())
                yield stacked(named, "its first", model)

    return Footage(
        path=path,
        kind="ROS bag",
        frames=grey_frames(path, (len(times_s), model.shape[0], model.shape[1]), model.dtype, decode),
        count=len(times_s),
        timestamps_s=times_s,
        poses=poses,
        values=values,
        doubts=_doubts(bag),
    )


def read_bag_poses(path: Path, options: ReadOptions) -> Poses:
    with open_bag(path) as bag:
        if (poses := bag_poses(bag, options)) is None or poses.timestamps_s is None:
            raise DareError(f"{bag.name} has no TF and no PoseStamped.\n{bag.listing()}")
        values = bag_force(bag, options, poses.timestamps_s)
        return replace(poses, values=values, doubts=poses.doubts + _doubts(bag))


def _doubts(bag: Bag) -> tuple[str, ...]:
    return tuple(
        f"Messages on {topic} have no stamp, so they are taken to be recorded without delay. "
        "If not, pass --time-offset-s."
        for topic in sorted(bag.unstamped)
    )


def _pick(bag: Bag, topic: str, recorded_ns: Array, wanted: Array) -> Iterator[Any]:
    """The wanted messages. Where they are far apart, what lies between is not read."""
    position, messages = 0, bag.raw([topic])
    for index in wanted.tolist():
        if index - position > _SEEK_PAST_FRAMES:
            position = int(np.searchsorted(recorded_ns, recorded_ns[index]))
            messages = bag.raw([topic], int(recorded_ns[index]))
        if (found := next(islice(messages, index - position, None), None)) is None:
            raise DareError(f"{bag.name} is truncated: it ends before image {index}.")
        position = index + 1
        yield bag.decode(found[0], found[2])
