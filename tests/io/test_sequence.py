"""PLUS and Slicer sequences with their configs, on small made-up files."""

import gzip

import nrrd
import numpy as np
import pytest

import dare
from dare.io.formats.sequence import read_sequence
from dare.plus_config import read_config
from dare.tracking.transforms import link_of
from tests.io import files
from tests.io.files import CALIBRATION, COUNT, FRAMES, PROBE, REFERENCE, TIMES_S, TRUTH, assert_placed, refusal

FIELDS = files.frame_fields(ProbeToTracker=PROBE, ReferenceToTracker=REFERENCE)
IN_REFERENCE = np.linalg.inv(REFERENCE) @ TRUTH
SHIFT = np.eye(4) + np.outer([-7, -5, 0, 0], [0, 0, 0, 1])


@pytest.fixture
def xml(tmp_path):
    return files.config(tmp_path / "plus.xml")


@pytest.fixture
def scan(tmp_path):
    return lambda fields=FIELDS, name="scan.igs.mha", **changes: files.mha(tmp_path / name, fields, **changes)


@pytest.mark.parametrize("name", ["scan.igs.mha", "scan.mhd"])
@pytest.mark.parametrize("compress", [False, True])
def test_metaimage_gives_frames_times_and_the_usual_chain(scan, xml, name, compress):
    sweep = dare.read_sweep(scan(name=name, compress=compress), config=xml)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    np.testing.assert_allclose(sweep.timestamps_s, TIMES_S)
    assert_placed(sweep, IN_REFERENCE)


@pytest.mark.parametrize("name", ["scan.nrrd", "scan.nhdr"])
@pytest.mark.parametrize("encoding", ["raw", "gzip"])
def test_nrrd_as_pynrrd_writes_it(tmp_path, xml, name, encoding):
    header = {"kinds": ["domain", "domain", "list"], "encoding": encoding, **FIELDS, "Seq_Frame0003_Status": "INVALID"}
    nrrd.write(str(tmp_path / name), FRAMES, header, index_order="C")
    sweep = dare.read_sweep(tmp_path / name, config=xml)
    np.testing.assert_array_equal(sweep.frames, np.delete(FRAMES, 3, 0))
    assert_placed(sweep, np.delete(IN_REFERENCE, 3, 0))


def test_gzip_members_in_a_row(tmp_path):
    header = b"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 32 24 12\nkinds: domain domain list\nencoding: gz\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + b"".join(gzip.compress(part.tobytes()) for part in np.split(FRAMES, 4)))
    np.testing.assert_array_equal(read_sequence(tmp_path / "a.nrrd").frames.read(), FRAMES)


