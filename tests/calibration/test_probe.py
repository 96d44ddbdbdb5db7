import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageDraw

import dare
from dare import DareError
from dare.calibration import NWires, Sightings, calibrate_probe, find_wires, read_wires, sight_wires
from dare.geometry import corners_mm
from dare.io.formats.sequence_writer import write_sequence
from dare.io.tables.pose_writer import write_pose_table
from dare.plus_config import read_config
from dare.simulation import simulate_wires
from dare.simulation.files import write_wires
from dare.simulation.rigs import TRANSDUCER, WIRES_MM
from dare.tracking.transforms import Track

PLUS_IMAGE_TO_PROBE = np.array(
    [
        [-0.000519165, 0.0744587, 0.000837223, 11.2137],
        [-0.0803067, -0.0000668987, 0.00174527, 48.4162],
        [0.00181709, -0.000804192, 0.0773718, -0.398993],
        [0, 0, 0, 1],
    ]
)
WIRES = NWires(WIRES_MM)


@pytest.fixture(scope="module")
def rig():
    return simulate_wires(1, frames=40)


@pytest.fixture(scope="module")
def phantom_to_probe(rig):
    return np.linalg.inv(rig.probe_to_tracker) @ rig.reference_to_tracker @ rig.phantom_to_reference


@pytest.fixture(scope="module")
def sightings(rig, phantom_to_probe):
    return sight_wires(rig.frames, phantom_to_probe, WIRES)


@pytest.fixture(scope="module")
def true_pixels(rig, phantom_to_probe):
    """Where each wire crosses each frame's plane, from geometry alone."""
    to_image = np.linalg.inv(rig.image_to_probe) @ phantom_to_probe
    ends = np.einsum("fij,nwej->efnwi", to_image[:, :3, :3], WIRES_MM) + to_image[:, None, None, :3, 3]
    return (ends[0] + (ends[1] - ends[0]) * (ends[0] / (ends[0] - ends[1]))[..., 2:])[..., :2]


@pytest.fixture
def folder(rig, tmp_path):
    write_wires(tmp_path, rig)
    return tmp_path


def corner_error_mm(found, true):
    return np.linalg.norm(corners_mm(found, TRANSDUCER.shape) - corners_mm(true, TRANSDUCER.shape), axis=-1).max()


def test_the_real_recording_is_calibrated_at_least_as_well_as_by_plus(data):
    config = data / "plus/PlusDeviceSet_fCal_Sim_SpatialCalibration_2.0.xml"
    seen, unseen = (
        read_wires(data / f"plus/fCal_Test_{name}_3NWires_fCal2.0.igs.mha", config)
        for name in ("Calibration", "Validation")
    )
    matrix = calibrate_probe(seen).image_to_probe
    assert unseen.searched == 103 and len(unseen) >= 0.9 * 103
    assert unseen.errors_mm(matrix).mean() <= unseen.errors_mm(PLUS_IMAGE_TO_PROBE).mean() < 0.65
    assert np.allclose(matrix[:3, :3], PLUS_IMAGE_TO_PROBE[:3, :3], atol=5e-4)


def test_wires_are_found_where_they_cross_the_plane(sightings, true_pixels):
    assert len(sightings) == len(true_pixels)
    misses_mm = np.linalg.norm(sightings.pixels - true_pixels, axis=-1) * TRANSDUCER.pixel_mm
    assert misses_mm.mean() < TRANSDUCER.pixel_mm and misses_mm.max() < 2 * TRANSDUCER.pixel_mm


def test_exact_spots_give_the_exact_points_on_the_diagonals(rig, sightings, true_pixels):
    exact = replace(sightings, pixels=true_pixels)
    assert exact.errors_mm(rig.image_to_probe).max() < 1e-9


def test_clutter_and_other_pixel_sizes_do_not_mislead_the_finder(rig, true_pixels):
    rng = np.random.default_rng(0)
    for frame, expected in zip(rig.frames[::4], true_pixels[::4], strict=True):
        cluttered = frame.copy()
        cluttered[:5] = cluttered[-12:-6] = 230  # The probe's ringing, and the floor.
        for row, column in rng.integers(15, 240, (5, 2)):
            if np.abs(expected[..., 1] - row).min() > 14:
                cluttered[row : row + 3, column : column + 5] = 255
        scale = rng.uniform(0.7, 2.5)
        size = np.rint(np.multiply(frame.shape[::-1], scale)).astype(int)
        found = find_wires(np.asarray(Image.fromarray(cluttered).resize(tuple(size))), WIRES)
        assert (found + 0.5) * frame.shape[::-1] / size - 0.5 == pytest.approx(expected, abs=1.5)


