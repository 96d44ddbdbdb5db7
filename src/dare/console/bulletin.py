"""What has changed since a window was last told."""

import time
from collections.abc import Iterator
from dataclasses import asdict

from dare.arrays import Floats
from dare.console.crop import Crop, crop_of
from dare.console.hub import Hub
from dare.console.messages import Json, pack
from dare.console.patient import mean_probe_to_world
from dare.live.shown import ShownFrame
from dare.methods import METHODS
from dare.store.corrections import corrections_in
from dare.store.snapshot import Segment, Snapshot


class Bulletin:
    def __init__(self, hub: Hub) -> None:
        self.snapshot: Snapshot | None = None
        """The exam as the window knows it."""
        self._hub = hub
        self._status: Json | None = None
        self._device_pose: Floats | None = None
        self._frame: ShownFrame | None = None
        self._crop: Crop | None = None

    def greeting(self) -> bytes:
        hub = self._hub
        started_with = {"method": hub.method, "options": hub.options}
        header = {"title": hub.title, "started_with": started_with, "methods": [*METHODS], "kept": hub.keepsake.text}
        return pack({"type": "hello", **header})

    def gather(self, methods: set[str], steering: bool) -> Iterator[bytes]:
        hub = self._hub
        if (snapshot := hub.exam.snapshot) is not self.snapshot:
            earlier, self.snapshot = self.snapshot, snapshot
            yield _frames_since(earlier, snapshot)
        status = {
            "type": "status",
            "builds": {method: hub.keep_up(method).status() for method in methods},
            "site": hub.site and asdict(hub.site.status()),
            "pose_source": hub.pose_source and asdict(hub.pose_source.status()),
            "following": hub.follower and hub.follower.status.as_json(),
            "steering": "here" if steering else "elsewhere" if hub.steering else "nowhere",
        }
        if status != self._status:
            self._status = status
            yield pack(status)
        if hub.pose_source and (pose := hub.pose_source.latest) is not None and pose is not self._device_pose:
            self._device_pose = pose
            yield pack({"type": "device", "pose": pose.tolist()})
        if hub.site and (frame := hub.site.latest) and frame is not self._frame:
            yield self._live(frame)

    def _live(self, frame: ShownFrame) -> bytes:
        """The picture's outline is left out when the page has it already."""
        earlier, self._frame = self._frame, frame
        rows, columns = frame.pixels.shape[:2]
        header: Json = {
            "type": "live",
            "image_to_world": None if frame.image_to_world is None else frame.image_to_world.tolist(),
            "problem": frame.problem,
            "lossless": frame.lossless,
        }
        if self._crop is None or earlier is None or not _same_picture_area(frame, earlier):
            self._crop = Crop.around((rows, columns), frame.mask)
            header["segment"] = self._crop.describe(frame.probe)
        now_s = time.monotonic()
        return pack(header | {"age_s": now_s - frame.as_of_s, "sent_s": now_s}, self._crop.of(frame.pixels))


def _same_picture_area(frame: ShownFrame, other: ShownFrame) -> bool:
    return frame.pixels.shape[:2] == other.pixels.shape[:2] and frame.probe == other.probe and frame.mask is other.mask


def _frames_since(earlier: Snapshot | None, snapshot: Snapshot) -> bytes:
    """The segments and poses that the page lacks: then (N, 3, 4) float64 poses and (N,) int32 segments."""
    known = earlier if earlier is not None and snapshot.extends(earlier) else None
    first, first_segment = (0, 0) if known is None else (len(known), len(known.segments))
    header: Json = {
        "type": "frames",
        "first": first,
        "count": len(snapshot) - first,
        "first_segment": first_segment,
        "segments": [_describe(segment) for segment in snapshot.segments[first_segment:]],
    }
    if len(snapshot) and known is None:
        header["movement"] = corrections_in(snapshot.as_recorded.select([0]).values, 1)[0].tolist()
    if len(snapshot) and not earlier:  # The probe's first pose cannot wait for the rest of the patient.
        header["patient_to_world"] = mean_probe_to_world(snapshot).tolist()
    return pack(header, snapshot.image_to_world[first:, :3], snapshot.segment_of[first:])


def _describe(segment: Segment) -> Json:
    about = {"pass": segment.pass_id, "name": segment.name, "shape": segment.shape}
    return about | crop_of(segment).describe(segment.probe)
