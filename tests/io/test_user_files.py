"""The files that users bring, and the places where they get stuck."""

import struct
import zipfile

import h5py
import numpy as np
import pydicom
import pytest
from PIL import Image

import dare
from dare.io.formats.image_folder import write_image_folder
from tests.io import files, screens
from tests.io.files import CALIBRATION, COUNT, FRAMES, MATRIX_NAMES, PROBE, TIMES_S, TRUTH, assert_placed, refusal

POSE_NAMES = ["x", "y", "z", "qw", "qx", "qy", "qz"]
TRACKER_TIMES_S = np.arange(99.9, 101, 1 / 60)
SMOOTH = (np.arange(COUNT)[:, None, None] * 12 + np.add.outer(np.arange(48), np.arange(64))).astype(np.uint8)


@pytest.fixture
def images(tmp_path):
    return files.folder(tmp_path / "images")


@pytest.fixture
def poses(tmp_path):
    return files.table(tmp_path / "tracker.csv", POSE_NAMES, files.quaternion_rows(PROBE))


def timed_poses(path, start_s=0.0):
    rows = np.c_[TRACKER_TIMES_S - start_s, files.quaternion_rows(files.probe_at(TRACKER_TIMES_S))]
    return files.table(path, ["time_s", *POSE_NAMES], rows)


@pytest.mark.parametrize(
    ("suffix", "mode"), [("png", "RGBA"), ("png", "P"), ("BMP", "RGB"), ("tif", "L"), ("jpg", "RGB")]
)
def test_an_image_folder_with_its_table_and_calibration_beside_it(tmp_path, suffix, mode):
    files.folder(tmp_path, [f"frame{index}.{suffix}" for index in range(COUNT)], SMOOTH, mode)
    files.table(tmp_path / "poses.csv", POSE_NAMES, files.quaternion_rows(PROBE))
    np.savetxt(tmp_path / "calibration.txt", CALIBRATION)
    (tmp_path / f"._frame0.{suffix}").write_text("what macOS leaves")
    sweep = dare.read_sweep(tmp_path)
    np.testing.assert_allclose(sweep.frames, SMOOTH, atol=3 if suffix == "jpg" else 0)
    assert_placed(sweep)


def test_a_written_folder_is_read_back_exactly(tmp_path):
    write_image_folder(tmp_path, FRAMES, TRUTH, TIMES_S)
    sweep = dare.read_sweep(tmp_path)
    for got, given in [(sweep.frames, FRAMES), (sweep.image_to_world, TRUTH), (sweep.timestamps_s, TIMES_S)]:
        np.testing.assert_array_equal(got, given)


def test_rows_find_their_images_by_name_and_frames_follow_the_clock(tmp_path):
    names = [f"{letter}.png" for letter in "qwertyuiopas"]
    rows = [[rf"C:\scan\{names[n].upper()}", TIMES_S[n], *TRUTH[n].ravel()] for n in (5, 2, 9, 0)]
    files.table(files.folder(tmp_path, names) / "poses.csv", ["file", "timestamp_s", *MATRIX_NAMES], rows)
    sweep = dare.read_sweep(tmp_path)
    np.testing.assert_array_equal(sweep.frames, FRAMES[[0, 2, 5, 9]])
    assert_placed(sweep, TRUTH[[0, 2, 5, 9]])
    (tmp_path / "e.png").unlink()
    assert "E.PNG" in refusal(tmp_path)


def test_a_broken_or_odd_image_is_named(images, poses):
    (images / "3.png").write_bytes((images / "3.png").read_bytes()[:300])
    assert "3.png is damaged or truncated" in refusal(images, poses=poses, pixel_mm=0.2)
    Image.new("L", (5, 5)).save(images / "3.png")
    assert "3.png is 5 x 5" in refusal(images, poses=poses, pixel_mm=0.2)


@pytest.mark.parametrize("name", [lambda t: f"{t * 1000:.0f}.png", lambda t: f"us_{round(t, 2)}.png"])
def test_more_poses_than_images_are_interpolated_by_time(tmp_path, name):
    images = files.folder(tmp_path / "images", [name(time) for time in TIMES_S])
    sweep = dare.read_sweep(images, poses=timed_poses(tmp_path / "t.csv"), calibration=CALIBRATION)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    assert_placed(sweep)