def test_a_frame_without_every_wire_gives_nothing(rig, true_pixels):
    for index, (column, row) in enumerate(true_pixels[0].reshape(-1, 2).astype(int)):
        frame = rig.frames[0].copy()
        frame[row - 10 : row + 10, column - 14 : column + 14] = 10
        assert find_wires(frame, WIRES) is None, f"wire {index}"
    speckle = np.random.default_rng(0).integers(0, 255, (200, 300), np.uint8)
    assert find_wires(speckle, WIRES) is None and find_wires(speckle * 0, WIRES) is None


def test_the_simulated_calibration_is_recovered(rig, sightings):
    result = calibrate_probe(sightings)
    assert corner_error_mm(result.image_to_probe, rig.image_to_probe) < 0.2
    assert result.skew_deg < 0.3


def test_tracking_faults_in_a_fifth_of_the_frames_do_not_move_the_result(rig, sightings):
    faulty = sightings.phantom_to_probe.copy()
    faulty[::5, :3, 3] += (6, -4, 9)
    result = calibrate_probe(replace(sightings, phantom_to_probe=faulty))
    assert np.array_equal(result.outliers.all(axis=1), np.arange(40) % 5 == 0)
    assert corner_error_mm(result.image_to_probe, rig.image_to_probe) < 0.2


@pytest.mark.parametrize("layers", [3, 2], ids=["lopsided phantom", "symmetric phantom"])
@pytest.mark.parametrize("axis", [0, 1], ids=["mirrored", "upside down"])
def test_flipped_images_get_the_flipped_calibration(rig, phantom_to_probe, layers, axis):
    frames = np.flip(rig.frames[::2], 2 - axis)
    if layers == 2:
        frames = np.flip(rig.frames[::2] * (np.arange(TRANSDUCER.shape[0]) < 158)[:, None], 2 - axis)
    flip = np.eye(4)
    flip[axis, [axis, 3]] = -1, TRANSDUCER.shape[1 - axis] - 1
    result = calibrate_probe(sight_wires(frames, phantom_to_probe[::2], NWires(WIRES_MM[:layers])))
    assert corner_error_mm(result.image_to_probe, rig.image_to_probe @ flip) < 0.5


def test_a_calibration_that_cannot_be_right_is_refused(sightings: Sightings):
    with pytest.raises(DareError, match="No calibration fits"):
        calibrate_probe(replace(sightings, phantom_to_probe=np.roll(sightings.phantom_to_probe, 10, axis=0)))
    one_n = replace(sightings, wires=NWires(WIRES_MM[:1]), pixels=np.tile(sightings.pixels[:1, :1], (40, 1, 1, 1)))
    with pytest.raises(DareError, match="stay on one line"):
        calibrate_probe(one_n)


@pytest.mark.parametrize(("name", "option"), [("out.txt", "calibration"), ("out.xml", "config")])
def test_the_command_writes_a_calibration_that_reading_takes(cli, rig, folder, name, option):
    recording = folder / "wires.igs.mha"
    arguments = "calibrate", "probe", recording, "--config", folder / "wires.xml", "-o", folder / name
    figures = json.loads(cli(*arguments, "--validation", recording, "--json").out)
    assert figures["calibration"] == figures["validation"] and figures["validation"]["mean_mm"] < 0.2
    assert Image.open(folder / f"{name}.png").width > 1000
    sweep = dare.read_sweep(recording, mask=None, **{option: folder / name})
    expected = np.linalg.inv(rig.reference_to_tracker) @ rig.probe_to_tracker @ rig.image_to_probe
    assert corner_error_mm(sweep.image_to_world, expected) < 0.2
    assert "already exists" in cli(*arguments).err


IDENTITY = 'Matrix="1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1"'


