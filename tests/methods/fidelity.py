"""Measurements of how true `adaptive` is, shared by the tests and the quality benchmark."""

from dataclasses import astuple

import numpy as np
from scipy.ndimage import gaussian_filter

import dare
from dare.calibration import NWires, find_wires
from dare.evaluation.metrics import score
from dare.geometry import moved, pixel_size_mm
from dare.io.formats.image_folder import image_names
from dare.plus_config import read_config
from dare.simulation import Hand, Tracker, gelatin_phantom, simulate
from tests.calibration.test_probe import PLUS_IMAGE_TO_PROBE

EXACT = Tracker(noise_mm=0, noise_deg=0)


def leg(data, name="leg"):
    """The three passes, and the indexes of the held-out frames in pass 1."""
    names, held_out = image_names(data / name / "pass1"), (data / name / "held_out.txt").read_text().split()
    passes = [dare.read_sweep(data / name / f"pass{number}") for number in range(3)]
    return passes, np.array([names.index(line.split("/")[1]) for line in held_out])


def without(sweep, indexes):
    return sweep.select(~np.isin(np.arange(len(sweep)), indexes))


def median_scores(views, sweep, indexes):
    """NCC, SSIM, sharpness and coverage, inside the sweep's picture."""
    pairs = zip(views, sweep.frames[indexes], strict=True)
    return np.median([astuple(score(view.image, truth, view.covered, sweep.mask)) for view, truth in pairs], axis=0)


def preview_scores(volume, sweep, indexes, **options):
    views = [volume.reslice(sweep.image_to_world[index], sweep.shape, **options) for index in indexes]
    return median_scores(views, sweep, indexes)


def bone_shift_mm(volume, pose, face_px, offset_mm):
    """How far the bone's edge and shadow move across and down the image when the probe moves."""
    from skimage.feature import match_template

    before, after = (
        gaussian_filter(volume.reslice(at).image.astype(float), 2) for at in (pose, moved(pose, face_px, offset_mm))
    )
    deep = gaussian_filter(before, 12)[200:340, 120:-120]
    column = 120 + deep.mean(axis=0).argmin()
    scores = match_template(after, before[190:320, column - 60 : column + 60])
    down, across = np.unravel_index(scores.argmax(), scores.shape)
    return (across - column + 60, down - 190) * pixel_size_mm(pose)


def wire_errors_mm(data, scratch):
    """Mean distance of the fCal2.0 wires in previews from where another recording saw them: corrected, and not."""
    np.savetxt(scratch / "calibration.txt", PLUS_IMAGE_TO_PROBE)
    built, seen = (
        dare.read_sweep(
            data / "plus" / f"fCal_Test_{name}_3NWires_fCal2.0.igs.mha", calibration=scratch / "calibration.txt"
        )
        for name in ("Calibration", "Validation")
    )
    wires = NWires.from_config(read_config(data / "plus" / "PlusDeviceSet_fCal_Sim_SpatialCalibration_2.0.xml"))
    volume, errors = dare.reconstruct(built), []
    for frame, pose in zip(seen.frames[::2], seen.image_to_world[::2], strict=True):
        previews = (volume.reslice(pose, follow_tissue=follow).image for follow in (True, False))
        found = [find_wires(image, wires) for image in (frame, *previews)]
        if all(spots is not None for spots in found):
            errors.append(np.linalg.norm((found[1:] - found[0]) * pixel_size_mm(pose), axis=-1).mean(axis=(1, 2)))
    return np.mean(errors, axis=0), len(errors)


def rigid_simulation(tracker, seed=0):
    hand = Hand(roll_deg=0, length_mm=24)
    return simulate(seed, frames=160, truth_frames=1, phantom=gelatin_phantom(1540), tracker=tracker, hand=hand)


def target_errors_mm(simulation, volume, **options):
    """How far each point target lies from its true place, on oblique planes through it."""
    rng, errors, sweep = np.random.default_rng(0), [], simulation.sweep
    poses = simulation.exact_sweep_poses
    for target in simulation.scanner.phantom.targets_mm:
        u, v, off = (np.linalg.inv(dare.geometry.with_normal(poses)) @ (*target, 1))[:, :3].T
        index = abs(off).argmin()
        spot = np.array([u[index], v[index]])
        if not (20 < index < len(poses) - 20 and (spot > 20).all() and (spot < np.array(sweep.shape[::-1]) - 20).all()):
            continue
        for _ in range(6):
            plane = moved(poses[index], spot, turn_deg=rng.uniform(-1, 1, 3) * (15, 30, 15))
            place = spot + rng.uniform(-4, 4, 2)
            plane[:3, 3] = target - plane[:3, :2] @ place
            corner = np.rint(place).astype(int) - 14
            patch = volume.reslice(plane, **options).image[corner[1] : corner[1] + 29, corner[0] : corner[0] + 29]
            smooth = gaussian_filter(patch.astype(float), 1)
            weights = np.maximum(smooth - (smooth.max() + np.median(smooth)) / 2 - 10, 0)
            centre = (np.indices(patch.shape)[::-1] * weights).sum(axis=(1, 2)) / weights.sum()
            errors.append(np.linalg.norm((corner + centre - place) * pixel_size_mm(plane)))
    return np.array(errors)