def test_more_poses_than_images_without_times_gives_both_counts(tmp_path, images):
    options = {"poses": timed_poses(tmp_path / "t.csv"), "calibration": CALIBRATION}
    assert f"12 frames and t.csv has {len(TRACKER_TIMES_S)} poses" in refusal(images, **options)
    np.savetxt(tmp_path / "times.txt", TIMES_S)
    assert_placed(dare.read_sweep(images, frame_times=tmp_path / "times.txt", **options))
    assert_placed(dare.read_sweep(images, frame_rate_hz=20, time_offset_s=100, **options))
    counted = files.table(
        tmp_path / "c.csv", ["frame", *POSE_NAMES], np.c_[:24, files.quaternion_rows(PROBE.repeat(2, 0))]
    )
    assert "12 frames and c.csv has 24 poses" in refusal(images, poses=counted, pixel_mm=0.2)


def ndi_export(path, probe, counter, lost=()):
    tool = ["Frame", "Face", "State", "Q0", "Qx", "Qy", "Qz", "Tx", "Ty", "Tz", "Error"]
    rows = []
    for index, (pose, tick) in enumerate(zip(np.roll(files.quaternion_rows(probe), 4, 1), counter, strict=True)):
        seen = ["Too Few Markers", *[-3.697314e28] * 7] if index in lost else ["OK", *pose]
        fixed = np.roll(files.quaternion_rows(files.REFERENCE[:1])[0], 4)
        rows.append([2, "", tick, 1, "OK", *fixed, 0.1, "", tick, 1, *seen, 0.1])
    return files.table(path, ["Tools", "Port 1", *tool, "Port 2", *tool], rows)


def test_an_ndi_export_with_two_tools_of_which_one_gets_lost(tmp_path, images):
    options = {
        "poses": ndi_export(tmp_path / "ndi.csv", PROBE, 5000 + 3 * np.arange(COUNT), [0, 7]),
        "calibration": CALIBRATION,
    }
    assert "--tool" in refusal(images, **options)
    truth = np.delete(TRUTH, [0, 7], 0)
    assert_placed(dare.read_sweep(images, tool=2, **options), truth)
    assert_placed(
        dare.read_sweep(images, tool="Port 2", reference="1", **options), np.linalg.inv(files.REFERENCE[0]) @ truth
    )


@pytest.mark.parametrize("program", ["ToolBox", "API sample"])
def test_ndi_exports_with_serial_numbers_and_markers(tmp_path, images, program):
    header, rows = ["Tools"], [[2] for _ in range(COUNT)]
    for port, poses in ((1, files.REFERENCE), (2, PROBE)):
        label = f"Port 0x0{port}: {['Tibia', 'Probe'][port - 1]} tracker  s/n:3E4C880{port}"
        toolbox = program == "ToolBox"
        lead = f"{label},Frame,Time [sec],Face,State" if toolbox else "ToolInfo,Frame#,PortHandle,Face#,TransformStatus"
        marker = ",State,Tx,Ty,Tz" if toolbox else ",Marker0.Status,Tx,Ty,Tz"
        header += f"{lead},Q0,Qx,Qy,Qz,Tx,Ty,Tz,Error,Markers{marker * 3}".split(",")
        for index, (row, pose) in enumerate(zip(rows, np.roll(files.quaternion_rows(poses), 4, 1), strict=True)):
            tick, lost = 650512279 + 3 * index, port == 2 and index == 0
            if toolbox:
                row += [label, tick, 1778067471 + index / 20, 1, "Too Few Markers" if lost else "OK"]
            else:
                row += ["8700339 s/n:3E4C8800", tick, f"Port:{port}", 1, "Missing" if lost else "Enabled"]
            row += [*(["-3.697314E28" * toolbox] * 7 if lost else pose), 0.2, 3, *["Off Angle", 1.5, 2.5, 3.5] * 3]
    options = {"poses": files.table(tmp_path / "ndi.csv", header, rows), "calibration": CALIBRATION}
    assert "--tool" in refusal(images, **options)
    assert_placed(dare.read_sweep(images, tool=2, reference=1, **options), (np.linalg.inv(files.REFERENCE) @ TRUTH)[1:])


