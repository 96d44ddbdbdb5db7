"""Following a patient who shifts and breathes: accuracy, false corrections, false alarms, and the time it takes."""

import numpy as np

import dare
from benchmarks.quality import DATA
from benchmarks.table import Row, timed
from dare.alignment.follower import Follower
from dare.alignment.passes import find_misfits
from dare.simulation import Breathing
from dare.store.exam import Exam
from tests.alignment.patients import apart_mm, leg, liver_stroke, moved, movement, vessel_errors_mm, without_held_out

SIZES = ((3, 1.5), (6, 3), (10, 5), (10, 5))
"""Of the shifts, in mm and degrees."""
LIVE_S = 2.0


def correlation(volume, image_to_world, frame):
    return np.corrcoef(volume.reslice(image_to_world).image.ravel(), frame.ravel())[0, 1]


def followed(built_from, sweep, live, far, truth):
    """(mm that the far frames are out by, NCC that they lose, seconds, whether a move was found)"""
    volume = dare.reconstruct(built_from)
    poses, frames = sweep.image_to_world[far], sweep.frames[far]
    before = np.mean([correlation(volume, *each) for each in zip(poses, frames, strict=True)])
    found, seconds = timed(lambda: volume.follow(moved(sweep.select(live), truth)))
    after = np.mean([correlation(volume, *each) for each in zip(truth @ poses, frames, strict=True)])
    error_mm = apart_mm((np.eye(4) if found is None else found) @ poses, truth @ poses, sweep.shape).mean()
    return error_mm, before - after, seconds, found is not None


def shift_rows(name):
    (passes, held), rng = leg(DATA / name), np.random.default_rng(0)
    sweep, count = passes[1], min(5, len(held) // 2)
    middle_mm = sweep.probe_to_world[held, :3, 3].mean(axis=0)
    ends = ((held[:count], held[-2:]), (held[-count:], held[:2]))
    trials = [(live, far, movement(rng, middle_mm, *size)) for live, far in ends for size in SIZES]
    same = np.array([followed(without_held_out(passes, held), sweep, *trial) for trial in trials])
    note = f"the worst of {len(trials)} shifts"
    yield Row(f"{name}, held-out frames: error at the other end", same[:, 0].max(), "mm", at_most=1, note=note)
    yield Row(f"{name}, held-out frames: NCC lost there", same[:, 1].max(), "", at_most=0.04, note=note)
    yield Row(f"{name}: time to follow", np.median(same[:, 2]), "s", at_most=LIVE_S)
    other = np.array([followed([passes[0], passes[2]], sweep, *trial) for trial in trials])
    unfollowed_mm = np.median(
        [
            apart_mm(truth @ sweep.image_to_world[far], sweep.image_to_world[far], sweep.shape)
            for _, far, truth in trials
        ]
    )
    note = f"median; {other[:, 3].sum():.0f} of {len(trials)} followed; {unfollowed_mm:.1f} mm without following"
    yield Row(f"{name}, frames of another pass: error at the other end", np.median(other[:, 0]), "mm", note=note)
    yield Row(f"{name}, frames of another pass: NCC lost there", np.median(other[:, 1]), "", note="median")


def windows(sweep):
    """Every 2 s of a sweep, or every 10 frames if it has no times."""
    times_s = np.arange(len(sweep)) / 5 if sweep.timestamps_s is None else sweep.timestamps_s - sweep.timestamps_s[0]
    spans = ((times_s >= start_s) & (times_s < start_s + LIVE_S) for start_s in np.arange(0, times_s[-1], LIVE_S / 2))
    return [sweep.select(span) for span in spans if span.sum() >= 3]


def slips(volume, lives):
    """For each of the live sweeps, whether it gave a correction or an alarm."""
    return [volume.follow(live) is not None or volume.exam.patient.differs for live in lives]


def played(passes):
    """Whether playing passes into an empty exam gives a correction or an alarm."""
    exam, slipped = Exam(), False
    follower = Follower(exam)
    for sweep in passes:
        for index in range(len(sweep)):
            exam.append(frame := sweep.select([index]), continues=index > 0)
            follower.offer(frame)
            follower.catch_up(may_search=index % 10 == 0)
            slipped |= bool(follower.status.alarm or follower.status.moved_mm)
    return slipped


def unmoved_rows():
    plus = DATA / "plus"
    recordings = [leg(DATA / name)[0] for name in ("leg", "leg2")]
    recordings.append([dare.read_sweep(DATA / "liver" / "sweep.mp4", pixel_mm=0.314818)])
    for name, config in (
        ("SpinePhantomFreehand", "PlusDeviceSet_SpinePhantomFreehandReconstructionOnly"),
        ("NwirePhantomFreehand", "PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2"),
        ("BoneUltrasound_L14", "BoneUltrasound_L14_config"),
    ):
        recordings.append([dare.read_sweep(plus / f"{name}.igs.mha", config=plus / f"{config}.xml")])
    false = []
    for passes in recordings:
        passes = [sweep.changed(frames=sweep.frames) for sweep in passes]
        for sweep in passes:
            false += slips(dare.reconstruct(sweep.select(slice(0, None, 2))), windows(sweep.select(slice(1, None, 2))))
            if others := [other for other in passes if other is not sweep]:
                false += slips(dare.reconstruct(others), windows(sweep))
        whole = dare.reconstruct(passes)
        false += [played(passes), bool(find_misfits(whole.snapshot)), whole.breathing is not None]
    yield Row("Unmoved recordings: false corrections and alarms", sum(false), "", at_most=0, note=f"of {len(false)}")


def breathing_rows():
    errors_mm = []
    for seed, direction in enumerate(((1, 0, 0), (0.8, 0.6, 0), (0, 1, 0))):
        breathing = Breathing(size_mm=10, seed=seed, direction=direction)
        volume = dare.reconstruct(liver_stroke(breathing))
        errors_mm += [vessel_errors_mm(volume, breathing, phase, np.arange(5, 125, 8)) for phase in (0, 0.25, 0.5)]
    note = "the worst of 3 patients, 3 phases and 15 planes"
    yield Row("10 mm of breathing: a vessel's error", np.max(errors_mm), "mm", at_most=1.5, note=note)


def rows():
    for name in ("leg", "leg2"):
        yield from shift_rows(name)
    yield from breathing_rows()
    yield from unmoved_rows()