@pytest.mark.parametrize(
    ("code", "axes"), [("MFA", ()), ("UFD", 2), ("MN", 1), ("UNA", (1, 2)), ("??", ()), (None, ())]
)
def test_frames_are_flipped_to_mf_and_no_matrix_changes(scan, xml, code, axes):
    sweep = dare.read_sweep(scan(frames=np.flip(FRAMES, axes), UltrasoundImageOrientation=code), config=xml)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    assert_placed(sweep, IN_REFERENCE)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"UltrasoundImageOrientation": "XX"}, "--orientation"),
        ({"UltrasoundImageOrientation": "FM", "UltrasoundImageType": "BRIGHTNESS"}, "Scan-convert"),
        ({"UltrasoundImageType": "RF_IQ_LINE"}, "RF data"),
        ({"Kinds": "domain domain domain"}, "3D volume"),
        ({"DimSize": "32 -24 12"}, "whole numbers"),
        ({"DimSize": "32 24 3000000"}, "limits"),
        ({"DimSize": "8000 8000 1000", "compress": True}, "cannot expand"),
        ({"DimSize": "32 24 13", "compress": True}, "only 9,216 bytes"),
        ({"DimSize": "32 24 11", "compress": True}, "more than that"),
        ({"Seq_Frame0002_ProbeToTrackerTransform": "1 0 0"}, "frame 2 has 3 numbers"),
        ({"Seq_Frame0002_ProbeToTrackerTransform": "-1.#IND " * 16}, "NaN"),
        ({"Seq_Frame0002_ReferenceToTrackerTransform": "0 " * 16}, "singular"),
        ({f"Seq_Frame{n:04d}_ProbeToTrackerTransformStatus": "MISSING" for n in range(COUNT)}, "no valid frame"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(scan, xml, changes, cause):
    assert cause in refusal(scan(**changes), config=xml)


@pytest.mark.parametrize("compress", [False, True])
def test_a_file_that_is_cut_anywhere_is_refused(scan, xml, compress):
    path = scan(compress=compress)
    whole = path.read_bytes()
    for length in [*range(20, len(whole), 997), len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert "truncated" in refusal(path, config=xml)


def test_a_flipped_bit_in_compressed_frames_is_noticed(scan, xml):
    path = scan(compress=True)
    data = bytearray(path.read_bytes())
    data[-3000] ^= 4
    path.write_bytes(data)
    assert "truncated" in refusal(path, config=xml)


def test_only_the_links_of_the_chain_are_judged_and_by_status(scan, xml):
    fields = FIELDS | files.frame_fields(StylusToTracker=PROBE * np.nan)
    fields |= {f"Seq_Frame{n:04d}_StylusToTrackerTransformStatus": "INVALID" for n in range(COUNT)}
    fields |= {
        "Seq_Frame0000_ProbeToTrackerTransformStatus": "ok  ",
        "Seq_Frame0001_ProbeToTrackerTransformStatus": "OUT_OF_VIEW",
        "Seq_Frame0002_ReferenceToTrackerTransformStatus": "SWITCH1_IS_ON",
        "Seq_Frame0003_ImageStatus": "INVALID",
        "Seq_Frame0004_ProbeToTrackerTransform": None,
        "Seq_Frame0005_ProbeToTrackerTransformStatus": None,
    }
    sweep = dare.read_sweep(scan(fields), config=xml)
    kept = [0, *range(5, COUNT)]
    np.testing.assert_array_equal(sweep.frames, FRAMES[kept])
    assert_placed(sweep, IN_REFERENCE[kept])


def test_odd_names_padding_and_missing_times_do_no_harm(scan, xml):
    fields = files.frame_fields(None, ProbeToTracker=PROBE, Custom=PROBE, IdentityToIdentity=PROBE)
    fields |= {
        "Seq_Frame0000_Stylus": "1 2 3",
        "Seq_Frame0000_ProbeToTrackerTransform": "    ".join(
            f"{v:.12e}".replace("e-0", "e-00") for v in PROBE[0].ravel()
        ),
    }
    sweep = dare.read_sweep(scan(fields, UltrasoundImageType="BRIGHTNESSBRIGHTNESS"), config=xml)
    assert sweep.timestamps_s is None
    assert_placed(sweep)


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("ToolToTrackerTransform", ("Tool", "Tracker")),
        ("probeToRAS", ("Probe", "RAS")),
        ("ProbeToTracker-SequenceTransform", ("Probe", "Tracker")),
        ("AToBToC", None),
        ("CustomTransform", None),
    ],
)
def test_a_name_splits_at_its_one_to(name, link):
    assert link_of(name) == link


def test_links_run_both_ways_with_scale_to_the_frame_that_is_asked_for(tmp_path, scan):
    links = {
        "Image_to_Origin": files.SCALE,
        "Probe_to_Origin": np.linalg.inv(files.MOUNT),
        "Ras_to_Reference": PROBE[3],
    }
    xml = files.config(tmp_path / "c.xml", 'ReferenceCoordinateFrame="Ras"', **links)
    assert_placed(dare.read_sweep(scan(), config=xml), np.linalg.inv(PROBE[3]) @ IN_REFERENCE)
    assert_placed(dare.read_sweep(scan(), config=xml, reference="Tracker"))
    assert "Nothing links Image to RAS" in refusal(scan(), config=xml, reference="RAS")


def test_a_frames_calibration_wins_over_the_configs_and_stays(scan, xml):
    sweep = dare.read_sweep(scan(Seq_Frame0005_ImageToProbeTransform=files.words(CALIBRATION @ SHIFT)), config=xml)
    assert_placed(sweep, np.concatenate([IN_REFERENCE[:5], IN_REFERENCE[5:] @ SHIFT]))


def test_a_loop_is_refused_if_its_two_ways_disagree(scan, xml):
    assert_placed(
        dare.read_sweep(scan(FIELDS | files.frame_fields(ImageToReference=IN_REFERENCE)), config=xml), IN_REFERENCE
    )
    stale = scan(FIELDS | files.frame_fields(ImageToReference=IN_REFERENCE @ SHIFT))
    assert "loop" in refusal(stale, config=xml)
    assert_placed(dare.read_sweep(stale, calibration=CALIBRATION), IN_REFERENCE)


