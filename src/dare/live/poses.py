"""Poses that steer a preview, from a haptic device, a tracker or 3D Slicer."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Floats
from dare.errors import DareError
from dare.geometry import as_floats, image_axes, pose_fault
from dare.live.codec import IMAGE_KINDS, BadMessage
from dare.live.contents import POSE_KINDS, Pose, poses_of
from dare.live.network import AddressLike, Client, Connection, Running
from dare.skin.easing import Spring
from dare.store.snapshot import Snapshot

_RIGID_TOLERANCE = 0.03
"""On the axes' dot products. It admits a rotation that was typed with two decimals."""
_MOST_METRES = 5.0
_NEAR_EXAM_MM = 150.0


@dataclass(frozen=True, slots=True)
class SteeringPose:
    to_world: Floats
    """The probe's pose, as `geometry.probe_to_world` gives it; or `image_to_world` if the steering is not `rigid`."""
    timestamp_s: float
    """By the sender's clock, or 0 if it gave none."""
    arrived_s: float
    """By this computer's `time.monotonic()`."""
    sent_position: list[float]
    """The translation as it was sent, in the device's own frame and units."""

    @property
    def answer_time_s(self) -> float:
        """The pose's own time comes back, so that a client can tell which pose is answered."""
        return self.timestamp_s or time.time()


class Steering:
    """Which poses to follow, and what they mean: probe_to_world = device_to_world @ pose @ probe_to_stylus.

    `name` picks one transform where a peer sends several. Without it, the first of those that come together is
    followed. With `rigid=False`, a pose is an `image_to_world`.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        device_to_world: ArrayLike | None = None,
        probe_to_stylus: ArrayLike | None = None,
        rigid: bool = True,
    ) -> None:
        self.name, self.rigid = name, rigid
        self._device_to_world = _checked_transform(device_to_world, "device_to_world")
        self._probe_to_stylus = _checked_transform(probe_to_stylus, "probe_to_stylus")
        self._mapped = device_to_world is not None or probe_to_stylus is not None

    def follow(
        self, connection: Connection, requests: Mapping[str, Callable[[], None]] | None = None
    ) -> Iterator[SteeringPose]:
        """The usable poses from a peer, until it leaves. Each unusable one costs only itself.

        `requests` says what to do on other types of message.
        """
        requests = requests or {}
        name = self.name
        last: Pose | None = None
        for message in connection.messages(POSE_KINDS | requests.keys(), unused=IMAGE_KINDS):
            if message.kind in requests:
                requests[message.kind]()
                continue
            try:
                for pose in poses_of(message):
                    if name is None and last and pose.name != last.name:
                        # A tracker reports all its tools at one time, and the probe must not jump between them.
                        if pose.timestamp_s == last.timestamp_s and (pose.timestamp_s or message.kind == "TDATA"):
                            name = last.name
                        which = "each" if name is None else repr(name)
                        connection.complain(f"sends several poses; following {which} (see --pose-name)", once=True)
                    if name in (None, pose.name):
                        last = pose
                        yield SteeringPose(
                            self._to_world(pose), pose.timestamp_s, time.monotonic(), pose.matrix[:3, 3].tolist()
                        )
                    elif last is None:
                        connection.complain(f"ignoring {pose.name!r}, and waiting for {self.name!r}", once=True)
            except BadMessage as error:
                connection.drop(error)

    def for_device(self, spring: Spring) -> Spring:
        """A wall in the world, as it lies in the device's frame and units. Forces keep their size."""
        if not self._mapped:
            return spring
        normal = spring.normal @ self._device_to_world[:3, :3]
        mm_per_unit = math.hypot(*normal.tolist())
        normal /= mm_per_unit
        force_n = normal * math.hypot(*spring.force_n.tolist())
        return Spring(
            spring.depth_mm / mm_per_unit, normal, spring.stiffness_n_mm * mm_per_unit, spring.max_force_n, force_n
        )

    def is_in_metres(self, pose: SteeringPose, snapshot: Snapshot) -> bool:
        """Whether a pose lies within a few mm of its origin, and a thousand times as far would suit the exam."""
        scaled_mm = pose.to_world[:3, 3] + 999 * self._device_to_world[:3, :3] @ pose.sent_position
        from_exam_mm = np.linalg.norm(snapshot.image_to_world[:, :3, 3] - scaled_mm, axis=1).min()
        return 1e-3 < math.hypot(*pose.sent_position) < _MOST_METRES and bool(from_exam_mm < _NEAR_EXAM_MM)

    def _to_world(self, pose: Pose) -> Floats:
        to_world = pose.matrix
        fault = pose.fault or (_rigid_fault(to_world) if self.rigid else None)
        if self._mapped and not fault:
            to_world = self._device_to_world @ to_world @ self._probe_to_stylus
            if self.rigid:  # A mapping may scale the hand's movement, but never the picture.
                to_world[:3, :3] = image_axes(to_world)
        if fault := fault or pose_fault(to_world):
            raise BadMessage(f"the pose {pose.name!r} {fault}")
        return to_world


def _rigid_fault(pose: Floats) -> str | None:
    (ax, bx), (ay, by), (az, bz) = pose[:3, :2].tolist()
    errors = ax * ax + ay * ay + az * az - 1, bx * bx + by * by + bz * bz - 1, ax * bx + ay * by + az * bz
    if max(map(abs, errors)) > _RIGID_TOLERANCE:
        return "is not rigid, as a probe's must be (if it carries the pixel size, serve with --image-poses)"
    return None


def _checked_transform(values: ArrayLike | None, name: str) -> Floats:
    matrix = np.eye(4) if values is None else as_floats(values, name)
    if matrix.shape != (4, 4):
        raise DareError(f"{name} must be a 4x4 matrix, not of the shape {matrix.shape}.")
    if not (
        np.isfinite(matrix).all() and np.allclose(matrix[3], (0, 0, 0, 1)) and np.linalg.cond(matrix[:3, :3]) < 1e6
    ):
        raise DareError(f"{name} must be finite and invertible, and end in the row 0 0 0 1 (is it transposed?).")
    return matrix


class PoseSource(Running):
    """Follows the poses that a server such as PlusServer streams, and reconnects. `on_pose` runs on its thread."""

    def __init__(
        self,
        address: AddressLike,
        on_pose: Callable[[SteeringPose], None] | None = None,
        steering: Steering | None = None,
    ) -> None:
        self.newest: SteeringPose | None = None
        self._on_pose, self._steering = on_pose, steering or Steering()
        self._client = Client(address, self._talk)

    @property
    def connected(self) -> bool:
        return self._client.connection is not None

    def _talk(self, connection: Connection) -> None:
        for pose in self._steering.follow(connection):
            self.newest = pose
            if self._on_pose:
                self._on_pose(pose)

    def close(self) -> None:
        self._client.close()
