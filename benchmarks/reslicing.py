"""`adaptive` and `dare` through the Python interface on the CPU, beside `vtkImageReslice`."""

import numpy as np

import dare
from benchmarks.checks import check_adaptive, check_paper
from benchmarks.peers import vtk_reslicer
from benchmarks.table import Row, timed, times_ms
from benchmarks.workload import SHAPE, planes_near, poses_at, standard_sweep, with_jitter
from tests.conftest import DATA
from tests.methods import fidelity

TURNS = {"at 45 degrees": (0, 45, 0), "along the sweep": (0, 90, 0), "parallel to the skin": (90, 0, 0)}


def side_by_side(functions, planes, rounds=4):
    """Each function's times. They take turns, so that a noisy moment on the machine hits all alike."""
    parts = [[times_ms(function, part) for function in functions] for part in np.array_split(planes, rounds)]
    return [np.concatenate(times) for times in zip(*parts, strict=True)]


def against_vtk(name, volume, vtk, planes, at_most, shape=SHAPE, **options):
    ours, theirs = side_by_side(
        [lambda at: volume.reslice(at, shape, **options).image, lambda at: vtk(at, shape)], planes
    )
    note = f"{np.median(ours):.2f} ms, 99th percentile {np.percentile(ours, 99):.2f}; VTK {np.median(theirs):.2f} ms"
    return Row(name, np.median(ours) / np.median(theirs), "x VTK", at_most=at_most, note=note), ours


def standard_rows(sweep, planes, vtk):
    for method, least_rate, radii in (("adaptive", 200, {0: 0.5}), ("dare", 80, {0.125: 1.5, 0.25: 2.5, 0.5: 5})):
        dare.reconstruct([], method, "cpu").warm_up()
        volume, seconds = timed(lambda method=method: dare.reconstruct(sweep, method, "cpu"))
        (check_paper if method == "dare" else check_adaptive)(volume, sweep)
        yield Row(f"`{method}`: build", sweep.frames.size / seconds / 1e6, "Mpixel/s", at_least=least_rate)
        if method == "dare":
            yield Row(
                "`dare`: memory beside the frames", volume.model.nbytes / sweep.frames.size, "bytes/pixel", at_most=4
            )
        else:
            yield Row(
                "`adaptive`: memory with the frames", volume.nbytes / sweep.frames.size, "bytes/pixel", at_most=1.3
            )
        for radius_mm, at_most in radii.items():
            name = f"`{method}`" + (f", radius {radius_mm} mm" if radius_mm else "")
            row, times = against_vtk(name, volume, vtk, planes, at_most, radius_mm=radius_mm)
            yield row
            yield Row(f"{name}: 99th percentile", np.percentile(times, 99) / np.median(times), "x median", at_most=2)
        for name, turn_deg in TURNS.items() if method == "adaptive" else ():
            yield against_vtk(
                f"`adaptive`, {name}", volume, vtk, planes_near(sweep.image_to_world, 80, 2, turn_deg), 1
            )[0]


def other_sweeps(sweep):
    """(name, sweep, the poses to look near)"""
    frames, poses = sweep.frames, sweep.image_to_world
    shaky = with_jitter(sweep)
    yield "jitter corrected", shaky, shaky.image_to_world
    rows, columns = np.indices(SHAPE)
    fan = (abs(np.arctan2(columns - 249.5, rows + 150)) < 0.5) & (
        abs(np.hypot(columns - 249.5, rows + 150) - 400) < 245
    )
    yield (
        "curved probe",
        dare.Sweep(frames, poses, mask=fan, probe=dare.Probe(face_px=(249.5, 5), apex_px=(249.5, -150))),
        poses,
    )
    lingering = poses[np.r_[:100, [100] * 1000, 100:200]]
    lingering[100:1100, :3, 3] += np.random.default_rng(0).normal(0, 0.1, (1000, 3))
    yield "lingering for 1,000 frames", dare.Sweep(frames, lingering), lingering[100:1100]
    for name, other in {
        "400 mm sweep": standard_sweep(1200, length_mm=400),
        "128 x 128 frames": standard_sweep(1200, (128, 128), 0.3),
        "616 x 820 frames": standard_sweep(600, (616, 820), 0.06),
        "1080 x 1440 frames": standard_sweep(200, (1080, 1440), 0.04),
    }.items():
        yield name, other, other.image_to_world


def corrected_rows():
    """Real exams, in which jitter, tissue, shadows and depth gain are all corrected."""
    for name in ("leg", "leg2"):
        passes, _ = fidelity.leg(DATA, name)
        volume, shape = dare.reconstruct(passes, device="cpu"), passes[1].shape
        assert volume.model.tissue.softness == 1 and volume.model.tissue.table[:, 0].all()
        planes = planes_near(np.concatenate([each.image_to_world for each in passes]), 200, shape=shape)
        yield against_vtk(f"`adaptive`, {name}, every correction", volume, vtk_reslicer(passes[1]), planes, 0.7, shape)[
            0
        ]


def tenfold_rows(sweep, planes):
    poses, once = sweep.image_to_world, dare.reconstruct(sweep, device="cpu")
    further = [poses + np.pad([[0], [0], [90 * number]], ((0, 1), (3, 0))) for number in range(10)]
    for name, passes, at_most in (
        ("new ground", further, 1.3),
        ("the same path ten times", [poses] * 10, 2),
        ("the same path ten times slower", np.split(poses_at(np.linspace(0, 1, 10 * len(poses))), 10), 2),
    ):
        volume = dare.reconstruct([], device="cpu")
        parts = [dare.Sweep(sweep.frames, part) for part in passes]
        _, seconds = timed(lambda v=volume, parts=parts, name=name: [v.add(part, "slower" in name) for part in parts])
        ten, one = side_by_side([volume.reslice, once.reslice], planes)
        rate = 10 * sweep.frames.size / seconds / 1e6
        note = f"built at {rate:.0f} Mpixel/s; memory {volume.nbytes / once.nbytes:.1f} x"
        yield Row(f"`adaptive`, ten times the frames: {name}", np.median(ten) / np.median(one), "x", at_most, note=note)


def rows():
    sweep = standard_sweep()
    planes = planes_near(sweep.image_to_world, 400)
    yield from standard_rows(sweep, planes, vtk_reslicer(sweep))
    for name, other, near in other_sweeps(sweep):
        volume, theirs = dare.reconstruct(other, device="cpu"), vtk_reslicer(other)
        assert volume.model.tissue.table.any() == ("jitter" in name)
        yield against_vtk(
            f"`adaptive`, {name}", volume, theirs, planes_near(near, 100, shape=other.shape), 1, other.shape
        )[0]
    yield from corrected_rows()
    yield from tenfold_rows(sweep, planes)
