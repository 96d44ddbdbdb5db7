"""The other end of a connection, for tests. Its bytes come from pyigtl or from `struct`, never from our codec."""

import os
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pyigtl
from pyigtl.messages import CRC64, MessageBase
from scipy.spatial.transform import Rotation

PATIENCE_S = 40
EPOCH_S = 1_800_000_000.0
SHAPE = (40, 48)
IMAGE_TO_PROBE = np.array([[0.2, 0, 0, -4.7], [0, 0.25, 0, 0], [0, 0, 0.2, 0], [0, 0, 0, 1]])


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def rigid(turn_deg=(0, 0, 0), at_mm=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
    pose[:3, 3] = at_mm
    return pose


def probe_at(step):
    """A steady turn and a steady shift, so that slerp is exact between any two steps."""
    return rigid(np.array([1, 2, 0.5]) * (5 + 0.05 * step), (10, -20, 30 + 0.5 * step))


def frame_at(step, shape=SHAPE):
    return np.random.default_rng(step).integers(20, 256, shape, np.uint8)


def same_plane(one, other, atol=1e-3):
    return np.allclose(one[..., :3, [0, 1, 3]], other[..., :3, [0, 1, 3]], rtol=0, atol=atol)


def raw(kind, body=b"", name="Peer", time_s=0.0, version=1, size=None):
    size = len(body) if size is None else size
    return (
        struct.pack(">H12s20sQQQ", version, kind.encode(), name.encode(), int(time_s * 2**32), size, CRC64(body)) + body
    )


def _packed(message, metadata):
    if metadata is not None:
        message.header_version, message.metadata = 2, metadata
    return message.pack()


def image(pixels, image_to_world=None, time_s=0, name="Image_Reference", metadata=None):
    return _packed(pyigtl.ImageMessage(pixels[None], image_to_world, "ras", time_s, name), metadata)


def transform(matrix, time_s=0, name="ProbeToReference", metadata=None):
    return _packed(pyigtl.TransformMessage(matrix, time_s, name), metadata)


def position(matrix, time_s=0, name="ProbeToReference"):
    quaternion = Rotation.from_matrix(matrix[:3, :3]).as_quat()
    return raw("POSITION", struct.pack(">7f", *matrix[:3, 3], *quaternion), name, time_s)


def tdata(matrices, time_s=0):
    entries = (struct.pack(">20sBx12f", name.encode(), 2, *m[:3].T.ravel()) for name, m in matrices.items())
    return raw("TDATA", b"".join(entries), "Tracker", time_s)


def tracked_frame(pixels, transforms, time_s=0, *, lost=(), orientation=5, xml=None):
    """As PlusServer packs it, here with the probe's calibration for its own matrix."""
    fields = {"FrameNumber": "7"}
    for name, matrix in transforms.items():
        fields[f"{name}Transform"] = " ".join(map(str, np.ravel(matrix))) + " "
        fields[f"{name}TransformStatus"] = "OUT_OF_VIEW" if name in lost else "OK"
    elements = "".join(f'  <FrameField Name="{name}" Value="{value}" />\n' for name, value in fields.items())
    xml = xml or f'<TrackedFrame Timestamp="{time_s}" ImageDataValid="true">\n{elements}</TrackedFrame>\n'.encode()
    head = struct.pack(">6HIIH", 3, 1, 1, *pixels.shape[::-1], 1, pixels.size, len(xml), orientation)
    return raw("TRACKEDFRAME", head + IMAGE_TO_PROBE.astype("<f4").tobytes() + xml + pixels.tobytes(), "", time_s)


def time_at(step):
    return EPOCH_S + step / 32


def posed_frame(step, shape=SHAPE, image_to_probe=IMAGE_TO_PROBE, **more):
    return image(frame_at(step, shape), probe_at(step) @ image_to_probe, time_at(step), **more)


def spoilt(message):
    return message[:-1] + bytes([message[-1] ^ 1])


class Peer:
    """A connected socket. It checks the CRC of all that it reads, as Slicer does."""

    def __init__(self, connected):
        self.socket = connected
        connected.settimeout(PATIENCE_S)
        self._stream = connected.makefile("rb")

    @classmethod
    def to(cls, address):
        return cls(socket.create_connection(address))

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def read(self):
        """(header fields, body), or None at the end."""
        with suppress(ConnectionError):
            if header := self._stream.read(58):
                fields = MessageBase.parse_header(header)
                body = self._stream.read(fields["body_size"])
                assert CRC64(body) == int.from_bytes(header[-8:], "big")
                return fields, body
        return None

    def named(self, name):
        """(header fields, body) of the next message with this name, or None at the end."""
        while (fields_and_body := self.read()) and fields_and_body[0]["device_name"] != name:
            pass
        return fields_and_body

    def message(self, kind="IMAGE", name=None):
        """The next with this name. With none, the next of this kind that is not a preview's doubt."""
        while True:
            fields_and_body = self.named(name) if name else self.read()
            fields = fields_and_body[0]
            if name or (fields["message_type"] == kind and fields["device_name"] not in ("Confidence", "Coverage")):
                break
        message = MessageBase.create_message(kind)
        message.unpack(*fields_and_body)
        return message

    def image_stamped(self, time_s):
        while abs((message := self.message()).timestamp - time_s) > 1e-4:
            pass
        return message

    def hang_up(self):
        """End the connection without the reset that unread bytes would cause."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
            while self.socket.recv(1 << 16):
                pass
        self.close()

    def close(self):
        self._stream.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Scanner:
    """Stands in for PlusServer, on a loopback port of its own."""

    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.settimeout(PATIENCE_S)
        self.address = "{}:{}".format(*self._socket.getsockname())

    def accept(self):
        return Peer(self._socket.accept()[0])

    def play(self, *messages):
        """Send all this to the next client, and hang up."""
        peer = self.accept()
        with suppress(ConnectionError):
            peer.send(*messages)
        peer.hang_up()

    @contextmanager
    def playing(self, *messages):
        thread = threading.Thread(target=self.play, args=messages, daemon=True)
        thread.start()
        yield
        thread.join()

    def close(self):
        self._socket.close()


@contextmanager
def dare_process(*arguments, **options):
    command = [sys.executable, "-m", "dare", *map(str, arguments)]
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=environment, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def ready_address(process):
    line = process.stdout.readline()
    found = re.search(r"ready on ([\d.]+):(\d+)", line)
    assert found, line + process.stderr.read()
    return found[1], int(found[2])
