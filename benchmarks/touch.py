"""The skin: how true it is, what a contact costs, and how soon `dare serve` answers one."""

import multiprocessing
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import dare
from benchmarks.live import Scanner, serving, ticks
from benchmarks.table import Row, timed, times_ms
from benchmarks.workload import SHAPE, poses_at, standard_sweep, textured_frames
from dare.geometry import probe_to_world
from dare.live.codec import Message
from dare.live.network import Connection
from dare.probe import Plane
from dare.simulation import CURVED, LIMB_LINEAR, LIVER_CURVED, Hand, Tissue, limb, liver, simulate
from dare.skin.surface import Skin
from dare.store.exam import Exam, new_exam
from tests.conftest import DATA
from tests.skin.scenes import at, face_distances_mm, simulated_errors, touching_sweep, trusted_share


def simulated_rows():
    soft, leg, belly = {"tissue": Tissue(pressure=True), "force": True}, limb(8), liver()
    scenes = {
        "Phantom": {},
        "Phantom, curved probe": {"transducer": CURVED},
        "Phantom, one stroke": {"frames": 200, "hand": Hand(roll_deg=0, length_mm=40)},
        "Soft phantom with force": soft,
        "Limb with force": soft | {"phantom": leg, "transducer": LIMB_LINEAR, "hand": Hand.on(leg, sunk_mm=2)},
        "Ribs with force, curved probe": soft
        | {"phantom": belly, "transducer": LIVER_CURVED, "hand": Hand.on(belly, sunk_mm=3), "frames": 500},
    }
    for name, options in scenes.items():
        off_mm, off_deg, force_ratio = simulated_errors(simulate(**options))
        errors = {"surface": (off_mm, "mm", 0.5), "normal": (off_deg, "degrees", 5)}
        if "force" in options:
            errors["force"] = 100 * np.abs(force_ratio - 1), "%", 15
        for what, (values, unit, target) in errors.items():
            yield Row(f"{name}: {what}, median", np.median(values), unit, target, note=f"worst {values.max():.2g}")


def leg_rows():
    for name in ("leg", "leg2"):
        passes = [dare.read_sweep(DATA / name / f"pass{index}") for index in range(3)]
        for left_out in range(3):
            apart_mm = face_distances_mm(passes, left_out)
            what = f"{name}: middle of pass {left_out}'s faces to the others' skin, median"
            yield Row(what, np.nanmedian(apart_mm[:, 4]), "mm", 4, note=f"whole faces {np.nanmedian(apart_mm):.1f}")
        volume, poses = dare.reconstruct(passes), np.concatenate([sweep.probe_to_world for sweep in passes])
        for where, down_mm in (("15 mm above", -15), ("20 mm below", 20)):
            yield Row(
                f"{name}: trusted {where} the recorded poses", 100 * trusted_share(volume, poses, down_mm), "%", 2
            )


def cost_rows():
    """The standard workload, and the whole of a trunk 300 mm across and 600 mm long, with force."""
    rings = [at(z=z, turn_deg=(0, 0, turn)) @ at(y=np.sin(z) - 150) for turn in range(0, 360, 10) for z in range(600)]
    trunk = touching_sweep(rings, 2 + np.sin(np.arange(len(rings)) % 600))
    for name, sweep in (("standard workload", standard_sweep()), ("a whole trunk", trunk)):
        exam, poses = Exam(), sweep.probe_to_world[:: len(sweep) // 1000] @ at(y=2)
        exam.append(sweep.select(slice(-100)))
        Skin(exam.snapshot.select(slice(50)))  # compiles
        skin, seconds = timed(lambda: Skin(exam.snapshot))  # noqa: B023
        yield Row(f"Finding the skin, {name}", seconds, "s", note=f"{len(sweep):,} frames")
        contact_us = 1e3 * times_ms(skin.contact, poses)
        note = f"99th percentile {np.percentile(contact_us, 99):.0f}"
        yield Row(f"contact, {name}, median", np.median(contact_us), "us", 50, note=note)
        planes = [Plane(pose, sweep.shape, sweep.probe) for pose in sweep.image_to_world[:: len(sweep) // 1000]]
        yield Row(f"A view's touching and doubt, {name}", 1e3 * np.median(times_ms(skin.placement, planes)), "us")
        growth_s = []
        for index in range(len(sweep) - 100, len(sweep)):
            exam.append(sweep.select([index]), continues=True)
            skin, seconds = timed(lambda: Skin(exam.snapshot, earlier=skin))  # noqa: B023
            growth_s.append(seconds)
        note = f"slowest {1e3 * max(growth_s):.1f}"
        yield Row(f"Growing the skin by a frame, {name}, mean", 1e3 * np.mean(growth_s), "ms", note=note)


def _feed(scanner, duration_s):
    """New ground, so that the skin grows."""
    frames, scan = textured_frames(64), poses_at(np.linspace(0, 0.5, round(60 * duration_s)), length_mm=10 * duration_s)
    scan[:, 0, 3] += 20
    for tick in ticks(60, duration_s):
        scanner.send(frames[tick % len(frames)], scan[tick])


def _watch(address):
    for _ in Connection(socket.create_connection(address), address).messages((), unused={"IMAGE", "POLYDATA"}):
        pass


def contact_ages_ms(path, duration_s, own_images):
    """A hand at 1 kHz, while the scanner sends 60 frames a second. Each of the others is a process of its own."""
    scanner, fork = Scanner(), multiprocessing.get_context("fork")
    hand = probe_to_world(poses_at(np.linspace(0, 1, 7001)), ((SHAPE[1] - 1) / 2, 0)) @ at(y=2)
    with serving(path, "--live", scanner.address) as viewer, ThreadPoolExecutor() as pool:
        scanner.accept()
        fork.Process(target=_feed, args=(scanner, duration_s), daemon=True).start()
        if not own_images:
            viewer.connection.send(Message("STP_IMAGE"))
            fork.Process(target=_watch, args=(viewer.address,), daemon=True).start()

        def steer():
            for tick in ticks(1000, duration_s):
                viewer.send(hand[tick % len(hand)], time.time())
            viewer.send(hand[0], 1.0)

        job, ages_ms = pool.submit(steer), []
        for answer in viewer.connection.messages({"SENSOR"}, unused={"IMAGE", "TRANSFORM", "POLYDATA"}):
            if answer.timestamp_s == 1.0:
                break
            if answer.name == "SkinForce":
                ages_ms.append(1e3 * (time.time() - answer.timestamp_s))
        job.result()
    return np.array(ages_ms)


def served_rows(duration_s=10.0):
    for own_images, name in ((False, "previews to another client"), (True, "previews to the same client")):
        with tempfile.TemporaryDirectory() as folder:
            with new_exam(Path(folder) / "exam.dare") as exam:
                exam.append(standard_sweep())
            ages_ms = contact_ages_ms(Path(folder) / "exam.dare", duration_s, own_images)
        note = f"median {np.median(ages_ms):.2f} ms; {len(ages_ms):,} of {1000 * duration_s:,.0f} poses answered"
        what = f"Pose to contact at 1 kHz while recording, {name}, 99th percentile"
        yield Row(what, np.percentile(ages_ms, 99), "ms", 2, note=note)


def rows():
    for part in (simulated_rows, leg_rows, cost_rows, served_rows):
        yield from part()
