"""Skins whose shape and force are known by formula, and measurements that tests and benchmarks share."""

import numpy as np
from scipy.spatial.transform import Rotation

import dare
from dare.geometry import probe_to_world
from dare.simulation.paths import rigid
from dare.skin.surface import Skin
from dare.store.exam import Exam

SHAPE = (40, 61)
IMAGE_TO_PROBE = np.array([[0.5, 0, 0, -15], [0, 0.5, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 1]])


def at(x=0.0, y=0.0, z=0.0, turn_deg=(0, 0, 0)):
    """A probe's pose. Unturned, it looks along y."""
    return rigid(Rotation.from_rotvec([turn_deg], degrees=True), [(x, y, z)])[0]


def touching_sweep(poses, force_n=None, **options):
    """Frames in which tissue starts at the face, 30 mm wide."""
    frames = np.broadcast_to(np.full(SHAPE, 120, np.uint8), (len(poses), *SHAPE))
    values = {} if force_n is None else {"force_n": force_n}
    return dare.Sweep(frames, np.asarray(poses) @ IMAGE_TO_PROBE, values=values, **options)


def flat_sweep(y=0.0, half_length_mm=30, x=0.0):
    return touching_sweep([at(x, y, z) for z in np.arange(-half_length_mm, half_length_mm + 0.5)])


def skin_of(*sweeps):
    exam = Exam()
    for sweep in sweeps:
        exam.append(sweep)
    return Skin(exam.snapshot)


def simulated_errors(simulation):
    """At the contacts of the second sweep: mm off the true skin, degrees off its normal, and force over true force."""
    skin, scanner = skin_of(simulation.sweep), simulation.scanner
    contacts = [skin.contact(pose) for pose in probe_to_world(simulation.exact_truth_poses, scanner.probe.face_px)]
    points, normals, forces_n = (
        np.array([getattr(c, name) for c in contacts]) for name in ("point", "normal", "force_n")
    )
    cosines = np.clip(np.vecdot(normals, scanner.phantom.skin_normal(points)), -1, 1)
    true_n = np.linalg.norm(scanner.force_n(simulation.exact_truth_poses), axis=1)
    off_mm = np.abs(scanner.phantom.depth_inside_mm(points))
    return off_mm, np.degrees(np.arccos(cosines)), np.linalg.norm(forces_n, axis=1) / true_n


def face_distances_mm(passes, left_out):
    """(frames, 9): from points along every face of one pass to the skin of the others. NaN where that is unknown."""
    sweep, skin = passes[left_out], skin_of(*passes[:left_out], *passes[left_out + 1 :])
    pixels = np.array([(column, 0, 0, 1) for column in np.linspace(0, sweep.shape[1] - 1, 9)])
    heights_mm, known = skin.heights((pixels @ sweep.image_to_world[:, :3].mT).reshape(-1, 3))
    return np.where(known > 0.5, np.abs(heights_mm), np.nan).reshape(-1, 9)


def trusted_share(volume, poses, down_mm):
    return np.mean([volume.preview(pose @ at(y=down_mm)).confidence > 0.5 for pose in poses])
