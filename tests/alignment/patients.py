"""Patients with a known truth, for the tests and benchmarks of following."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import dare
from dare.geometry import corners_mm
from dare.simulation import LIMB_LINEAR, LIVER_LINEAR, Breathing, Hand, Scanner, Tissue, Tracker, limb, liver, scan


def movement(rng, about_mm, shift_mm, turn_deg):
    """A rigid movement of that size, in random directions."""
    way, axis = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(turn_deg * axis, degrees=True).as_matrix()
    matrix[:3, 3] = about_mm - matrix[:3, :3] @ about_mm + shift_mm * way
    return matrix


def moved(sweep, matrix):
    return sweep.changed(image_to_world=matrix @ sweep.image_to_world)


def apart_mm(image_to_world, other, shape):
    """The mean distance between the corners of two images, for each pair."""
    return np.linalg.norm(corners_mm(image_to_world, shape) - corners_mm(other, shape), axis=-1).mean(axis=-1)


@cache
def leg(folder):
    """The three passes, and the indices of the frames of pass 1 that are held out."""
    names = sorted(path.name for path in (folder / "pass1").glob("*.png"))
    held = [names.index(line.removeprefix("pass1/")) for line in (folder / "held_out.txt").read_text().split()]
    return [dare.read_sweep(folder / f"pass{number}") for number in range(3)], held


def without_held_out(passes, held):
    return [passes[0], passes[1].select(np.setdiff1d(np.arange(len(passes[1])), held)), passes[2]]


@cache
def limb_scanner():
    return Scanner(phantom=limb(), transducer=LIMB_LINEAR, tissue=Tissue(pressure=True))


@cache
def limb_stroke(frames, length_mm, seed=0, **hand):
    rng, scanner = np.random.default_rng(seed), limb_scanner()
    path = Hand.on(scanner.phantom, length_mm=length_mm, **{"sunk_mm": 2, "wobble_deg": 2} | hand).stroke(frames, rng)
    return scan(scanner, path, tracker=Tracker(), rng=rng)


@cache
def liver_scanner(rib_spacing_mm=None):
    return Scanner(phantom=liver(rib_spacing_mm=rib_spacing_mm), transducer=LIVER_LINEAR)


@cache
def liver_stroke(breathing: Breathing | None, rib_spacing_mm=None):
    """30 mm in 13 s, at 10 frames a second."""
    rng, scanner, times_s = np.random.default_rng(0), liver_scanner(rib_spacing_mm), np.arange(130) / 10
    path = Hand.on(scanner.phantom, length_mm=30, wobble_deg=2).stroke(3 * len(times_s), rng)[::3]
    to_probe = scanner.transducer.image_to_probe
    frames = scanner.frames(path @ to_probe, breathing.organs_mm(times_s) if breathing else (0, 0, 0))
    return dare.Sweep(frames, Tracker().report(path, rng) @ to_probe, times_s, probe=scanner.probe)


def vessel_in(image, image_to_world, near_mm, within_mm=12):
    """The world places of the dark blobs of a vessel's size near a point."""
    rows, columns = np.indices(image.shape)
    points_mm = np.stack([columns, rows, 0 * rows, 1 + 0 * rows], axis=-1) @ image_to_world[:3].T
    smooth = ndimage.gaussian_filter(image.astype(float), 2)
    labels, count = ndimage.label((smooth < 0.4 * np.median(smooth)) & (image > 0))
    blobs = [points_mm[labels == label] for label in range(1, count + 1)]
    places = [blob.mean(axis=0) for blob in blobs if len(blob) > 50]
    return [place for place in places if np.linalg.norm(place - near_mm) < within_mm]


def vessel_errors_mm(volume, breathing, phase, frames):
    """At each frame's pose, how far the preview's largest vessel is from where it lies in an average breath.

    Infinite where the preview has no vessel there, or two.
    """
    slid_mm = breathing.size_mm * np.sin(np.pi * phase) ** 4 * np.array(breathing.direction)
    errors_mm = []
    for pose in volume.snapshot.image_to_world[frames]:
        true_mm = np.array([-5, 47, 0]) + pose[2, 3] * np.array([0.15, 0.1, 1]) + slid_mm
        (truth,) = vessel_in(liver_scanner().frame(pose, slid_mm), pose, true_mm, 4)
        found = vessel_in(volume.reslice(pose, breathing_phase=phase).image, pose, true_mm, 11)
        errors_mm.append(np.linalg.norm(found[0] - truth) if len(found) == 1 else np.inf)
    return np.array(errors_mm)
