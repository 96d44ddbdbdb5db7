"""The skin as triangles, and their files."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.geometry import unit
from dare.skin.contact import BLEND_MM, HEIGHT, SPREAD
from dare.skin.field import SkinField
from dare.skin.tree import CELL_MM, near

_FINEST_STEP_MM = 2.0
_TRIANGLES = 8000
"""About as many as a large skin gets."""
_MOST_GRID_POINTS = 500_000
_MARGIN_MM = 6.0
_MOST_SPREAD_MM = 1.6 * BLEND_MM
"""The mesh ends about 2 mm beyond the patches. Among them, their spread is the root of 2 times the blend."""


class Mesh(NamedTuple):
    vertices: Floats
    """(N, 3), in mm in the world."""
    triangles: Array
    """(M, 3) indexes of vertices, anticlockwise as seen from outside."""


def mesh_of(field: SkinField) -> Mesh:
    """The known part of the skin."""
    from skimage.measure import marching_cubes

    empty, centres_mm = Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int32)), field.centres_mm
    if len(centres_mm) == 0:
        return empty
    extent_mm = np.ptp(centres_mm, axis=0) + 2 * _MARGIN_MM
    by_area_mm = CELL_MM * np.sqrt(2 * len(centres_mm) / _TRIANGLES)
    step_mm = max(_FINEST_STEP_MM, by_area_mm, np.cbrt(extent_mm.prod() / _MOST_GRID_POINTS))
    origin_mm, counts = centres_mm.min(axis=0) - _MARGIN_MM, np.ceil(extent_mm / step_mm).astype(int) + 1
    points_mm = np.ascontiguousarray(origin_mm + step_mm * np.indices(counts).reshape(3, -1).T)
    close = near(points_mm, centres_mm, _MARGIN_MM + 2 * step_mm)
    heights_mm = np.full(len(points_mm), step_mm)
    heights_mm[close] = field.sample(points_mm[close])["value"][:, HEIGHT]
    if heights_mm.min() >= 0:
        return empty
    corners, triangles, _, _ = marching_cubes(heights_mm.reshape(counts), 0, allow_degenerate=False)
    vertices = np.ascontiguousarray(origin_mm + step_mm * corners.astype(float))
    samples = field.sample(vertices)
    on_skin = (samples["value"][:, SPREAD] < _MOST_SPREAD_MM**2) & (np.abs(samples["value"][:, HEIGHT]) < step_mm / 4)
    used, kept = np.unique(triangles[on_skin[triangles].all(axis=1)], return_inverse=True)
    return Mesh(vertices[used], kept.reshape(-1, 3).astype(np.int32))


def _stl(mesh: Mesh, space: str) -> bytes:
    corners = mesh.vertices[mesh.triangles]
    facets = np.zeros(len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
    facets["normal"] = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) + 1e-30)
    facets["corners"] = corners
    return struct.pack("<80sI", f"DARE skin in mm. SPACE={space} ".encode(), len(facets)) + facets.tobytes()


def _ply(mesh: Mesh, space: str) -> bytes:
    faces = np.zeros(len(mesh.triangles), [("count", "u1"), ("vertices", "<i4", 3)])
    faces["count"], faces["vertices"] = 3, mesh.triangles
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment SPACE={space}\n"
        f"element vertex {len(mesh.vertices)}\nproperty float x\nproperty float y\nproperty float z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    return header.encode() + mesh.vertices.astype("<f4").tobytes() + faces.tobytes()


MESH_FORMATS = {".stl": _stl, ".ply": _ply}
"""Each takes a mesh and "RAS" or "LPS", which 3D Slicer reads from the header."""


def mesh_encoder(path: Path) -> Callable[[Mesh, str], bytes]:
    if (encode := MESH_FORMATS.get(path.suffix.lower())) is None:
        raise DareError(f"Cannot write the skin as {path.name}.\nEnd the name with {' or '.join(MESH_FORMATS)}.")
    return encode
