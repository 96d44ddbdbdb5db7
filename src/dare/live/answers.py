"""The messages with which the preview server answers: images, contact and the skin's mesh."""

import math
import struct

import numpy as np

from dare.live.codec import Message
from dare.live.contents import image_content, transform_content
from dare.live.sensor import NEWTON, NO_UNIT, sensor_content
from dare.skin.easing import Spring
from dare.skin.mesh import Mesh
from dare.view import View

PREVIEW_NAME = "Preview"

_POLYDATA = struct.Struct(">I16xII12x")  # points, no vertices or lines, polygons and their bytes, and nothing else


def preview_message(view: View, time_s: float) -> Message:
    return Message("IMAGE", PREVIEW_NAME, image_content(view.image, view.image_to_world), time_s)


def doubt_messages(view: View, time_s: float) -> list[Message]:
    """Two more images in the preview's place."""
    images = {"Confidence": view.confidence_levels, "Coverage": view.covered.view(np.uint8)}
    return [Message("IMAGE", name, image_content(each, view.image_to_world), time_s) for name, each in images.items()]


def contact_messages(spring: Spring, position: list[float], time_s: float) -> list[Message]:
    """For a device at `position`, in whose frame and units `spring` is given."""
    x, y, z = spring.normal.tolist()
    origin = [at + spring.depth_mm * along for at, along in zip(position, (x, y, z), strict=True)]
    # Two directions square to the normal, by a formula that needs no special case (Duff and others, 2017).
    sign = math.copysign(1, z)
    scale = -1 / (sign + z)
    across = 1 + sign * x * x * scale, sign * x * y * scale, -sign * x
    along = x * y * scale, sign + y * y * scale, -y
    return [
        Message("TRANSFORM", "SkinPlane", transform_content(np.array([across, along, (x, y, z), origin]).T), time_s),
        Message("SENSOR", "SkinSpring", sensor_content([spring.stiffness_n_mm, spring.max_force_n], NO_UNIT), time_s),
        Message("SENSOR", "SkinForce", sensor_content(spring.force_n.tolist(), NEWTON), time_s),
    ]


def mesh_message(mesh: Mesh, time_s: float) -> Message:
    polygons = np.insert(mesh.triangles, 0, 3, axis=1).astype(">u4")
    head = _POLYDATA.pack(len(mesh.vertices), len(polygons), polygons.nbytes)
    return Message("POLYDATA", "Skin", head + mesh.vertices.astype(">f4").tobytes() + polygons.tobytes(), time_s)
