"""Measurements of `adaptive` away from the recorded path, shared by the tests and the quality benchmark."""

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, map_coordinates

import dare
from dare.geometry import moved, pixel_size_mm, unit, with_normal
from dare.simulation import LIMB_LINEAR, Hand, Scanner, Tissue, Tracker, limb, liver, scan
from dare.simulation.body import BLOOD, BONE, CYST
from tests.scenes import world_points

MOVES = {
    "presses 3 mm": {"offset_mm": (0, 3, 0)},
    "lifts 2 mm": {"offset_mm": (0, -2, 0)},
    "rocks 10 degrees": {"turn_deg": (0, 0, 10)},
    "rocks -10 degrees": {"turn_deg": (0, 0, -10)},
}


def passes_over(body, transducer, strokes, frames=30, length_mm=16, pressure=True):
    """The scanner, and a pass for each (rock in degrees, place across the skin in mm)."""
    scanner, rng = (
        Scanner(phantom=body, transducer=transducer, tissue=Tissue(pressure=pressure)),
        np.random.default_rng(0),
    )
    hands = [
        (Hand.on(body, length_mm=length_mm, tilt_deg=(0, 0, rock), sunk_mm=2, wobble_deg=1), at) for rock, at in strokes
    ]
    return scanner, [scan(scanner, hand.stroke(frames, rng, at), tracker=Tracker(), rng=rng) for hand, at in hands]


def fibula(data, name):
    """The middle and the outward normal of each triangle of the bone's surface from CT."""
    records = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    corners = np.frombuffer((data / name / "fibula.stl").read_bytes(), records, offset=84)["corners"].astype(float)
    return corners.mean(axis=1), unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))


def shallow_bone():
    """An exam of a limb whose bone lies 5 mm deep, its middle pass, and that bone's surface."""
    body = limb(bone_depth_mm=5)
    _, passes = passes_over(body, LIMB_LINEAR, [(0, -8), (0, 8), (0, 0)])
    angles, z = np.meshgrid(np.radians(np.arange(-60, 61, 4)), np.arange(-10, 10, 0.4))
    normals = np.stack([np.sin(angles), -np.cos(angles), 0 * z], axis=-1).reshape(-1, 3)
    points = np.column_stack([0 * z.ravel(), 13 + 0 * z.ravel(), z.ravel()]) + 8 * normals
    assert abs(body.parts_of(BONE)[0].distance_mm(points)).max() < 0.01
    return passes, (points, normals)


def bone_depth_mm(images, poses, surface):
    """How far under the true surface the bone's echo ends, on average over the parts that face the probe."""
    points, normals = surface
    depths, profiles = np.arange(-3, 4, 0.05), []
    for image, pose in zip(images, poses, strict=True):
        to_pixels = np.linalg.inv(with_normal(pose))[:3]
        off_plane_mm = (points @ to_pixels[2, :3] + to_pixels[2, 3]) * pixel_size_mm(pose).mean()
        facing = (abs(off_plane_mm) < 0.7) & (normals @ unit(pose[:3, 1]) < -0.75)
        line = points[facing, None] - depths[:, None] * normals[facing, None]
        u, v, _ = np.moveaxis(line @ to_pixels[:, :3].T + to_pixels[:, 3], -1, 0)
        greys = map_coordinates(image.astype(float), [v, u], order=1, mode="nearest")
        profiles.extend(greys[greys.max(axis=1) > 0])
    return depths[np.argmin(np.gradient(gaussian_filter1d(np.mean(profiles, axis=0), 6)))]


def bone_shifts_mm(passes, middle, indexes, surface):
    """How far the bone lies from where the middle pass has it, after each move and when predicted from the others."""
    sweep, volume = passes[middle], dare.reconstruct(passes)
    poses = sweep.image_to_world[indexes]
    recorded, shifts = bone_depth_mm(sweep.frames[indexes], poses, surface), {}
    for name, move in MOVES.items():
        asked = [moved(pose, sweep.probe.face_px, **move) for pose in poses]
        shifts[name] = bone_depth_mm(volume.reslice_many(asked).image, asked, surface) - recorded
    others = dare.reconstruct([each for each in passes if each is not sweep])
    shifts["predicts another pass"] = bone_depth_mm(others.reslice_many(poses).image, poses, surface) - recorded
    rigid = others.reslice_many(poses, follow_tissue=False, follow_beam=False).image
    shifts["predicts it with no correction"] = bone_depth_mm(rigid, poses, surface) - recorded
    return shifts


def under_ribs(transducer, **options):
    """Previews from a pass tilted by 13 degrees: the share that is trusted and falsely dark, the share that is
    trusted, and how bright vessels are beside the tissue around them."""
    scanner, (tilted, upright) = passes_over(liver(), transducer, [(13, 0), (0, 0)], frames=24, length_mm=14)
    volume, found = dare.reconstruct(tilted), []
    picture = np.ones(upright.shape, bool) if upright.mask is None else upright.mask
    for pose, frame in zip(upright.image_to_world[8:17:4], upright.frames[8:17:4], strict=True):
        view = volume.reslice(pose, **options)
        sigma = 1.5 / pixel_size_mm(pose)[1]
        share = gaussian_filter(1.0 * view.covered, sigma) + 1e-9
        ours, truth = (gaussian_filter(1.0 * image * view.covered, sigma) / share for image in (view.image, frame))
        trusted, tissue = view.confidence > 0.5, np.median(truth[view.covered])
        points = world_points(pose, upright.shape).reshape(-1, 3)
        fluid = [part.distance_mm(points) < -1 for medium in (BLOOD, CYST) for part in scanner.phantom.parts_of(medium)]
        vessels = trusted & np.any(fluid, axis=0).reshape(upright.shape)
        dark = trusted & (ours < 0.7 * truth) & (truth > 0.5 * tissue)
        found.append((dark[picture].mean(), trusted[picture].mean(), view.image[vessels].mean() / tissue))
    return np.mean(found, axis=0)