def test_a_crop_is_applied_exactly_once(tmp_path, scan, xml):
    cropped = scan(FIELDS | files.frame_fields(ImageToCroppedImage=[SHIFT] * COUNT))
    truth = IN_REFERENCE @ np.linalg.inv(SHIFT)
    own = files.config(tmp_path / "c.xml", Image_to_ImageFull=np.linalg.inv(SHIFT), ImageFull_to_Probe=CALIBRATION)
    assert_placed(dare.read_sweep(cropped, config=own), truth)
    assert "--image-frame" in refusal(cropped, config=xml)
    assert_placed(dare.read_sweep(cropped, config=xml, image_frame="CroppedImage"), truth)


@pytest.mark.parametrize(("scale", "cause"), [(0.0001, "metres"), (4023, "no probe gives"), (0, "singular")])
def test_an_implausible_calibration_is_refused(scan, scale, cause):
    assert cause in refusal(scan(), calibration=files.MOUNT @ np.diag([scale, scale, -scale, 1]))


def test_a_calibration_of_unit_scale_needs_a_pixel_size(tmp_path, scan):
    wide, xml = scan(frames=np.tile(FRAMES, 20)), files.config(tmp_path / "c.xml", Image_to_Probe=files.MOUNT)
    assert "--pixel-mm" in refusal(wide, config=xml)
    assert_placed(dare.read_sweep(wide, config=xml, pixel_mm=files.PIXEL_MM), IN_REFERENCE)


def test_clip_and_fan_are_those_of_plus(tmp_path, scan):
    clip = 'ClipRectangleOrigin="4 2" ClipRectangleSize="20 30"'
    mask = dare.read_sweep(scan(), config=files.config(tmp_path / "c.xml", clip), mask="config").mask
    assert dare.probe.picture_bounds(mask.shape, mask) == (2, 23, 4, 24)

    fan = 'FanAnglesDeg="-10 45" FanOriginPixel="12 -3" FanRadiusStartPixel="6" FanDepth="22"'
    sweep = dare.read_sweep(scan(), config=files.config(tmp_path / "c.xml", f"{clip} {fan}"))
    y, x = np.indices(mask.shape) - np.array([-3, 12])[:, None, None]
    sides, radius = np.minimum(y - x, x - y * np.tan(np.radians(-10))), np.hypot(x, y)
    depth = np.minimum.reduce([sides, radius - 6, 22 - radius])
    # PLUS draws each edge up to a pixel away from the exact one.
    assert sweep.mask[mask & (depth > 1)].all() and not sweep.mask[~mask | (depth < -1)].any()
    assert sweep.probe == dare.Probe(face_px=(12, 3), apex_px=(12, -3))
    off = 'ClipRectangleSize="0 0" FanAnglesDeg="0 0" FanRadiusStopPixel="5"'
    assert read_config(files.config(tmp_path / "c.xml", off)).mask(mask.shape) is None


@pytest.mark.parametrize(
    ("encoding", "declared"), [("utf-8-sig", "UTF-8"), ("utf-16", "UTF-16"), ("cp1252", "windows-1252")]
)
def test_a_config_saved_by_windows(scan, xml, encoding, declared):
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n<!-- 5 µs, 90° -->\r\n{xml.read_text()}\r\n'
    xml.write_bytes(text.encode(encoding))
    assert_placed(dare.read_sweep(scan(), config=xml), IN_REFERENCE)


def tracker_file(path, times_s, **transforms):
    fields = files.frame_fields(times_s, **transforms) | {"Seq_Frame0000_ImageStatus": "INVALID"}
    return files.mha(path, fields, np.empty((len(times_s), 0, 0), np.uint8), UltrasoundImageOrientation="XX")


def test_video_and_tracker_files_are_joined_by_time(tmp_path, scan, xml):
    times_s = np.arange(99.9, 101, 1 / 46).round(6)
    tracker = tracker_file(tmp_path / "tracker.mha", times_s, ProbeToTracker=files.probe_at(times_s))
    placeholders = files.frame_fields(ProbeToTracker=[np.eye(4)] * COUNT)
    video = scan({key: value for key, value in placeholders.items() if "0002" not in key})
    assert "placeholder" in refusal(video, config=xml)
    assert_placed(dare.read_sweep(video, config=xml, poses=tracker), np.delete(TRUTH, 2, 0))
    late = dare.read_sweep(scan(files.frame_fields()), config=xml, poses=tracker, time_offset_s=-0.065)
    assert_placed(late, files.probe_at(TIMES_S - 0.065) @ CALIBRATION)