@pytest.mark.parametrize("old", [["Probe", "Image"], ["Image", "Transducer", "Probe"]])
def test_an_earlier_calibration_is_replaced_and_the_rest_of_the_config_kept(cli, rig, folder, old):
    config = folder / "wires.xml"
    links = "".join(f'<Transform From="{a}" To="{b}" {IDENTITY}/>' for a, b in pairwise(old))
    config.write_text(config.read_text().replace("</CoordinateD", f"<!-- ours -->{links}</CoordinateD"))
    cli("calibrate", "probe", folder / "wires.igs.mha", "--config", config, "-o", config, "--overwrite")
    transforms = read_config(config).transforms
    assert set(transforms) - {("Image", "Transducer")} == {("Phantom", "Reference"), ("Image", "Probe")}
    assert corner_error_mm(transforms["Image", "Probe"].matrices[0], rig.image_to_probe) < 0.2
    assert "<!-- ours -->" in config.read_text()


def test_a_separate_tracker_file_is_joined_by_time_and_invalid_poses_are_passed_over(rig, folder):
    markers = {
        ("Probe", "Tracker"): Track.of(rig.probe_to_tracker, np.arange(40) >= 5),
        ("Reference", "Tracker"): Track.of(rig.reference_to_tracker),
    }
    write_sequence(folder / "video.mha", rig.frames, {}, rig.frame_times_s)
    write_sequence(folder / "tracker.mha", None, markers, rig.frame_times_s + 0.1)
    seen = read_wires(folder / "video.mha", folder / "wires.xml", poses=folder / "tracker.mha", time_offset_s=0.1)
    assert seen.searched == 35
    assert corner_error_mm(calibrate_probe(seen).image_to_probe, rig.image_to_probe) < 0.2


def test_burnt_in_text_does_not_hide_the_wires(rig, tmp_path):
    menu = Image.new("L", (400, TRANSDUCER.shape[0]))
    for row in range(5, 250, 20):
        ImageDraw.Draw(menu).text((310, row), "Gain 54  FR 21", fill=255)
    write_wires(tmp_path, replace(rig, frames=np.maximum(np.pad(rig.frames, ((0, 0), (0, 0), (0, 100))), menu)))
    seen = read_wires(tmp_path / "wires.igs.mha", tmp_path / "wires.xml")
    assert len(seen) == 40
    assert corner_error_mm(calibrate_probe(seen).image_to_probe, rig.image_to_probe) < 0.2


def test_plain_frames_and_a_pose_table_will_do(cli, rig, folder):
    np.save(folder / "frames.npy", rig.frames)
    write_pose_table(folder / "tracker.csv", np.linalg.inv(rig.reference_to_tracker) @ rig.probe_to_tracker)
    config = folder / "wires.xml"
    config.write_text(config.read_text().replace('To="Reference"', 'To="Tracker"'))
    options = "--poses", folder / "tracker.csv", "-o", folder / "out.txt"
    assert "with --config" in cli("calibrate", "probe", folder / "frames.npy", *options).err
    cli("calibrate", "probe", folder / "frames.npy", "--config", config, *options)
    assert corner_error_mm(np.loadtxt(folder / "out.txt"), rig.image_to_probe) < 0.2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("NWire", "CoplanarParallelWires", "defines no N-wire phantom"),
        ('EndPointBack="15 8 20"', 'EndPointBack="15 8"', "three numbers"),
        ('EndPointBack="15 8 20"', 'EndPointBack="5 8 20"', "do not form Ns"),
        ('From="Phantom"', 'From="Stylus"', "Nothing links Phantom to Probe"),
        (" 26 ", " 46 ", "wires were found in 0 of 40"),
    ],
)
def test_a_config_that_does_not_fit_is_named_and_nothing_is_written(cli, folder, old, new, cause):
    config = folder / "wires.xml"
    config.write_text(config.read_text().replace(old, new))
    outcome = cli("calibrate", "probe", folder / "wires.igs.mha", "--config", config, "-o", folder / "out.txt")
    assert outcome.code == 1 and cause in outcome.err
    assert not list(folder.glob("*out*"))


def test_the_simulators_config_holds_its_wires(folder):
    assert np.array_equal(NWires.from_config(read_config(folder / "wires.xml")).ends_mm, WIRES_MM)
