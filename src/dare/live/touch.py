"""The skin, for the preview server's clients: the contact at each pose, and the mesh."""

import threading
import time
from collections import deque
from collections.abc import Callable

from dare.geometry import probe_to_world
from dare.live.answers import contact_messages, mesh_message
from dare.live.codec import Message
from dare.live.network import Connection, Running, spawn
from dare.live.poses import Steering, SteeringPose
from dare.skin.easing import Easing
from dare.skin.surface import Skin
from dare.volume import Volume

_MOST_WAITING = 256
"""Poses that wait for a client to take its answers. Older ones go unanswered."""
_MESH_EVERY_S = 2.0


class ContactSender:
    """Answers one client's poses on a thread of its own, so that a client that never reads can still steer."""

    def __init__(self, connection: Connection, volume: Volume, steering: Steering) -> None:
        self._connection, self._volume, self._steering = connection, volume, steering
        self._easing = Easing()
        self._poses: deque[SteeringPose | None] = deque(maxlen=_MOST_WAITING)
        self._waiting = threading.Event()
        self.thread = spawn("contact", self._run)

    def answer(self, pose: SteeringPose | None) -> None:
        """None ends the thread, once the poses before it are answered."""
        self._poses.append(pose)
        self._waiting.set()

    def _run(self) -> None:
        while self._waiting.wait():
            self._waiting.clear()
            # All at once, or each would take its turn with an image.
            poses = [self._poses.popleft() for _ in range(len(self._poses))]
            answers = [message for pose in poses if pose for message in self._messages(pose)]
            if not self._connection.send(*answers) or any(pose is None for pose in poses):
                return

    def _messages(self, pose: SteeringPose) -> list[Message]:
        to_world, snapshot = pose.to_world, self._volume.snapshot
        if not self._steering.rigid:
            to_world = probe_to_world(to_world, snapshot.segment(-1).probe.face_px if len(snapshot) else (0, 0))
        spring = self._easing.spring(self._volume.skin, to_world, pose.arrived_s)
        return contact_messages(self._steering.for_device(spring), pose.sent_position, pose.answer_time_s)


class MeshMaker(Running):
    """Keeps `message` up with the skin. `changed` is called, on a thread of its own, after each new one."""

    def __init__(self, volume: Volume, changed: Callable[[], None]) -> None:
        self._volume, self._changed = volume, changed
        self._skin: Skin | None = None
        self.message: Message | None = None
        self._update()
        self._closing = threading.Event()
        self._thread = spawn("mesh", self._run)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.wait(_MESH_EVERY_S):
            if not self._volume.skin.same_as(self._skin):
                self._update()
                self._changed()

    def _update(self) -> None:
        self._skin = self._volume.skin
        mesh = self._skin.mesh()
        if len(mesh.triangles) or self.message:  # An empty one serves only to clear the last.
            self.message = mesh_message(mesh, time.time())
