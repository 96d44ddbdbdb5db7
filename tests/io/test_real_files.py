"""Public recordings: each is read correctly, or refused with its true cause."""

import numpy as np
import pydicom.examples
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

import dare
from dare.geometry import to_world
from dare.io.formats.sequence import read_sequence
from dare.picture.area import find_picture
from dare.probe import picture_bounds
from tests.io.files import MOUNT, assert_placed, probe_at, refusal, rigid
from tests.io.screens import rectangle, screen

SPINE = "SpinePhantomFreehand.igs.mha", "PlusDeviceSet_SpinePhantomFreehandReconstructionOnly.xml"
NWIRE = "NwirePhantomFreehand.igs.mha", "PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2.xml"
BONE = "BoneUltrasound_L14.igs.mha", "BoneUltrasound_L14_config.xml"


def read(data, recording, config, **options):
    return dare.read_sweep(data / "plus" / recording, config=data / "plus" / config, **options)


@pytest.mark.parametrize("number", [0, 1, 2])
def test_the_legs_tracker_table_gives_its_poses_and_its_frames_stay_whole(data, number):
    folder = data / "leg" / f"pass{number}"
    truth = np.loadtxt(folder / "poses.csv", delimiter=",", skiprows=1, usecols=range(1, 18))
    tracked = {"poses": f"{folder}_tracker.csv", "calibration": data / "leg" / "image_to_probe.txt", "euler": "xyz"}
    for sweep in (dare.read_sweep(folder), dare.read_sweep(folder, **tracked)):
        assert_placed(sweep, truth[:, 1:].reshape(-1, 4, 4), atol=1e-5)
        np.testing.assert_allclose(sweep.timestamps_s, truth[:, 0])
        assert sweep.mask is None


def test_the_livers_fan_is_found_and_reconstructs(data):
    sweep = dare.read_sweep(data / "liver" / "sweep.mp4", pixel_mm=0.314818)
    lit = np.median(sweep.frames[::7], axis=0) > 19
    assert len(sweep) == 140 and (sweep.mask & lit).sum() / (sweep.mask | lit).sum() > 0.98
    assert abs(sweep.probe.apex_px[0] - 368.5) < 2 and sweep.probe.apex_px[1] < 0 and not sweep.probe.upward
    view = dare.reconstruct([sweep]).reslice(sweep.image_to_world[70])
    assert np.corrcoef(view.image[sweep.mask], sweep.frames[70][sweep.mask])[0, 1] > 0.98


@pytest.mark.parametrize(("names", "columns"), [(SPINE, (187, 631)), (BONE, (176, 642))])
def test_black_margins_are_lost_and_no_echo_is(data, names, columns):
    sweep = read(data, *names)
    assert picture_bounds(sweep.shape, sweep.mask)[2:] == columns
    assert sweep.frames[:, ~sweep.mask].max() == 0


def test_the_chain_gives_the_origin_of_pluss_own_volume(data):
    sweep = read(data, *NWIRE, mask="config")
    top, bottom, left, right = picture_bounds(sweep.shape, sweep.mask)
    corners = to_world(sweep.image_to_world, [(left, top), (right, top), (left, bottom), (right, bottom)])
    origin = SimpleITK.ReadImage(data / "plus" / "NwirePhantomFreehandReconstructed.mha").GetOrigin()
    np.testing.assert_allclose(corners.min(axis=(0, 1)), origin, atol=1e-3)

    twin = read(data, "NwirePhantomFreehand.igs.nrrd", NWIRE[1])
    assert np.array_equal(twin.frames, SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(data / "plus" / NWIRE[0])))
    assert_placed(twin, sweep.image_to_world)
    assert twin.mask[62:551, 167:655].all(), "the dark water must stay in"


