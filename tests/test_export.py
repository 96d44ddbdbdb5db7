import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import dare
from dare.export import scalar_volume
from dare.io.formats.sequence_writer import write_sweep
from dare.simulation import LIMB_LINEAR, Hand, Scanner, Tissue, limb, scan

FLIP = np.array([-1, -1, 1])


def oblique_sweep(level=None, turn_deg=0):
    """(sweep, where its one bright blob is). It turns about the middle of the block that it scans."""
    turn = Rotation.from_euler("zxy", [25 + turn_deg, 40, -70], degrees=True).as_matrix()
    poses = np.tile(np.eye(4), (30, 1, 1))
    poses[:, :3, :3] = 0.2 * turn
    poses[:, :3, 3] = (31, -47, 112) + (np.outer(np.arange(30), (0, 0, 0.2)) - (4, 5, 3)) @ turn.T
    k, row, column = np.indices((30, 50, 40))
    blob = 250 * np.exp(-((k - 9) ** 2 + (row - 35) ** 2 + (column - 12) ** 2) / 8)
    frames = blob if level is None else np.full(blob.shape, level)
    return dare.Sweep(frames.astype(np.uint8), poses), (poses[9] @ (12, 35, 0, 1))[:3]


def blob_in_itk(path):
    """In LPS, as ITK and so 3D Slicer read it."""
    image = sitk.ReadImage(path)
    voxels = sitk.GetArrayFromImage(image).astype(float)
    index = np.average(np.argwhere(voxels), axis=0, weights=voxels[voxels > 0])[::-1]
    return np.array(image.TransformContinuousIndexToPhysicalPoint(index.tolist()))


@pytest.fixture
def exam(tmp_path):
    dare.reconstruct(oblique_sweep()[0]).save(tmp_path / "exam.dare")
    return tmp_path / "exam.dare"


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii.gz"])
@pytest.mark.parametrize("method", ["adaptive", "dare", "plus", "tensor"])
def test_a_landmark_keeps_its_place_in_slicer(cli, exam, tmp_path, method, suffix):
    path, landmark_mm = tmp_path / f"volume é{suffix}", oblique_sweep()[1]
    assert cli("export", exam, "-o", path, "--method", method).code == 0
    np.testing.assert_allclose(FLIP * blob_in_itk(path), landmark_mm, atol=0.05)
    if suffix == ".nii.gz":
        image = nibabel.load(path)
        voxels = image.get_fdata()
        index = np.average(np.argwhere(voxels), axis=0, weights=voxels[voxels > 0])
        for affine in (image.get_sform(), image.get_qform()):
            np.testing.assert_allclose(nibabel.affines.apply_affine(affine, index), landmark_mm, atol=0.05)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii.gz"])
def test_a_world_in_lps_keeps_its_numbers_in_itk(cli, exam, tmp_path, suffix):
    assert cli("export", exam, "-o", tmp_path / f"volume{suffix}", "--world", "lps").code == 0
    np.testing.assert_allclose(blob_in_itk(tmp_path / f"volume{suffix}"), oblique_sweep()[1], atol=0.05)


def test_with_a_config_the_file_is_the_one_that_plus_writes(cli, data, tmp_path):
    config = data / "plus" / "PlusDeviceSet_VolumeReconstructionOnly_SonixRP_TRUS_D70mm_LN_MEAN.xml"
    options = "--method", "plus", "--config", config, "--world", "lps"
    assert cli("export", data / "plus" / "SpinePhantomFreehand.igs.mha", "-o", tmp_path / "v.mha", *options).code == 0
    ours = sitk.ReadImage(tmp_path / "v.mha")
    theirs = sitk.ReadImage(data / "plus" / "vtkVolumeReconstructorTestLNMEANvolumeRef.mha")
    for part in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(ours, part)(), getattr(theirs, part)(), atol=1e-3)
    assert np.corrcoef(*(sitk.GetArrayFromImage(image).ravel() for image in (ours, theirs)))[0, 1] > 0.995