@pytest.mark.parametrize("frames_first", [False, True])
def test_slicers_image_sequence_with_a_file_for_each_transform(tmp_path, xml, frames_first):
    axis, kinds = (0, ["list", *["domain"] * 3]) if frames_first else (3, [*["domain"] * 3, "list"])
    header = {"kinds": kinds, f"axis {axis} index values": " ".join(f"{t:.2f}".replace(".", "%2E") for t in TIMES_S)}
    voxels = np.moveaxis(FRAMES[:, None], 0, -1) if frames_first else FRAMES[:, None]
    nrrd.write(str(tmp_path / "Image.seq.nrrd"), np.ascontiguousarray(voxels), header, index_order="C")
    poses = [
        tracker_file(tmp_path / "probe.seq.mha", TIMES_S, ProbeToTracker=PROBE),
        tracker_file(tmp_path / "reference.seq.mha", TIMES_S, ReferenceToTracker=REFERENCE),
    ]
    for path in poses:
        path.write_text(path.read_text().replace("Transform = ", "Transform =").rstrip())
    sweep = dare.read_sweep(tmp_path / "Image.seq.nrrd", poses=poses, config=xml)
    np.testing.assert_array_equal(sweep.frames, FRAMES)
    assert_placed(sweep, IN_REFERENCE)


def slicer_images(path, **geometry):
    header = {"kinds": [*["domain"] * 3, "list"], "axis 3 index values": " ".join(f"{t:.2f}" for t in TIMES_S)}
    nrrd.write(str(path), np.ascontiguousarray(FRAMES[:, None]), header | geometry, index_order="C")
    return path


@pytest.mark.parametrize(("space", "sign"), [("left-posterior-superior", -1), ("right-anterior-superior", 1)])
def test_slicers_images_lie_where_slicer_shows_them(tmp_path, xml, space, sign):
    directions = [[-0.2 * sign, 0, 0], [0, -0.3 * sign, 0], [0, 0, 1], [np.nan] * 3]
    geometry = {"space": space, "space directions": directions, "space origin": [4 * sign, 5 * sign, 6]}
    images = slicer_images(tmp_path / "Image.seq.nrrd", **geometry)
    poses = tracker_file(tmp_path / "a.seq.mha", TIMES_S, **{"ImageToReference-Sequence": PROBE})
    truth = PROBE @ [[-0.2, 0, 0, 4], [0, -0.3, 0, 5], [0, 0, 1, 6], [0, 0, 0, 1]]
    assert_placed(dare.read_sweep(images, poses=poses), truth)
    poses = tracker_file(tmp_path / "b.seq.mha", TIMES_S, ProbeToTracker=PROBE)
    assert_placed(dare.read_sweep(images, poses=poses, config=xml))


def test_a_transform_sequence_that_kept_slicers_default_name(tmp_path, xml):
    images = slicer_images(tmp_path / "Sequence.seq.nrrd")
    poses = tracker_file(tmp_path / "Sequence_1.seq.mha", TIMES_S, Sequence_1=PROBE)
    assert_placed(dare.read_sweep(images, poses=poses, config=xml))
    assert "names such as ProbeToTracker" in refusal(images, poses=[poses, poses], config=xml)


def test_one_tracker_file_does_not_silently_replace_another(tmp_path, xml):
    poses = [tracker_file(tmp_path / f"{name}.mha", TIMES_S, ProbeToTracker=PROBE) for name in "ab"]
    message = refusal(slicer_images(tmp_path / "Image.seq.nrrd"), poses=poses, config=xml)
    assert "a.mha and b.mha both hold ProbeToTracker" in message


def test_a_large_recording_is_streamed_and_gives_the_same(scan, xml, monkeypatch):
    path = scan(compress=True, Seq_Frame0003_ImageStatus="INVALID")
    monkeypatch.setattr("dare.io.recording.READ_AT_ONCE_BYTES", 1000)
    monkeypatch.setattr("dare.io.frames.PIECE_BYTES", 2000)
    chunks = [chunk for _, chunk in dare.read_sweep(path, config=xml).chunks()]
    assert max(map(len, chunks)) == 2
    np.testing.assert_array_equal(np.concatenate(chunks), np.delete(FRAMES, 3, 0))