def test_the_water_tanks_two_files_are_joined(data):
    name = str(data / "plus" / "WaterTankBottomTranslation")
    options = {"poses": f"{name}TrackerBuffer-trimmed.igs.mha", "pixel_mm": 0.1}
    sweep = dare.read_sweep(f"{name}VideoBuffer.igs.mha", time_offset_s=-0.0648, **options)
    depth = sweep.frames[:, :, 405:415].mean(axis=2).argmax(axis=1)
    positions = sweep.image_to_world[:, :3, 3] - sweep.image_to_world[:, :3, 3].mean(axis=0)
    assert abs(np.corrcoef(depth, positions @ np.linalg.svd(positions)[2][0])[0, 1]) > 0.97
    assert sweep.mask[:590, 210:610].all()


def test_a_real_screen_grab_loses_its_text_and_its_sparse_upward_fan_is_found(data):
    frames = read_sequence(next((data / "plus").glob("SegmentationTest*"))).frames.read()
    picture = find_picture(frames)
    assert picture.has_text and not picture.mask[:70].any() and not picture.mask[:, :130].any()
    assert picture.mask[125:360, 260:500].all() and picture.mask[385:410, 350:406].all()
    assert not picture.mask[330:345, 160:176].any(), "the focus mark lies beside the fan"
    # By the scale on the screen, the 0 of which is the face and the middle tick the central beam.
    assert picture.probe.upward and np.allclose(picture.probe.face_px, (378, 415), atol=3)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("Bk*", "untracked"),
        ("Color*", "screenshot"),
        ("*RfData*", "RF data"),
        ("SegmentationTest*", "nothing links Image to Tool"),
        ("*Reconstructed.mha", "3D volume"),
        ("*volumeRef.mha", "3D volume"),
        ("*TrackerBuffer*", "tracker-only"),
        ("*VideoBuffer*", "no poses"),
        ("fCal*", "nothing links Image to Probe"),
        ("*.xml", "--config"),
    ],
)
def test_what_is_no_sweep_is_named_for_what_it_is(data, pattern, cause):
    messages = [refusal(path) for path in (data / "plus").glob(pattern)]
    assert messages and all(cause in message for message in messages)


@pytest.mark.parametrize("background", [0, 50])
def test_real_tissue_with_its_ring_down_is_found_on_a_screen(data, background):
    tissue = dare.read_sweep(data / "leg" / "pass1", mask=None).frames[::8, :220, :230]
    shown = screen(rectangle(), background=background, count=len(tissue))
    shown.frames[:, 50:270, 90:320] = tissue
    mask = find_picture(shown.frames).mask
    assert mask[shown.area].mean() > 0.99 and not mask[~shown.area].any()


def test_the_legs_poses_in_centimetres_are_asked_about(data):
    folder, calibration = data / "leg" / "pass1", np.loadtxt(data / "leg" / "image_to_probe.txt")
    truth = dare.read_sweep(folder, mask=None).image_to_world
    table = np.loadtxt(f"{folder}_tracker.csv", delimiter=",", skiprows=1)
    tracked = rigid(Rotation.from_euler("xyz", table[:, 5:], degrees=True), table[:, 2:5] / 10)
    for options in ({"poses": tracked, "calibration": calibration}, {"poses": np.diag([0.1, 0.1, 0.1, 1]) @ truth}):
        assert "--length-unit mm, cm or in" in refusal(folder, **options)
        assert_placed(dare.read_sweep(folder, length_unit="cm", mask=None, **options), truth, atol=1e-4)
        assert len(dare.read_sweep(folder, length_unit="mm", mask=None, **options)) == len(truth)


def test_a_real_cine_that_was_shrunk_does_not_get_the_pixel_size_of_the_original():
    cine = pydicom.examples.get_path("ybr_color")  # 320 x 240, with the regions of 640 x 480
    poses = probe_at(100 + np.arange(30) / 10)
    assert "resized" in refusal(cine, poses=poses)
    assert "--pixel-mm" in refusal(cine, poses=poses, calibration=MOUNT)
    sweep = dare.read_sweep(cine, poses=poses, pixel_mm=1.021)
    assert sweep.mask[150, 60:270].all() and not sweep.mask[:, :35].any() and sweep.probe.apex_px is not None