def test_each_direction_gets_its_own_volume():
    dark, bright = oblique_sweep(50)[0], oblique_sweep(200, turn_deg=60)[0]
    volume = dare.reconstruct([dark, bright])
    for choice, level in [({"frame": 3}, 50), ({"frame": 40}, 200), ({"beam": bright.image_to_world[0, :3, 1]}, 200)]:
        voxels = scalar_volume(volume, voxel_mm=0.5, **choice).voxels
        assert voxels[tuple(np.array(voxels.shape) // 2)] == level


def test_the_stack_looks_along_the_asked_beam(cli, exam, tmp_path):
    figures = json.loads(cli("export", exam, "-o", tmp_path / "v.nrrd", "--beam", 0, -3, 4, "--json").out)
    np.testing.assert_allclose(np.array(figures["voxel_to_world"])[:3, 1], [0, -0.12, 0.16], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("v.vtk", [], "no volume format"),
        ("exam.dare", [], "no volume format"),
        ("v.mha", ["--frame", 30], "0 to 29"),
        ("v.stl", ["--frame", 3], "not the skin"),
        ("v.mha", ["--confidence", "c.png"], "no volume format"),
        ("v.mha", ["--beam", 0, 0, 0], "direction"),
        ("v.mha", ["--voxel-mm", 0.001], "too fine"),
        ("v.mha", ["--voxel-mm", 0], "voxel_mm"),
        ("v.mha", ["--method", "plus", "--frame", 1], "every direction"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(cli, exam, tmp_path, name, options, cause):
    outcome = cli("export", exam, "-o", tmp_path / name, *options)
    assert outcome.code == 1 and cause in outcome.err and list(tmp_path.iterdir()) == [exam]


def test_an_existing_file_is_kept(cli, exam, tmp_path):
    (tmp_path / "v.nrrd").write_text("mine")
    assert "already exists" in cli("export", exam, "-o", tmp_path / "v.nrrd").err
    assert (tmp_path / "v.nrrd").read_text() == "mine"


def test_a_recording_is_not_replaced_by_its_own_volume(cli, tmp_path):
    write_sweep(scan := tmp_path / "scan.mha", oblique_sweep(50)[0])
    before = scan.read_bytes()
    assert "is an input" in cli("convert", scan, "-o", scan, "--overwrite").err
    assert "is an input" in cli("export", scan, "-o", tmp_path / "." / "scan.mha", "--overwrite").err
    assert scan.read_bytes() == before


@pytest.mark.parametrize("method", ["adaptive", "plus"])
def test_confidence_and_coverage_lie_on_the_volume_and_tell_fluid_from_no_data(cli, exam, tmp_path, method):
    paths = [tmp_path / name for name in ("v.nrrd", "confidence.mha", "coverage.nii.gz")]
    options = "--method", method, "--confidence", paths[1], "--coverage", paths[2]
    assert cli("export", exam, "-o", paths[0], *options, *["--beam", 1, 1, 0] * (method != "plus")).code == 0
    images = [sitk.ReadImage(path) for path in paths]
    voxels, confidence, coverage = map(sitk.GetArrayFromImage, images)
    np.testing.assert_allclose([image.GetOrigin() for image in images], [images[0].GetOrigin()] * 3, atol=1e-3)
    assert np.array_equal(coverage, confidence > 0) and coverage[voxels > 0].all()
    assert 0.1 < coverage[voxels == 0].mean() < 0.9


def test_neither_ring_down_nor_another_passs_skin_stands_above_the_skin():
    body, rng = limb(), np.random.default_rng(0)
    scanner = Scanner(phantom=body, transducer=LIMB_LINEAR, tissue=Tissue(pressure=True))
    hands = [Hand.on(body, length_mm=10, sunk_mm=0.3, wobble_deg=0, tilt_deg=(0, 0, rock)) for rock in (-12, 0, 12)]
    volume = dare.reconstruct([scan(scanner, hand.stroke(15, rng)) for hand in hands])
    scalar = scalar_volume(volume, voxel_mm=0.4, beam=(0, 1, 0))
    shown = np.insert(np.argwhere(scalar.voxels > 50)[:, ::-1], 3, 1, axis=1) @ scalar.voxel_to_world[:3].T
    depths_mm = body.depth_inside_mm(shown)
    assert depths_mm.min() > -1.5
    assert np.histogram(depths_mm, [1, 2])[0] > 0.8 * np.histogram(depths_mm, [5, 6])[0]