def test_a_log_with_a_row_for_each_tool_does_not_mix_them(tmp_path):
    images = files.folder(tmp_path / "images", [f"{time * 1000:.0f}.png" for time in TIMES_S])
    rows = [
        [name, time, *files.quaternion_rows(poses)[index]]
        for index, time in enumerate(TIMES_S)
        for name, poses in (("probe holder", files.REFERENCE), ("probe", PROBE))
    ]
    header = ["Tool ID", "time_s", *POSE_NAMES]
    options = {"poses": files.table(tmp_path / "log.csv", header, rows), "calibration": CALIBRATION}
    assert "2 tools: probe holder, probe" in refusal(images, **options)
    assert_placed(dare.read_sweep(images, tool="probe", **options))
    options |= {"tool": "probe", "reference": "holder"}
    assert_placed(dare.read_sweep(images, **options), np.linalg.inv(files.REFERENCE) @ TRUTH)
    files.table(tmp_path / "log.csv", header, rows[1:])
    assert "do not pair up" in refusal(images, **options)


def test_an_ndi_frame_counter_serves_as_a_clock(tmp_path, images):
    path = ndi_export(tmp_path / "ndi.csv", files.probe_at(100 + np.arange(0, 40, 2) / 60), 5000 + np.arange(0, 40, 2))
    options = {"poses": path, "calibration": CALIBRATION, "tool": 2, "frame_rate_hz": 20}
    assert "--pose-rate-hz" in refusal(images, **options)
    assert_placed(dare.read_sweep(images, pose_rate_hz=60, **options))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.avi", "mjpeg"), ("a.avi", "mpeg4"), ("a.mpg", "mpeg2video"), ("a.mkv", "ffv1")],
)
def test_a_video_with_a_pose_for_each_frame(tmp_path, poses, name, codec):
    sweep = dare.read_sweep(
        screens.write_video(tmp_path / name, SMOOTH, codec, 25), poses=poses, calibration=CALIBRATION
    )
    assert np.abs(sweep.frames.astype(int) - SMOOTH).mean(axis=(1, 2)).max() < 2
    np.testing.assert_allclose(sweep.timestamps_s, np.arange(COUNT) / 25)
    assert_placed(sweep)


def test_a_video_is_joined_by_time_only_on_a_shared_clock(tmp_path):
    video = screens.write_video(tmp_path / "a.mp4", SMOOTH)
    assert_placed(dare.read_sweep(video, poses=timed_poses(tmp_path / "t.csv", 100), calibration=CALIBRATION))
    options = {"poses": timed_poses(tmp_path / "t.csv"), "calibration": CALIBRATION}
    assert "different clocks" in refusal(video, **options)
    assert_placed(dare.read_sweep(video, time_offset_s=100, **options))


def test_far_apart_frames_of_a_long_video_are_the_right_ones(tmp_path):
    from dare.io.formats.video import read_video

    frames = np.random.default_rng(0).integers(0, 255, (900, 1, 1), np.uint8) + np.zeros((16, 16), np.uint8)
    video = read_video(screens.write_video(tmp_path / "a.mp4", frames)).frames
    wanted = np.array([3, 301, 302, 620, 899])
    np.testing.assert_array_equal(video.select(wanted).read(), video.read()[wanted])


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.avi", {})])
def test_a_truncated_video_is_refused(tmp_path, poses, name, options):
    video = screens.write_video(tmp_path / name, FRAMES, **options)
    video.write_bytes(video.read_bytes()[:-2000])
    assert "truncated" in refusal(video, poses=poses, pixel_mm=0.2)


