"""The preview server: a pose comes in, and its contact and its image go out.

A client that sends poses is shown its own. One that sends none, such as 3D Slicer beside a haptic device, is shown
the newest pose from anyone. Each client has a thread that asks for an image only once the last has left, so nothing
queues, the newest pose wins, and a slow client costs the others nothing.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dare.live.answers import doubt_messages, preview_message
from dare.live.codec import Message
from dare.live.network import LOOPBACK, Address, AddressLike, Connection, Listener, Running, spawn
from dare.live.poses import PoseSource, Steering, SteeringPose
from dare.live.touch import ContactSender, MeshMaker
from dare.view import View
from dare.volume import Volume

_LAST_IMAGE_S = 2.0
"""How long a client that has stopped sending may take to accept the answer to its last pose."""
_STREAM_PERIOD_S = 0.005
"""While poses come faster than images, those are spaced by this. No screen shows more, and contacts need the time."""


class _Preview:
    """The view of one pose. `revision` counts the changes of the volume before it was made."""

    def __init__(self, pose: SteeringPose, revision: int, view: View) -> None:
        self.pose, self.revision, self._view = pose, revision, view
        self.message = preview_message(view, pose.answer_time_s)
        self._doubt: list[Message] = []
        self._lock = threading.Lock()

    def doubt(self) -> list[Message]:
        """Made once, and only after the preview has left."""
        with self._lock:
            self._doubt = self._doubt or doubt_messages(self._view, self.message.timestamp_s)
            return self._doubt

    def repeats(self, other: "_Preview") -> bool:
        if other.pose is not self.pose or not np.array_equal(other._view.image, self._view.image):
            return False
        return [message.content for message in other.doubt()] == [message.content for message in self.doubt()]


@dataclass(eq=False)
class _Hand:
    """One source of poses, and the last preview made for it, which all who watch it share."""

    pose: SteeringPose | None = None
    moves: int = 0
    preview: _Preview | None = None
    rendering: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False)
class _Viewer:
    """A client, and what it was last shown."""

    connection: Connection
    hand: _Hand = field(default_factory=_Hand)
    since_s: float = field(default_factory=time.monotonic)
    wants_images: bool = True
    gone: bool = False
    pose: SteeringPose | None = None
    revision: int = 0
    preview: _Preview | None = None
    mesh: Message | None = None


class PreviewServer(Running):
    """Serves previews of `volume` from the moment it is made, with nothing left to compile.

    Port 0 takes any free port, which `address` then holds. `pose_source` is a server, such as PlusServer, to fetch
    poses from as well. `on_pose` is called with each pose that steers. With `previews_only`, neither doubt, contact
    nor the skin is sent. Call `refresh` when the volume has changed, so that a probe at rest sees the change.
    """

    def __init__(
        self,
        volume: Volume,
        port: int,
        *,
        host: str = LOOPBACK,
        steering: Steering | None = None,
        pose_source: AddressLike | None = None,
        on_pose: Callable[[SteeringPose], None] | None = None,
        previews_only: bool = False,
    ) -> None:
        self.volume = volume
        self._steering = steering or Steering()
        self._on_pose, self._previews_only = on_pose, previews_only
        self._changed = threading.Condition()
        self._newest = fetched = _Hand()
        self._revision = 0
        source = None if pose_source is None else Address.parse(pose_source)
        volume.warm_up()
        volume.model.page_in()
        self._meshes = MeshMaker(volume, self._wake)
        try:
            self._listener = Listener(host, port, self._talk)
        except BaseException:
            self._meshes.close()
            raise
        self.address = self._listener.address
        self._source = source and PoseSource(source, lambda pose: self._move(fetched, pose), self._steering)

    @property
    def clients(self) -> int:
        return self._listener.clients

    def refresh(self) -> None:
        """Send a new image to each client whose preview the volume's latest change alters."""
        self.volume.model.page_in()
        with self._changed:
            self._revision += 1
            self._changed.notify_all()

    def close(self) -> None:
        if self._source:
            self._source.close()
        self._listener.close()
        self._meshes.close()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _move(self, hand: _Hand, pose: SteeringPose) -> None:
        if self._on_pose:
            self._on_pose(pose)
        with self._changed:
            hand.pose, hand.moves, self._newest = pose, hand.moves + 1, hand
            self._changed.notify_all()

    def _talk(self, connection: Connection) -> None:
        viewer = _Viewer(connection)
        contacts = ContactSender(connection, self.volume, self._steering)
        threads = spawn("show", self._show, viewer), contacts.thread

        def want_images(wanted: bool) -> None:
            viewer.wants_images = wanted
            self._wake()

        requests = {"STT_IMAGE": lambda: want_images(True), "STP_IMAGE": lambda: want_images(False)}
        try:
            for pose in self._steering.follow(connection, requests):
                if not self._previews_only:
                    contacts.answer(pose)
                self._move(viewer.hand, pose)
        finally:
            viewer.gone = True
            contacts.answer(None)
            self._wake()
            deadline_s = time.monotonic() + _LAST_IMAGE_S
            for thread in threads:
                thread.join(max(deadline_s - time.monotonic(), 0))
            connection.end()
            for thread in threads:
                thread.join()

    def _show(self, viewer: _Viewer) -> None:
        connected, moves = True, 0
        while connected:
            with self._changed:
                self._changed.wait_for(lambda: viewer.gone or self._hand_with_news(viewer) or self._new_mesh(viewer))
                hand = self._hand_with_news(viewer)
            connected, due_s = not viewer.gone, time.monotonic() + _STREAM_PERIOD_S
            if hand:
                skipped, moves = hand.moves > moves + 1, hand.moves
                connected = self._show_preview(viewer, hand)
                if skipped:
                    time.sleep(max(due_s - time.monotonic(), 0))
            if not viewer.gone and (mesh := self._new_mesh(viewer)):
                connected, viewer.mesh = viewer.connection.send(mesh), mesh

    def _new_mesh(self, viewer: _Viewer) -> Message | None:
        mesh = self._meshes.message
        return mesh if mesh is not viewer.mesh and viewer.wants_images and not self._previews_only else None

    def _hand_with_news(self, viewer: _Viewer) -> _Hand | None:
        """The hand that a client follows, if it or the volume differs from what the client last saw."""
        hand = viewer.hand if viewer.hand.pose else self._newest
        # A pose from before a client's time would pass for the answer to its first.
        if hand.pose is None or hand.pose.arrived_s < viewer.since_s or not viewer.wants_images:
            return None
        if viewer.gone:
            return hand if hand is viewer.hand and hand.pose is not viewer.pose else None
        return hand if hand.pose is not viewer.pose or self._revision != viewer.revision else None

    def _show_preview(self, viewer: _Viewer, hand: _Hand) -> bool:
        """Returns whether the client is still there."""
        connection, viewer.pose, viewer.revision = viewer.connection, hand.pose, self._revision
        if len(self.volume.snapshot) == 0:
            connection.complain("sent a pose, but the exam has no frame yet", once=True)
            return True
        try:
            preview = self._preview(hand)
            viewer.pose, viewer.revision = preview.pose, preview.revision
            if viewer.preview is None and self._steering.is_in_metres(preview.pose, self.volume.snapshot):
                connection.complain("the pose seems to be in metres; send mm, or scale it with --device-to-world")
            if viewer.preview and preview.repeats(viewer.preview):
                return True
            viewer.preview = preview
            return connection.send(preview.message) and (
                self._previews_only or all(map(connection.send, preview.doubt()))
            )
        except Exception as error:  # Whatever went wrong with this pose, the next may do.
            connection.complain(f"no preview: {str(error) or type(error).__name__}".rstrip("."))
            return True

    def _preview(self, hand: _Hand) -> _Preview:
        earlier = hand.preview
        with hand.rendering:
            pose, revision, preview = hand.pose, self._revision, hand.preview
            assert pose
            # One that was finished while this thread waited is as fresh as any can be.
            if preview and (preview is not earlier or (preview.pose is pose and preview.revision == revision)):
                return preview
            look = self.volume.preview if self._steering.rigid else self.volume.reslice
            hand.preview = _Preview(pose, revision, look(pose.to_world))
            return hand.preview
