import shutil
import sqlite3

import numpy as np
import pytest

import dare
from dare.io.formats.ros import read_bag
from dare.io.options import ReadOptions
from dare.sweep import FORCE_N
from tests.io import files
from tests.io.bags import EPOCH_S, BagBuilder
from tests.io.files import CALIBRATION, COUNT, FRAMES, MOUNT, PROBE, TIMES_S, TRUTH, probe_at, refusal

POSE_TIMES_S = np.arange(99.9, 100.7, 0.013)
KINDS = ["mcap", "db3", "bag"]
OPTIONS = {"calibration": CALIBRATION}


def assert_placed(sweep, truth=TRUTH):
    """Seconds since 1970 keep a quarter of a microsecond."""
    files.assert_placed(sweep, truth, atol=1e-4)


def tracked(kind="mcap", frames=FRAMES, encoding="mono8", **arguments):
    bag = BagBuilder(kind).images("/us/image", TIMES_S, frames, encoding, **arguments)
    return bag.poses("/probe", POSE_TIMES_S, probe_at(POSE_TIMES_S))


def robot(kind="mcap", frame_id=""):
    """An arm on a moving table, with the probe on a fixed mount. Each link has a rate of its own."""
    table_times_s = np.arange(99.8, 100.8, 0.1)
    table = lambda times_s: files.rigid(files.Rotation.identity(), np.outer(times_s - 100, [0, 9, 0]))  # noqa: E731
    flange = np.linalg.inv(table(POSE_TIMES_S)) @ probe_at(POSE_TIMES_S) @ np.linalg.inv(MOUNT)
    bag = BagBuilder(kind).images("/us/image", TIMES_S, FRAMES, frame_id=frame_id)
    bag.tf("table", "/world", table_times_s, table(table_times_s)).tf("flange", "table", POSE_TIMES_S, flange)
    return bag.tf("probe", "flange", [3], [MOUNT], "/tf_static"), table(TIMES_S)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("compress", [False, True])
def test_images_poses_and_force_are_joined_by_their_stamps(tmp_path, kind, compress):
    force_times_s = np.arange(99.9, 100.7, 0.007)
    bag = tracked(kind).forces("/wrench", force_times_s, np.outer(force_times_s - 99, [3, 0, -4]))
    sweep = dare.read_sweep(bag.write(tmp_path, compress), **OPTIONS)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    np.testing.assert_allclose(sweep.timestamps_s - EPOCH_S, TIMES_S, atol=1e-6)
    np.testing.assert_allclose(sweep.values[FORCE_N], 5 * (TIMES_S - 99), atol=1e-4)
    assert_placed(sweep)


@pytest.mark.parametrize("kind", ["mcap", "db3"])
def test_a_file_that_was_taken_out_of_its_folder(tmp_path, kind):
    (inside,) = tracked(kind).write(tmp_path).glob(f"*.{kind}")
    assert_placed(dare.read_sweep(shutil.move(inside, tmp_path), **OPTIONS))


def test_a_bag_of_ros_2_humble_holds_no_definitions(tmp_path):
    (inside,) = tracked("db3").write(tmp_path).glob("*.db3")
    database = sqlite3.connect(inside)
    database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;")
    database.close()
    assert_placed(dare.read_sweep(inside, **OPTIONS))


def yuv(order):
    pairs = np.full((*FRAMES.shape, 2), 128, np.uint8)
    pairs[..., order.index("Y")] = FRAMES
    return pairs