@pytest.mark.parametrize("jpeg", [False, True])
def test_a_dicom_cine_gives_pixel_size_area_and_times_and_no_patient_field(tmp_path, poses, jpeg):
    cine = files.dicom(tmp_path / "Doe_Jane", SMOOTH, jpeg=jpeg, region=(8, 4, 55, 43), pixel_cm=(0.025, 0.03))
    sweep = dare.read_sweep(cine, poses=poses, calibration=files.MOUNT)
    np.testing.assert_allclose(sweep.frames, SMOOTH, atol=2 * jpeg)
    np.testing.assert_allclose(sweep.timestamps_s, TIMES_S - 100, atol=1e-9)
    assert dare.probe.picture_bounds(sweep.shape, sweep.mask) == (4, 43, 8, 55)
    assert_placed(sweep, PROBE @ files.MOUNT @ np.diag([0.25, 0.3, 1, 1]))
    dare.reconstruct([sweep]).save(tmp_path / "exam.dare")
    assert not any(word in (tmp_path / "exam.dare").read_bytes() for word in (b"Doe", b"8675309", b"19610412"))
    cine.write_bytes(cine.read_bytes()[:-1500])
    assert "truncated" in refusal(cine, poses=poses)


def test_an_ultra_nerf_sweep_has_its_origin_at_the_top_centre(tmp_path, images):
    stretched = PROBE.copy()
    stretched[:, :3, :3] *= np.linspace(0.99, 1.01, COUNT)[:, None, None]
    np.save(tmp_path / "poses.npy", stretched)
    assert "--probe-width-mm" in refusal(tmp_path)
    sweep = dare.read_sweep(tmp_path, probe_width_mm=16, probe_depth_mm=6)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    assert_placed(sweep, PROBE @ [[0.5, 0, 0, -7.75], [0, 0.25, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize("folders", [("frames_transfs", "frames_transfs"), ("frames", "transfs")])
def test_a_tus_rec_scan_finds_its_poses_and_the_calibration_that_counts_pixels_from_one(tmp_path, folders):
    scan, tracked = (tmp_path / folder / "000" / "LH_Par_C_DtP.h5" for folder in folders)
    for path, name, values in ((scan, "frames", FRAMES), (tracked, "tforms", PROBE)):
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(path, "a") as file:
            file.create_dataset(name, data=values, compression="gzip")
    assert "--calibration" in refusal(scan)
    rows = [
        ["scaling_from_pixel_to_mm", "", "", ""],
        *files.SCALE.tolist(),
        ["spatial_calibration"],
        *files.MOUNT.tolist(),
    ]
    files.table(tmp_path / "calib_matrix.csv", None, rows)
    sweep = dare.read_sweep(scan)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    np.testing.assert_allclose(sweep.image_to_world @ [9, 4, 0, 1], TRUTH @ [10, 5, 0, 1])


@pytest.mark.parametrize(
    "stored", [FRAMES, np.asfortranarray(FRAMES), FRAMES / 255, FRAMES.astype(">u2") * 257, np.stack([FRAMES] * 3, -1)]
)
def test_numpy_frames_of_any_usual_type(tmp_path, poses, stored):
    np.save(tmp_path / "a.npy", stored)
    np.savez_compressed(tmp_path / "a.npz", frames=stored, image_to_world=TRUTH, timestamps_s=TIMES_S)
    for sweep in (
        dare.read_sweep(tmp_path / "a.npy", poses=poses, calibration=CALIBRATION),
        dare.read_sweep(tmp_path / "a.npz"),
    ):
        np.testing.assert_array_equal(sweep.frames, FRAMES)
        assert_placed(sweep)


def test_small_files_that_claim_much_are_refused_unread(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("frames.npy", "w") as entry,
    ):
        np.lib.format.write_array_header_1_0(
            entry, {"descr": "|u1", "fortran_order": False, "shape": (10**5, 999, 999)}
        )
    assert "99,800,100,000 bytes" in refusal(tmp_path / "a.npz")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("frames", (10**5, 999, 999), np.uint8, compression="gzip")
    assert "incomplete" in refusal(tmp_path / "a.h5")
    np.save(tmp_path / "a.npy", np.array([{}]))
    assert "pickled" in refusal(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", ["mha", "nrrd", "mp4", "dcm", "npy", "npz", "h5", "xyz"])
@pytest.mark.parametrize(
    "content", [b"", b"not what its name says\n" * 20, FRAMES.tobytes()], ids=["empty", "text", "noise"]
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, suffix, content):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    assert f"a.{suffix}" in refusal(tmp_path / f"a.{suffix}")


def test_a_wrong_transform_or_a_fine_spacing_is_refused_with_the_extent(images):
    stray = PROBE.copy()
    stray[5, :3, 3] += 40_000
    message = refusal(images, poses=stray, calibration=CALIBRATION)
    assert "spans 40,0" in message and "wrong transform" in message
    stray[5, :3, 3] -= 40_000
    stray[5:, :3, 3] += 1_500
    with pytest.raises(dare.DareError, match=r"\d mm"):
        dare.reconstruct([dare.read_sweep(images, poses=stray, calibration=CALIBRATION)], "plus", voxel_mm=0.05)


def test_a_missing_calibration_is_named_and_never_taken_as_identity(tmp_path, images):
    scan = files.mha(tmp_path / "a.mha", files.frame_fields(ProbeToTracker=PROBE))
    assert "nothing links Image to Probe" in refusal(scan)
    assert "no calibration links Image to Probe" in refusal(images, poses=PROBE)


def test_a_mirrored_pose_and_a_sheared_calibration_are_both_reported(images):
    mirrored, sheared = PROBE @ np.diag([1, 1, -1, 1]), files.SCALE.copy()
    sheared[:2, 1] = 0.25 * np.cos(np.radians(13.5)), 0.25 * np.sin(np.radians(13.5))
    message = refusal(images, poses=mirrored, calibration=sheared)
    assert "determinant -1" in message and "13.5 degrees apart" in message
    assert_placed(dare.read_sweep(images, poses=PROBE, calibration=CALIBRATION @ np.diag([1, 1, 0, 1])))


def test_a_sweep_that_collapses_points_at_metres(images):
    in_metres = np.diag([1e-3] * 3 + [1])
    poses = in_metres @ PROBE @ np.linalg.inv(in_metres)
    assert "metres" in refusal(images, poses=poses, calibration=CALIBRATION)
    assert "metres" in refusal(images, poses=in_metres @ TRUTH)
    assert_placed(dare.read_sweep(images, poses=in_metres @ TRUTH, length_unit="m"))
    for calibration in (CALIBRATION, in_metres @ CALIBRATION):
        assert_placed(dare.read_sweep(images, poses=poses, calibration=calibration, length_unit="m"))


@pytest.mark.parametrize(("size", "expected"), [("32 24 13", "9,984"), ("32 24 11", "8,448")])
def test_a_header_that_does_not_match_its_data_file_gives_both_sizes(tmp_path, size, expected):
    message = refusal(files.mha(tmp_path / "a.mhd", {}, DimSize=size))
    assert f"{expected} bytes" in message and "a.raw holds 9,216 bytes" in message


def test_a_calibration_with_scale_reslices_to_the_recorded_frame(images, poses):
    sweep = dare.read_sweep(images, poses=poses, calibration=CALIBRATION)
    view = dare.reconstruct([sweep]).reslice(TRUTH[6], shape=sweep.shape)
    assert np.corrcoef(view.image.ravel(), FRAMES[6].ravel())[0, 1] > 0.98
    assert "already" in refusal(images, poses=TRUTH, calibration=CALIBRATION)
    assert "already" in refusal(images, poses=poses, calibration=CALIBRATION, pixel_mm=0.1)


def test_menus_of_a_video_reach_neither_the_volume_nor_the_saved_exam(tmp_path, poses):
    screen = screens.screen(screens.fan(), background=16, count=COUNT)
    sweep = dare.read_sweep(
        screens.write_video(tmp_path / "a.mp4", screen.frames), poses=poses, calibration=CALIBRATION
    )
    dare.reconstruct([sweep]).save(tmp_path / "exam.dare")
    volume = dare.load(tmp_path / "exam.dare")
    view = volume.reslice(TRUTH[6])
    assert view.covered[screen.area].mean() > 0.98 and not view.covered[screen.writing].any()
    assert not volume.snapshot.sweeps()[0].frames[:, screen.writing].any()


@pytest.mark.parametrize("form", ["RGB", "YBR_FULL", "MONOCHROME1", "PALETTE COLOR", "RLE"])
def test_dicom_colour_forms_give_the_same_grey(tmp_path, poses, form):
    data = pydicom.dcmread(files.dicom(tmp_path / "a.dcm", FRAMES))
    if form in ("RGB", "RLE", "YBR_FULL"):
        rest = np.full_like(FRAMES, 128) if form == "YBR_FULL" else FRAMES
        data.set_pixel_data(np.stack([FRAMES, rest, rest], -1), form.replace("RLE", "RGB"), 8)
    else:
        data.set_pixel_data(255 - FRAMES, form, 8)
        for colour in ("Red", "Green", "Blue"):
            data.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
            data.add_new(
                f"{colour}PaletteColorLookupTableData", "OW", (257 * np.arange(256)[::-1]).astype("<u2").tobytes()
            )
    if form == "RLE":
        data.compress(pydicom.uid.RLELossless)
    data.save_as(tmp_path / "a.dcm")
    sweep = dare.read_sweep(tmp_path / "a.dcm", poses=poses)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    assert_placed(sweep, PROBE @ files.SCALE)


def test_times_in_the_wrong_unit_do_not_silently_lose_the_frames(tmp_path):
    ticks = np.arange(700)
    path = files.table(
        tmp_path / "t.csv",
        ["time", *POSE_NAMES],
        np.c_[ticks, files.quaternion_rows(files.probe_at(100 + ticks / 1e3))],
    )
    video = screens.write_video(tmp_path / "a.mp4", SMOOTH)
    assert "--time-unit" in refusal(video, poses=path, calibration=CALIBRATION)
    assert_placed(dare.read_sweep(video, poses=path, calibration=CALIBRATION, time_unit="ms"))


def test_a_calibration_without_a_scale_is_refused_on_small_frames_too(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((COUNT, 240, 320), np.uint8))
    options = {"poses": PROBE, "calibration": files.MOUNT, "mask": None}
    assert "no scale" in refusal(tmp_path / "a.npy", **options)
    assert_placed(dare.read_sweep(tmp_path / "a.npy", pixel_mm=1, **options), PROBE @ files.MOUNT)


def test_a_transform_that_slicer_saved_is_not_taken_as_a_plain_matrix(tmp_path, images):
    (tmp_path / "c.tfm").write_text("#Insight Transform File V1.0\nParameters: 1 0 0 0 1 0 0 0 1 5 6 7\n")
    assert "ITK transform file" in refusal(images, poses=PROBE, calibration=tmp_path / "c.tfm")


@pytest.mark.parametrize("white", [1, 255])
def test_floats_that_overshoot_white_a_little_keep_their_brightness(tmp_path, white):
    stored = FRAMES * (white / 255)
    stored[0, 0, 0] = 1.002 * white
    np.save(tmp_path / "a.npy", stored)
    frames = dare.read_sweep(tmp_path / "a.npy", poses=TRUTH).frames
    assert frames[0, 0, 0] == 255 and np.abs(frames[1:].astype(int) - FRAMES[1:]).max() <= 1


@pytest.mark.parametrize("name", ["a.ts", "a.mp4", "a.mkv", "a.avi"])
def test_frames_that_a_grabber_dropped_do_not_shift_the_others_in_time(tmp_path, name):
    kept = [0, 1, 2, 3, 7, 8, 9, 11]
    video = screens.write_video(tmp_path / name, SMOOTH[kept], "mpeg4" if "avi" in name else "libx264", ticks=kept)
    sweep = dare.read_sweep(video, poses=timed_poses(tmp_path / "t.csv", 100), calibration=CALIBRATION)
    assert_placed(sweep, TRUTH[kept])


def test_a_tablets_screen_recording_is_turned_as_players_show_it(tmp_path, poses):
    video = screens.write_video(tmp_path / "a.mp4", np.ascontiguousarray(np.rot90(SMOOTH, 1, (1, 2))))
    level, clockwise = (struct.pack(">5i", *(65536 * np.array(m))) for m in ([1, 0, 0, 0, 1], [0, 1, 0, -1, 0]))
    before, track_header, after = video.read_bytes().rpartition(b"tkhd")
    video.write_bytes(before + track_header + after.replace(level, clockwise, 1))
    assert np.abs(dare.read_sweep(video, poses=poses, pixel_mm=0.2).frames.astype(int) - SMOOTH).mean() < 2
