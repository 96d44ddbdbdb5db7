"""One recording, read from its file, streamed as PlusServer would, and replayed, with the same options each time."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from dare.cli.inputs import open_exam, open_sweep
from dare.io.options import ReadOptions
from dare.live import Recorder, Replay, Tracking
from dare.store.exam import Exam
from dare.sweep import BREATHING_PHASE, FORCE_N
from tests.io import files
from tests.io.files import CALIBRATION, COUNT, FRAMES, MOUNT, PROBE, REFERENCE, TIMES_S
from tests.live import peers

IN_REFERENCE = np.linalg.inv(REFERENCE) @ PROBE
MARKERS = {"ProbeToTracker": PROBE, "ReferenceToTracker": REFERENCE}
DEEPER = CALIBRATION @ np.diag([2, 2, 2, 1])
TO_RAS = PROBE[3]


def in_unit(poses, unit_mm):
    return np.diag([1 / unit_mm] * 3 + [1]) @ poses @ np.diag([unit_mm] * 3 + [1])


def changed(poses, frames, by):
    poses = poses.copy()
    poses[frames] = by(poses[frames])
    return poses


@dataclass
class Case:
    expected: np.ndarray | str
    """The poses of the frames that are kept, or words of the refusal."""
    options: dict = field(default_factory=dict)
    transforms: dict = field(default_factory=lambda: MARKERS)
    config: dict | None = field(default_factory=lambda: {"Image_to_Probe": CALIBRATION})
    volume: str = ""
    embedded: str | None = None
    """Which of the transforms a stream sends inside its images."""
    lost: tuple = ()
    times_s: np.ndarray = field(default_factory=lambda: TIMES_S)


USUAL = IN_REFERENCE @ CALIBRATION
SHIFTED = files.probe_at(TIMES_S + 0.02)[:-1] @ CALIBRATION
CASES = {
    "config": Case(USUAL),
    "calibration": Case(USUAL, {"calibration": CALIBRATION}, config=None),
    "calibration beats config": Case(IN_REFERENCE @ DEEPER, {"calibration": DEEPER}),
    "recorded beats config": Case(IN_REFERENCE @ DEEPER, transforms=MARKERS | {"ImageToProbe": [DEEPER] * COUNT}),
    "calibration beats recorded": Case(
        USUAL, {"calibration": CALIBRATION}, MARKERS | {"ImageToProbe": [DEEPER] * COUNT}
    ),
    "calibration beats the image's own pose": Case(
        USUAL,
        {"calibration": CALIBRATION},
        MARKERS | {"ImageToReference": IN_REFERENCE @ DEEPER},
        None,
        "",
        "Reference",
    ),
    "own pose": Case(USUAL, transforms={"ImageToReference": USUAL}, config=None, embedded="Reference"),
    "own pose in the tracker": Case(
        USUAL, {}, {"ImageToTracker": PROBE @ CALIBRATION, "ReferenceToTracker": REFERENCE}, None, "", "Tracker"
    ),
    "own pose and offset": Case(
        SHIFTED, {"time_offset_s": 0.02}, {"ImageToTracker": PROBE @ CALIBRATION}, None, "", "Tracker"
    ),
    "offset": Case(SHIFTED, {"time_offset_s": 0.02, "reference": "Tracker"}),
    "offset beyond the gap": Case("alid", {"time_offset_s": 0.02, "max_gap_s": 0.01}),
    "reference": Case(PROBE @ CALIBRATION, {"reference": "tracker"}),
    "config's reference": Case(
        TO_RAS @ USUAL,
        config={"Image_to_Probe": CALIBRATION, "Reference_to_Ras": TO_RAS},
        volume='ReferenceCoordinateFrame="Ras"',
    ),
    "unknown reference": Case("Nothing links Image to Phantom", {"reference": "Phantom"}),
    "tool": Case(PROBE @ CALIBRATION, {"tool": "L14"}, {"L14ToTracker": PROBE, "ProbeToTracker": REFERENCE}),
    "tool and calibration": Case(
        PROBE @ CALIBRATION, {"tool": "L14", "calibration": CALIBRATION}, {"L14ToTracker": PROBE}, None
    ),
    "image frame": Case(USUAL, {"image_frame": "Video"}, config={"Video_to_Probe": CALIBRATION}),
    "pixel size": Case(USUAL, {"pixel_mm": 0.25}, config={"Image_to_Probe": MOUNT}),
    "pixel size alone": Case(IN_REFERENCE @ np.diag([0.2, 0.3, 1, 1]), {"pixel_mm": "0.2,0.3"}, config=None),
    "pixel size twice": Case("already make a pixel", {"pixel_mm": 0.1}),
    "probe size": Case(
        IN_REFERENCE @ [[0.25, 0, 0, -3.875], [0, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]],
        {"probe_width_mm": 8, "probe_depth_mm": 12},
        config=None,
    ),
    "metres": Case(USUAL, {"length_unit": "m"}, {name: in_unit(poses, 1000) for name, poses in MARKERS.items()}),
    "metres unsaid": Case("seem to be metres", {}, {"ProbeToTracker": in_unit(PROBE, 1000)}),
    "orientation": Case(USUAL, {"orientation": "UN"}),
    "mirrored": Case(USUAL, {"orientation": "UF"}),
    "mask": Case(USUAL, {"mask": "3,2,20,15"}),
    "config's mask": Case(USUAL, {"mask": "config"}, volume='ClipRectangleOrigin="4 2" ClipRectangleSize="20 12"'),
    "lost": Case(np.delete(USUAL, [0, 4, 5], 0), lost=(0, 4, 5)),
    "two passes": Case(USUAL, times_s=TIMES_S + 4 * (np.arange(COUNT) > 6)),
    "spike": Case(
        np.delete(PROBE @ CALIBRATION, 7, 0),
        {"reference": "Tracker"},
        MARKERS | {"ProbeToTracker": changed(PROBE, 7, lambda p: p @ peers.rigid(at_mm=(30, 0, 0)))},
    ),
    "stuck": Case(
        np.delete(USUAL, [6, 7], 0), {}, MARKERS | {"ProbeToTracker": changed(PROBE, [6, 7], lambda _: PROBE[5])}
    ),
    "leftover in the config": Case(USUAL, config={"Image_to_Probe": CALIBRATION, "Image_to_Reference": files.SCALE}),
    "only a leftover": Case("never changes", config={"Image_to_Reference": files.SCALE}),
    "leftover in each frame": Case(
        USUAL, transforms=MARKERS | {"ImageToReference": [files.SCALE] * COUNT}, embedded="Reference"
    ),
    "leftover beside a resting probe": Case(
        np.array([PROBE[0] @ CALIBRATION] * COUNT),
        transforms={"ProbeToTracker": [PROBE[0]] * COUNT, "ImageToReference": [files.SCALE] * COUNT},
        config={"Image_to_Probe": CALIBRATION, "Image_to_Reference": files.SCALE},
        embedded="Reference",
    ),
    "a loop that closes": Case(USUAL, transforms=MARKERS | {"ProbeToReference": IN_REFERENCE}),
    "a loop that does not close": Case(
        "form a loop", transforms=MARKERS | {"ProbeToReference": IN_REFERENCE @ peers.rigid(at_mm=(0, 2, 0))}
    ),
    "an image's own pose at odds with the config": Case(
        "form a loop", transforms=MARKERS | {"ImageToReference": IN_REFERENCE @ DEEPER}, embedded="Reference"
    ),
    "no calibration": Case("nothing links Image to Probe", config=None),
    "calibration in metres": Case("seem to be metres", {"calibration": np.diag([1e-3] * 3 + [1]) @ CALIBRATION}),
    "inverted calibration": Case(
        "no probe gives", {"calibration": np.linalg.inv(CALIBRATION / 4 + np.diag([0, 0, 0, 0.75]))}
    ),
    "sheared calibration": Case(
        "degrees apart", {"calibration": CALIBRATION @ (np.eye(4) + np.eye(4, k=1) * [0, 1, 0, 0])}
    ),
    "calibrated twice": Case(
        "place the image already", {"calibration": CALIBRATION}, {"ImageToReference": USUAL}, None, "", "Reference"
    ),
}
FORCES = [f"0 3 {-4 - index}" for index in range(COUNT)]


def as_file(path, case):
    fields = files.frame_fields(case.times_s, **case.transforms)
    fields |= {f"Seq_Frame{index:04d}_ProbeToTrackerTransformStatus": "MISSING" for index in case.lost}
    for index in range(COUNT):
        fields |= {f"Seq_Frame{index:04d}_Force": FORCES[index], f"Seq_Frame{index:04d}_BreathingPhase": index / 20}
    return files.mha(path, fields)


def as_stream(case):
    for index, time_s in enumerate(case.times_s):
        poses = {name: each[index] for name, each in case.transforms.items()}
        fields = {"Force": FORCES[index], "BreathingPhase": str(index / 20)}
        embedded = poses.pop(f"ImageTo{case.embedded}", None)
        yield peers.image(FRAMES[index], embedded, time_s, f"Image_{case.embedded or 'Image'}", fields)
        for name, pose in poses.items():
            if not (name == "ProbeToTracker" and index in case.lost):
                yield peers.transform(pose, time_s, name)


def recorded(address, tracking, play=lambda: None):
    exam = Exam()
    with Recorder(address, exam, tracking=tracking, reconnect=False) as recorder:
        play()
        assert recorder.wait(peers.PATIENCE_S)
    return exam.snapshot.as_recorded, recorder


def assert_same_exam(one, other):
    assert one.pass_of.tolist() == other.pass_of.tolist()
    assert peers.same_plane(one.image_to_world, other.image_to_world)
    for index in range(len(one)):
        assert np.array_equal(one.frame(index), other.frame(index))
        assert one.segment(index).probe == other.segment(index).probe
    for name in (FORCE_N, BREATHING_PHASE):
        assert np.allclose(one.values[name], other.values[name])


def options_of(case, folder):
    config = case.config and files.config(folder / "plus.xml", case.volume, **case.config)
    return ReadOptions.checked({"mask": "none", "config": config, **case.options})


@pytest.mark.parametrize("name", CASES)
def test_a_stream_gives_the_exam_or_the_refusal_that_its_file_gives(scanner, tmp_path, name):
    case, options = CASES[name], options_of(CASES[name], tmp_path)
    path = as_file(tmp_path / "scan.igs.mha", case)
    live, recorder = recorded(scanner.address, Tracking(options), lambda: scanner.play(*as_stream(case)))
    if isinstance(case.expected, str):
        with pytest.raises(ValueError, match=case.expected):
            open_exam([path], options)
        assert len(live) == 0 and case.expected in recorder.lost
    else:
        from_file = open_exam([path], options).snapshot.as_recorded
        files.assert_placed(from_file, case.expected, atol=2e-3)
        assert_same_exam(live, from_file)


@pytest.mark.parametrize("name", ["config's reference", "orientation", "config's mask", "two passes", "stuck"])
def test_a_replay_gives_the_exam_that_its_file_gives(tmp_path, monkeypatch, name):
    path, options = as_file(tmp_path / "scan.igs.mha", CASES[name]), options_of(CASES[name], tmp_path)
    for module in ("live.replay", "sweep"):
        monkeypatch.setattr(f"dare.{module}.PASS_GAP_S", 0.4)
    with Replay(open_sweep(path, options), 0, speed=20) as replay:
        live, _ = recorded(replay.address, Tracking(replace(options, orientation=None)))
    assert_same_exam(live, open_exam([path], options).snapshot.as_recorded)


def test_a_stream_keeps_no_frame_beyond_the_span_that_a_file_may_have(scanner, tmp_path):
    far = changed(PROBE, np.s_[8:], lambda poses: peers.rigid(at_mm=(4000, 0, 0)) @ poses)
    case = Case("the limit is 3,000 mm", transforms={"ProbeToTracker": far})
    options = options_of(case, tmp_path)
    live, recorder = recorded(scanner.address, Tracking(options), lambda: scanner.play(*as_stream(case)))
    assert peers.same_plane(live.image_to_world, PROBE[:8] @ CALIBRATION) and case.expected in recorder.lost
    with pytest.raises(ValueError, match=case.expected):
        open_exam([as_file(tmp_path / "scan.igs.mha", case)], options)


def test_a_calibration_is_not_applied_to_the_face_pose_of_a_replay(sweep):
    with Replay(sweep.select([0, 1]), 0) as replay:
        live, recorder = recorded(replay.address, Tracking(calibration=CALIBRATION))
    assert len(live) == 0 and "Leave out --calibration" in recorder.lost


def test_record_takes_the_options_of_files(cli, scanner, tmp_path):
    case = Case(USUAL, transforms=CASES["metres"].transforms)
    np.savetxt(tmp_path / "mount.txt", MOUNT)
    options = ["--calibration", tmp_path / "mount.txt", "--pixel-mm", 0.25, "--length-unit", "m", "--orientation", "MN"]
    with scanner.playing(*as_stream(case)):
        assert cli("record", scanner.address, "-o", tmp_path / "a.dare", "--no-reconnect", *options).code == 0
    (sweep,) = Exam.open(tmp_path / "a.dare").snapshot.sweeps()
    assert peers.same_plane(sweep.image_to_world, USUAL) and np.array_equal(sweep.frames, FRAMES[:, ::-1])