@pytest.mark.parametrize(
    ("encoding", "frames"),
    [
        ("mono8", FRAMES),
        ("mono16", (FRAMES.astype(int) * 257).astype(">u2")),
        ("16UC1", FRAMES.astype("<u2") * 257),
        ("32FC1", FRAMES.astype("<f4") / 255),
        ("bgr8", np.stack([FRAMES] * 3, -1)),
        ("rgba8", np.stack([FRAMES] * 3 + [0 * FRAMES], -1)),
        ("yuv422", yuv("UYVY")),
        ("yuv422_yuy2", yuv("YUYV")),
        ("png", FRAMES),
        ("jpeg", FRAMES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_usual_encoding_gives_the_same_grey(tmp_path, encoding, frames):
    sweep = dare.read_sweep(tracked("mcap", frames, encoding, padding=3).write(tmp_path), **OPTIONS)
    np.testing.assert_allclose(sweep.frames, FRAMES, atol=2 * (encoding == "jpeg"))


def test_blue_and_red_are_not_swapped(tmp_path):
    bgr = np.stack([FRAMES - 20, FRAMES, FRAMES], -1)
    frames = dare.read_sweep(tracked("mcap", bgr, "bgr8").write(tmp_path), **OPTIONS).frames
    np.testing.assert_array_equal(frames, FRAMES - round(0.114 * 20))


@pytest.mark.parametrize("kind", KINDS)
def test_tf_is_followed_from_the_end_of_its_tree_to_the_root(tmp_path, kind):
    bag, table = robot(kind)
    sweep = dare.read_sweep(path := bag.write(tmp_path), **OPTIONS)
    assert_placed(sweep)
    assert "frame probe, and the patient as still in world" in " ".join(sweep.notes)
    sweep = dare.read_sweep(path, tool="flange", reference="table", calibration=MOUNT @ CALIBRATION)
    assert_placed(sweep, np.linalg.inv(table) @ TRUTH)
    assert not sweep.notes


def test_with_several_ends_of_tf_the_images_or_the_user_name_the_probe(tmp_path):
    (tmp_path / "named").mkdir()
    unnamed, named = (
        robot(frame_id=name)[0].tf("camera", "world", [3], [MOUNT], "/tf_static") for name in ("", "probe")
    )
    path = unnamed.write(tmp_path)
    assert "--tool: camera, flange, probe, table" in refusal(path, **OPTIONS)
    assert "no frame prob" in refusal(path, tool="prob", **OPTIONS)
    assert "never moves" in refusal(path, tool="camera", **OPTIONS)
    assert "--reference: flange, table, world, camera" in refusal(path, tool="probe", reference="bed", **OPTIONS)
    assert_placed(dare.read_sweep(path, tool="probe", **OPTIONS))
    assert_placed(dare.read_sweep(named.write(tmp_path / "named"), **OPTIONS))


def test_several_candidate_topics_are_listed_and_asked_about(cli, tmp_path):
    bag = tracked().images("/webcam", TIMES_S, 255 - FRAMES, "jpeg").poses("/goal", TIMES_S, PROBE[::-1])
    for topic, size_n in (("/raw", 20.0), ("/contact", 4.0)):
        bag.forces(topic, TIMES_S, [(0.0, 0.0, size_n)] * COUNT)
    path, options = bag.write(tmp_path), dict(OPTIONS)
    assert "--image-topic: /us/image, /webcam" in refusal(path, **options)
    assert "no topic /us/imag with images" in refusal(path, image_topic="/us/imag", **options)
    assert "--pose-topic: /goal, /probe" in refusal(path, **(options := options | {"image_topic": "us/image"}))
    assert "/contact, /raw" in refusal(path, **(options := options | {"pose_topic": "/probe"}))
    assert FORCE_N not in dare.read_sweep(path, force_topic="none", **options).values
    np.savetxt(tmp_path / "c.txt", CALIBRATION)
    topics = "--image-topic", "/us/image", "--pose-topic", "/probe", "--force-topic", "/contact"
    assert cli("reconstruct", path, *topics, "--calibration", tmp_path / "c.txt", "-o", tmp_path / "a.dare").code == 0
    (sweep,) = dare.load(tmp_path / "a.dare").sweeps
    assert_placed(sweep)
    assert (sweep.values[FORCE_N] == 4).all()


def test_a_pose_topic_may_follow_the_patient(tmp_path):
    path = tracked().poses("/patient", POSE_TIMES_S[::4], [MOUNT] * len(POSE_TIMES_S[::4])).write(tmp_path)
    assert_placed(dare.read_sweep(path, reference="/patient", **OPTIONS), np.linalg.inv(MOUNT) @ TRUTH)


def test_a_lost_tool_loses_its_frames_and_moves_no_other(tmp_path):
    poses = probe_at(POSE_TIMES_S)
    poses[(POSE_TIMES_S > 100.18) & (POSE_TIMES_S < 100.27)] = np.nan
    path = BagBuilder().images("/image", TIMES_S, FRAMES).poses("/probe", POSE_TIMES_S, poses).write(tmp_path)
    assert_placed(dare.read_sweep(path, **OPTIONS), np.delete(TRUTH, [4, 5], 0))


def test_messages_without_a_stamp_take_the_time_of_recording_and_say_so(tmp_path):
    bag = BagBuilder(stamped=False).images("/image", TIMES_S, FRAMES)
    sweep = dare.read_sweep(bag.poses("/probe", POSE_TIMES_S, probe_at(POSE_TIMES_S)).write(tmp_path), **OPTIONS)
    assert_placed(sweep)
    assert "/image have no stamp" in " ".join(sweep.notes)


def test_a_calibration_in_metres_and_a_time_offset(tmp_path):
    in_metres = np.diag([1e-3] * 3 + [1]) @ CALIBRATION
    sweep = dare.read_sweep(tracked().write(tmp_path), calibration=in_metres, time_offset_s=-0.04)
    assert_placed(sweep, probe_at(TIMES_S - 0.04) @ CALIBRATION)


def test_a_bag_gives_poses_and_force_to_another_recording_and_takes_a_table(tmp_path):
    path = tracked("bag").forces("/wrench", TIMES_S, [(0.0, 2.0, 0.0)] * COUNT).write(tmp_path)
    np.savez(tmp_path / "a.npz", frames=FRAMES, timestamps_s=EPOCH_S + TIMES_S)
    sweep = dare.read_sweep(tmp_path / "a.npz", poses=path, **OPTIONS)
    assert_placed(sweep)
    assert (sweep.values[FORCE_N] == 2).all()
    assert_placed(dare.read_sweep(path, poses=TRUTH[::-1]), TRUTH[::-1])


@pytest.mark.parametrize("kind", KINDS)
def test_far_apart_frames_of_a_long_bag_are_the_right_ones(tmp_path, kind):
    frames = np.random.default_rng(0).integers(0, 256, (300, 2, 2), np.uint8)
    path = BagBuilder(kind).images("/image", np.arange(300) // 3 / 10, frames).write(tmp_path)
    wanted = np.array([2, 70, 71, 200, 299])
    np.testing.assert_array_equal(read_bag(path, ReadOptions()).frames.select(wanted).read(), frames[wanted])


def test_what_a_bag_lacks_is_named(tmp_path):
    for name in "abcd":
        (tmp_path / name).mkdir()
    assert "Its topics are: /probe" in refusal(BagBuilder().poses("/probe", TIMES_S, PROBE).write(tmp_path / "a"))
    assert "no poses" in refusal(BagBuilder().images("/image", TIMES_S, FRAMES).write(tmp_path / "b"))
    assert "bayer_rggb8" in refusal(tracked(encoding="bayer_rggb8").write(tmp_path / "c"))
    resized = tracked(frames=[*FRAMES[:11], FRAMES[11, :9]]).write(tmp_path / "d")
    assert "Image 11 of /us/image is 32 x 9" in refusal(resized, **OPTIONS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_that_was_cut_short_is_refused(tmp_path, kind):
    path = tracked(kind).write(tmp_path)
    file = path if kind == "bag" else next(path.glob(f"*.{kind}"))
    whole = file.read_bytes()
    for size in (7, len(whole) // 2, len(whole) - 5000):
        file.write_bytes(whole[:size])
        assert "damaged or truncated" in refusal(path, **OPTIONS)
