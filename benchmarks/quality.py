"""How like the real frames the previews of `adaptive` are: for another pass, then for held-out frames."""

import tempfile
from pathlib import Path

import numpy as np

import dare
from benchmarks import another_pass
from benchmarks.table import Row
from dare.simulation import LIVER_CURVED, LIVER_LINEAR, Tissue, Tracker, simulate
from tests.conftest import DATA
from tests.methods import fidelity, off_path


def scored(name, scores, **target):
    similarity, structure, sharpness, covered = scores
    return Row(
        name,
        similarity,
        "NCC",
        note=f"SSIM {structure:.3f}, sharpness {sharpness:.2f}, covered {covered:.1%}",
        **target,
    )


def held_out_rows(name, sweep, held_out, others=(), **target):
    volume = dare.reconstruct([*others[:1], fidelity.without(sweep, held_out), *others[1:]])
    yield scored(f"{name}: `adaptive`", fidelity.preview_scores(volume, sweep, held_out), **target)
    yield scored(f"{name}: correction off", fidelity.preview_scores(volume, sweep, held_out, follow_tissue=False))
    before, after = sweep.frames[held_out - 1], sweep.frames[held_out + 1]
    for baseline, images in (
        ("previous frame", before),
        ("mean of neighbours", np.uint8((1 + before.astype(int) + after) // 2)),
    ):
        views = [dare.View(image, np.ones(image.shape, np.float32)) for image in images]
        yield scored(f"{name}: {baseline}", fidelity.median_scores(views, sweep, held_out))


def off_path_rows():
    exams = {name: (*fidelity.leg(DATA, name), off_path.fibula(DATA, name)) for name in ("leg", "leg2")}
    limb_passes, limb_bone = off_path.shallow_bone()
    found = {name: off_path.bone_shifts_mm(passes, 1, at, bone) for name, (passes, at, bone) in exams.items()}
    found["Simulated bone, 5 mm deep"] = off_path.bone_shifts_mm(limb_passes, 2, [10, 15, 20], limb_bone)
    for name, shifts in found.items():
        for move, shift_mm in shifts.items():
            yield Row(f"{name}: the bone's shift when the probe {move}", abs(shift_mm), "mm", at_most=0.5)
    for name, transducer in (("linear", LIVER_LINEAR), ("curved", LIVER_CURVED)):
        for follows in (True, False):
            dark, trusted, vessels = off_path.under_ribs(transducer, follow_beam=follows)
            label = f"Under ribs, {name}{'' if follows else ', follow_beam off'}: trusted and falsely dark"
            note = f"{trusted:.0%} trusted; vessels at {vessels:.0%} of the tissue's grey"
            yield Row(label, 100 * dark, "%", at_most=0.5, note=note)


def rows():
    yield from another_pass.rows()
    yield from off_path_rows()
    passes, held_out = fidelity.leg(DATA)
    yield from held_out_rows("Leg", passes[1], held_out, passes[::2], at_least=0.985)
    for name, sweep in {
        "Liver": dare.read_sweep(DATA / "liver" / "sweep.mp4", poses=DATA / "liver" / "poses.csv", pixel_mm=0.314818),
        "Bone": dare.read_sweep(
            DATA / "plus" / "BoneUltrasound_L14.igs.mha", config=DATA / "plus" / "BoneUltrasound_L14_config.xml"
        ),
        "Simulated, rigid": simulate(1).sweep,
        "Simulated, soft": simulate(1, tissue=Tissue(pressure=True, drag_mm=1)).sweep,
    }.items():
        yield from held_out_rows(name, sweep, np.arange(2, len(sweep) - 2, max(4, len(sweep) // 25)))

    volume, face = dare.reconstruct(passes), passes[1].probe.face_px
    shifts = [-fidelity.bone_shift_mm(volume, pose, face, (5, 0, 0))[0] for pose in passes[1].image_to_world[held_out]]
    yield Row(
        "Leg: the bone's move for 5 mm sideways",
        np.median(shifts),
        "mm",
        note=f"{min(shifts):.1f} to {max(shifts):.1f}",
    )
    with tempfile.TemporaryDirectory() as scratch:
        (corrected, plain), frames = fidelity.wire_errors_mm(DATA, Path(scratch))
    yield Row(
        "fCal2.0 wires: error",
        corrected,
        "mm",
        at_most=round(plain + 0.1, 3),
        note=f"{plain:.3f} uncorrected, {frames} frames",
    )
    for name, tracker in (("exact", fidelity.EXACT), ("0.15 mm jitter", Tracker(noise_mm=0.15))):
        simulation = fidelity.rigid_simulation(tracker, seed=2)
        volume = dare.reconstruct(simulation.sweep)
        corrected, plain = (fidelity.target_errors_mm(simulation, volume, follow_tissue=on) for on in (True, False))
        note = f"{plain.mean():.3f} uncorrected; worst {corrected.max():.2f}"
        yield Row(
            f"Point targets, {name}: error", corrected.mean(), "mm", at_most=round(plain.mean() + 0.1, 3), note=note
        )
