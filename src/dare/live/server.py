"""The preview server: a pose comes in, and an image goes out.

A client that sends poses is shown its own. One that sends none, such as 3D Slicer beside a haptic device, is shown
the newest pose from anyone. Each client has a thread that asks for an image only once the last has left, so nothing
queues, the newest pose wins, and a slow client costs the others nothing.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.geometry import image_to_probe
from dare.live.codec import Message
from dare.live.contents import image_content
from dare.live.link import LOOPBACK, Address, AddressLike, Connection, Listener, Running, spawn
from dare.live.poses import PoseSource, Steering, SteeringPose
from dare.store.snapshot import Snapshot
from dare.volume import Volume

PREVIEW_NAME = "Preview"
_LAST_IMAGE_S = 2.0
"""How long a client that has stopped sending may take to accept the answer to its last pose."""


@dataclass(frozen=True, slots=True)
class _Preview:
    pose: SteeringPose
    snapshot: Snapshot
    pixels: Pixels
    message: Message


@dataclass(eq=False)
class _Hand:
    """One source of poses, and the last preview made for it, which all who watch it share."""

    pose: SteeringPose | None = None
    preview: _Preview | None = None
    rendering: threading.Lock = field(default_factory=threading.Lock)
    since_s: float = field(default_factory=time.monotonic)
    gone: bool = False


class PreviewServer(Running):
    """Serves previews of `volume` from the moment it is made, with nothing left to compile.

    Port 0 takes any free port, which `address` then holds. `pose_source` is a server, such as PlusServer, to fetch
    poses from as well. Call `refresh` when the volume has changed, so that a probe at rest sees the change.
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
    ) -> None:
        self.volume = volume
        self._steering = steering or Steering()
        self._on_pose = on_pose
        self._changed = threading.Condition()
        self._newest = fetched = _Hand()
        self._calibration: tuple[Snapshot, Floats] | None = None
        self._paged_in = 0
        volume.warm_up()
        self._page_in()
        source = None if pose_source is None else Address.parse(pose_source)
        self._listener = Listener(host, port, self._talk)
        self.address = self._listener.address
        self._source = source and PoseSource(source, lambda pose: self._move(fetched, pose), self._steering)

    @property
    def clients(self) -> int:
        return self._listener.clients

    def refresh(self) -> None:
        """Send a new image to each client whose preview the volume's latest change alters."""
        self._page_in()
        self._wake()

    def close(self) -> None:
        if self._source:
            self._source.close()
        self._listener.close()

    def _page_in(self) -> None:
        """While the whole exam fits its memory budget, read new frames before a preview has to wait for them."""
        snapshot = self.volume.snapshot
        reads_frames = (self.volume.method, self.volume.device) == ("adaptive", "cpu")
        if reads_frames and snapshot.store.sizes().sum() <= snapshot.store.batch_bytes:
            with snapshot.store.holding(snapshot.stored_as[self._paged_in :]):
                self._paged_in = len(snapshot)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _move(self, hand: _Hand, pose: SteeringPose) -> None:
        if self._on_pose:
            self._on_pose(pose)
        with self._changed:
            hand.pose, self._newest = pose, hand
            self._changed.notify_all()

    def _talk(self, connection: Connection) -> None:
        own = _Hand()
        shower = spawn("show", self._show, connection, own)
        try:
            for pose in self._steering.follow(connection):
                self._move(own, pose)
        finally:
            own.gone = True
            self._wake()
            shower.join(_LAST_IMAGE_S)
            connection.end()
            shower.join()

    def _show(self, connection: Connection, own: _Hand) -> None:
        shown: _Preview | None = None
        pose: SteeringPose | None = None
        snapshot: Snapshot | None = None
        while hand := self._wait_for_news(own, pose, snapshot):
            pose, snapshot = hand.pose, self.volume.snapshot
            if len(snapshot) == 0:
                connection.complain("sent a pose, but the exam has no frame yet", once=True)
                continue
            try:
                preview = self._preview(hand)
            except DareError as error:
                connection.complain(f"no preview: {error}".rstrip("."))
                continue
            pose, snapshot = preview.pose, preview.snapshot
            if not (shown and shown.pose is pose and np.array_equal(shown.pixels, preview.pixels)):
                if not connection.send(preview.message):
                    return
                shown = preview

    def _wait_for_news(self, own: _Hand, pose: SteeringPose | None, snapshot: Snapshot | None) -> _Hand | None:
        """The hand that a client follows, once it or the volume differs from what the client last saw."""
        with self._changed:
            while True:
                hand = own if own.pose else self._newest
                # A pose from before a client's time would pass for the answer to its first.
                current = hand.pose is not None and hand.pose.arrived_s >= own.since_s
                if own.gone and (hand is not own or hand.pose is pose):
                    return None
                if current and (hand.pose is not pose or self.volume.snapshot is not snapshot):
                    return hand
                self._changed.wait()

    def _preview(self, hand: _Hand) -> _Preview:
        earlier = hand.preview
        with hand.rendering:
            pose, snapshot, preview = hand.pose, self.volume.snapshot, hand.preview
            assert pose
            # One that was finished while this thread waited is as fresh as any can be.
            if preview and (preview is not earlier or (preview.pose is pose and preview.snapshot is snapshot)):
                return preview
            hand.preview = self._render(pose, snapshot)
            return hand.preview

    def _render(self, pose: SteeringPose, snapshot: Snapshot) -> _Preview:
        segment = snapshot.segment(-1)
        image_to_world = pose.to_world @ self._image_to_probe(snapshot) if self._steering.rigid else pose.to_world
        pixels = self.volume.reslice(image_to_world, segment.shape).image
        if segment.mask is not None:
            pixels = pixels * segment.mask.view(np.uint8)
        # The pose's own time comes back, so that a client can tell which pose an image answers.
        message = Message("IMAGE", PREVIEW_NAME, image_content(pixels, image_to_world), pose.timestamp_s or time.time())
        return _Preview(pose, snapshot, pixels, message)

    def _image_to_probe(self, snapshot: Snapshot) -> Floats:
        """That of the newest frame, so that previews follow the scanner's depth setting."""
        calibration = self._calibration
        if calibration is None or calibration[0] is not snapshot:
            face_px = snapshot.segment(-1).probe.face_px
            self._calibration = calibration = snapshot, image_to_probe(snapshot.image_to_world[-1], face_px)
        return calibration[1]
