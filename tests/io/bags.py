"""ROS bags, written by rosbags itself."""

import io
from functools import cache

import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

EPOCH_S = 1_790_000_000
LATENCY_NS = 30_000_000


@cache
def typestore(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


class BagBuilder:
    """Poses are given in mm. Each message is recorded a little after its stamp."""

    def __init__(self, kind="mcap", stamped=True):
        self.kind, self.stamped, self.store, self.messages = kind, stamped, typestore(kind == "bag"), []

    def make(self, name, *values, **fields):
        return self.store.types[name.replace("/", "/msg/")](*values, **fields)

    def header(self, time_s, frame_id=""):
        stamp = divmod(EPOCH_S * 10**9 + round(time_s * 1e9), 10**9) if self.stamped else (0, 0)
        fields = {"stamp": self.make("builtin_interfaces/Time", *stamp), "frame_id": frame_id}
        return self.make("std_msgs/Header", **fields, **{"seq": 0} if self.kind == "bag" else {})

    def add(self, topic, time_s, message):
        self.messages.append((EPOCH_S * 10**9 + round(time_s * 1e9) + LATENCY_NS, topic, message))

    def images(self, topic, times_s, frames, encoding="mono8", frame_id="", padding=0):
        for time_s, frame in zip(times_s, frames, strict=True):
            header = self.header(time_s, frame_id)
            if encoding in ("png", "jpeg"):
                Image.fromarray(frame).save(file := io.BytesIO(), encoding, quality=100)
                data = np.frombuffer(file.getvalue(), np.uint8)
                message = self.make("sensor_msgs/CompressedImage", header, encoding, data)
            else:
                rows = np.pad(frame.reshape(len(frame), -1).view(np.uint8), [(0, 0), (0, padding)])
                layout = *frame.shape[:2], encoding, int(frame.dtype.byteorder == ">"), rows.shape[1]
                message = self.make("sensor_msgs/Image", header, *layout, rows.ravel())
            self.add(topic, time_s, message)
        return self

    def parts(self, pose, point):
        finite = np.isfinite(pose).all()
        turn = Rotation.from_matrix(pose[:3, :3]).as_quat() if finite else np.zeros(4)
        return self.make(f"geometry_msgs/{point}", *pose[:3, 3] / 1000), self.make("geometry_msgs/Quaternion", *turn)

    def poses(self, topic, times_s, poses, frame_id="base"):
        for time_s, matrix in zip(times_s, poses, strict=True):
            pose = self.make("geometry_msgs/Pose", *self.parts(matrix, "Point"))
            self.add(topic, time_s, self.make("geometry_msgs/PoseStamped", self.header(time_s, frame_id), pose))
        return self

    def tf(self, child, parent, times_s, poses, topic="/tf"):
        for time_s, matrix in zip(times_s, poses, strict=True):
            transform = self.make("geometry_msgs/Transform", *self.parts(matrix, "Vector3"))
            stamped = self.make("geometry_msgs/TransformStamped", self.header(time_s, parent), child, transform)
            self.add(topic, time_s, self.make("tf2_msgs/TFMessage", [stamped]))
        return self

    def forces(self, topic, times_s, forces_n):
        for time_s, force in zip(times_s, forces_n, strict=True):
            wrench = [self.make("geometry_msgs/Vector3", *vector) for vector in (force, (9.0, 9.0, 9.0))]
            fields = self.header(time_s), self.make("geometry_msgs/Wrench", *wrench)
            self.add(topic, time_s, self.make("geometry_msgs/WrenchStamped", *fields))
        return self

    def write(self, folder, compress=False):
        """Returns the .bag file, or the folder of a ROS 2 bag."""
        if self.kind == "bag":
            writer, serialize = rosbag1.Writer(path := folder / "scan.bag"), self.store.serialize_ros1
            compression = (writer.CompressionFormat.LZ4,)
        else:
            storage = rosbag2.StoragePlugin.MCAP if self.kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
            writer = rosbag2.Writer(path := folder / "scan", version=9, storage_plugin=storage)
            serialize = self.store.serialize_cdr
            compression = rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD
        if compress:
            writer.set_compression(*compression)
        with writer:
            connections = {}
            for recorded_ns, topic, message in sorted(self.messages, key=lambda each: each[0]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=self.store)
                writer.write(connections[topic], recorded_ns, serialize(message, message.__msgtype__))
        return path
