import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy.spatial.transform import Rotation

import dare
from benchmarks.peers import vtk_volume_reslicer
from dare.kernels import threads
from dare.methods.plus import reslice
from tests.methods import plus_oracle

SPINE, ONLY = "SpinePhantomFreehand", "PlusDeviceSet_VolumeReconstructionOnly_"
REFERENCES = [
    (SPINE, "PlusDeviceSet_SpinePhantomFreehandReconstructionOnly", "SpinePhantomFreehandReconstructed"),
    (SPINE, ONLY + "SonixRP_TRUS_D70mm_LN_MEAN", "vtkVolumeReconstructorTestLNMEANvolumeRef"),
    (SPINE, ONLY + "SonixRP_TRUS_D70mm_NN_LATE", "vtkVolumeReconstructorTestNNLATEvolumeRef"),
    (SPINE, ONLY + "SpinePhantom_LN_MAXI", "vtkVolumeReconstructorTestLNMAXIvolumeRef"),
    (
        "NwirePhantomFreehand",
        "PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2",
        "NwirePhantomFreehandReconstructed",
    ),
]


def random_sweep(seed, count=5, shape=(14, 40), pixel_mm=0.3, step_mm=0.7, masked=True):
    rng = np.random.default_rng(seed)
    turns = Rotation.random(random_state=seed) * Rotation.from_rotvec(rng.normal(0, 0.05, (count, 3)))
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = turns.as_matrix() * pixel_mm
    poses[:, :3, 3] = rng.normal(0, 50, 3) + np.outer(np.arange(count) * step_mm, turns[0].as_matrix()[:, 2])
    mask = rng.random(shape) < 0.9 if masked else None
    return dare.Sweep(rng.integers(0, 256, (count, *shape), dtype=np.uint8), poses, mask=mask)


def expected_paste(sweep, grid, interpolation="linear", compounding="mean"):
    place = grid.origin_mm, grid.spacing_mm, grid.counts
    return plus_oracle.paste(sweep.frames, sweep.image_to_world, sweep.mask, *place, interpolation, compounding)


def config_with(tmp_path, attributes, children=""):
    path = tmp_path / "config.xml"
    element = f'<VolumeReconstruction OutputSpacing="0.5 0.5 0.5" {attributes}>{children}</VolumeReconstruction>'
    path.write_text(f"<PlusConfiguration>{element}</PlusConfiguration>")
    return path


def cube_element(kind, size, least_known):
    return f'<HoleFillingElement Type="{kind}" Size="{size}" Stdev="0.8" MinimumKnownVoxelsRatio="{least_known}"/>'


@pytest.mark.parametrize(("recording", "config", "reference"), REFERENCES)
def test_the_volume_is_the_one_that_plus_makes(data, recording, config, reference):
    config = data / "plus" / f"{config}.xml"
    sweep = dare.read_sweep(data / "plus" / f"{recording}.igs.mha", config=config, mask="config")
    model = dare.reconstruct(sweep, method="plus", config=config).model
    theirs = sitk.ReadImage(data / "plus" / f"{reference}.mha")
    np.testing.assert_allclose(model.grid.origin_mm, theirs.GetOrigin(), atol=1e-3)
    np.testing.assert_allclose(model.grid.spacing_mm, theirs.GetSpacing())
    assert (model.grid.counts - theirs.GetSize()).sum() == ("FreehandReconstructed" in reference)
    expected = sitk.GetArrayFromImage(theirs)
    ours = model.levels[tuple(map(slice, expected.shape))]
    assert np.corrcoef(ours.ravel(), expected.ravel())[0, 1] >= 0.995


@pytest.mark.parametrize("compounding", ["mean", "maximum", "latest"])
@pytest.mark.parametrize("interpolation", ["linear", "nearest"])
def test_pasting_follows_the_rules(interpolation, compounding):
    sweep = random_sweep(len(interpolation + compounding), step_mm=0.2)
    options = {"interpolation": interpolation, "compounding": compounding}
    model = dare.reconstruct(sweep, "plus", voxel_mm=(0.2, 0.25, 0.15), stick_length=0, **options).model
    assert model.grid.counts.max() > 32
    assert np.abs(model.levels.astype(int) - expected_paste(sweep, model.grid, **options)[0]).max() <= 1


@pytest.mark.parametrize(("length", "sticks"), [(9, 1), (5, 3), (3, 13)])
def test_holes_are_filled_by_the_shortest_sticks(length, sticks):
    sweep = random_sweep(length, count=3, shape=(4, 40), step_mm=1.3)
    model = dare.reconstruct(sweep, "plus", voxel_mm=(0.2, 0.5, 0.4), stick_length=length, sticks=sticks).model
    pasted, known = expected_paste(sweep, model.grid)
    expected = plus_oracle.fill_holes(pasted, known > 0, length, sticks)
    assert (expected != pasted).sum() > 20
    assert np.abs(model.levels.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("kind", ["gaussian", "gaussian_accumulation", "distance_weight_inverse", "nearest_neighbor"])
@pytest.mark.parametrize("sticks_first", [False, True])
def test_a_configs_fillers_are_tried_in_order(tmp_path, kind, sticks_first):
    sweep = random_sweep(4, count=3, shape=(5, 14), step_mm=1.3)
    elements = [
        cube_element(kind.upper(), 5, 0.03),
        '<HoleFillingElement Type="Stick" StickLengthLimit="7" NumberOfSticksToUse="2"/>',
    ]
    children = f"<HoleFilling>{''.join(elements[:: -1 if sticks_first else 1])}</HoleFilling>"
    config = config_with(tmp_path, 'FillHoles="ON" Interpolation="LINEAR"', children)
    volume = dare.reconstruct(sweep, "plus", config=config, voxel_mm=0.3, rounding="exact", clip_px=None)
    pasted, weights = expected_paste(sweep, volume.model.grid)
    cubes, by_cubes = plus_oracle.fill_from_cubes(pasted, weights, kind, 5, 0.03, 0.8)
    sticks = plus_oracle.fill_holes(pasted, weights > 0, 7, 2)
    assert (by_cubes & (sticks > 0)).sum() > 20
    expected = np.where(sticks > 0, sticks, cubes) if sticks_first else np.where(by_cubes, cubes, sticks)
    assert np.abs(volume.model.levels.astype(int) - expected).max() <= 1
    volume.save(tmp_path / "a.dare")
    np.testing.assert_array_equal(dare.load(tmp_path / "a.dare").model.levels, volume.model.levels)


@pytest.mark.parametrize("interpolation", ["linear", "nearest"])
def test_an_importance_mask_weighs_pixels_and_travels_with_the_exam(tmp_path, interpolation):
    sweep = random_sweep(5, step_mm=0.2, masked=False)
    importance = np.random.default_rng(0).choice(np.array([0, 9, 100, 255], np.uint8), sweep.shape)
    Image.fromarray(importance).save(tmp_path / "m.png")
    config = config_with(tmp_path, 'CompoundingMode="IMPORTANCE_MASK" ImportanceMaskFilename="m.png"')
    options = {"config": config, "interpolation": interpolation, "rounding": "exact"}
    dare.reconstruct(sweep, "plus", **options).save(tmp_path / "a.dare")
    with pytest.raises(dare.DareError, match="frames' 40 x 9 pixels"):
        dare.reconstruct(random_sweep(0, shape=(9, 40)), "plus", **options)
    (tmp_path / "m.png").unlink()
    model = dare.load(tmp_path / "a.dare").model
    place = model.grid.origin_mm, model.grid.spacing_mm, model.grid.counts
    expected, _ = plus_oracle.paste(sweep.frames, sweep.image_to_world, importance / 256, *place, interpolation, "mean")
    assert np.abs(model.levels.astype(int) - expected).max() <= 1


def test_fan_detection_pastes_only_the_bright_beams_of_each_frame(tmp_path):
    rows, columns = np.indices((300, 400))
    angles_deg = np.degrees(np.arctan2(columns - 200, rows + 100))
    frames = np.array([np.where((angles_deg > low) & (angles_deg < 40), 200, 20) for low in (-40, 0, 50)], np.uint8)
    poses = np.tile(np.diag([0.5, 0.5, 1, 1]), (3, 1, 1))
    poses[:, 2, 3] = 0, 0.5, 1
    fan = 'FanAnglesDeg="-25 25" FanOriginPixel="200 -100" FanRadiusStartPixel="110" FanRadiusStopPixel="390"'
    config = config_with(tmp_path, f'{fan} EnableFanAnglesAutoDetect="TRUE"')
    whole, half, dark = dare.reconstruct(dare.Sweep(frames, poses), "plus", config=config).model.levels > 0
    np.testing.assert_allclose([angles_deg[whole].min(), angles_deg[whole].max()], [-22, 22], atol=0.5)
    # As in PLUS, the filter's window reaches up to its radius into the dark, here 10 pixels on an arc of 152.
    np.testing.assert_allclose([angles_deg[half].min(), angles_deg[half].max()], [3 - 3.8, 22], atol=0.5)
    assert not dark.any()


def test_a_skip_interval_pastes_every_nth_frame_into_the_grid_of_all(tmp_path):
    poses = np.tile(np.diag([0.5, 0.5, 1, 1]), (5, 1, 1))
    poses[:, 2, 3] = np.arange(5) / 2
    sweep = dare.Sweep(np.full((5, 4, 4), 9, np.uint8), poses)
    levels = dare.reconstruct(sweep, "plus", config=config_with(tmp_path, 'SkipInterval="3"')).model.levels
    assert levels[:, 0, 0].tolist() == [9, 0, 0, 9, 0]


@pytest.mark.parametrize("shape", [(33, 70), (5, 9), (16, 32)])
@pytest.mark.parametrize("window_bytes", [reslice.WINDOW_BYTES, 5000])
def test_reslicing_agrees_with_vtk(shape, window_bytes, monkeypatch):
    monkeypatch.setattr(reslice, "WINDOW_BYTES", window_bytes)
    sweep = random_sweep(1, count=12, shape=(30, 40), step_mm=0.4)
    volume = dare.reconstruct(sweep, "plus", voxel_mm=(0.4, 0.5, 0.3))
    vtk = vtk_volume_reslicer(volume.model.levels, volume.model.grid.origin_mm, volume.model.grid.spacing_mm)
    for seed in range(5):
        plane = sweep.image_to_world[6].copy()
        plane[:3, :3] = plane[:3, :3] @ Rotation.from_rotvec(np.random.default_rng(seed).normal(0, 0.2, 3)).as_matrix()
        view = volume.reslice(plane, shape)
        assert np.abs(view.image.astype(int) - vtk(plane, shape)).max() <= 1
        assert view.covered.any() and not view.image[~view.covered].any()
        assert view.confidence.min() >= 0 and view.confidence.max() <= 1


def test_black_tissue_is_covered_and_space_beyond_the_sweep_is_not():
    pose = np.diag([0.125, 0.125, 1, 1])
    view = dare.reconstruct(dare.Sweep(np.zeros((1, 8, 8), np.uint8), [pose]), "plus").reslice(pose, (8, 20))
    assert view.covered[:, :8].all() and not view.covered[:, 8:].any()


def test_threads_batches_and_saving_do_not_change_the_volume(tmp_path, monkeypatch):
    sweep = random_sweep(2, count=30, shape=(60, 70), step_mm=0.5)
    config = config_with(tmp_path, 'Interpolation="linear" ClipRectangleOrigin="3 4" ClipRectangleSize="50 50"')
    options = {"config": config, "voxel_mm": 0.1, "stick_length": 9}
    whole = dare.reconstruct(sweep, "plus", **options)
    whole.save(tmp_path / "exam.dare")
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    grown = dare.reconstruct(sweep.select(range(10)), "plus", **options)
    grown.add(sweep.select(range(10, 30)))
    monkeypatch.setattr(type(whole.snapshot.store), "batch_bytes", 10_000)
    for other in (grown, dare.load(tmp_path / "exam.dare")):
        np.testing.assert_array_equal(other.model.levels, whole.model.levels)


def test_the_lattice_is_that_of_method_dare():
    grid = dare.reconstruct(random_sweep(3), "plus", grid="lattice", voxel_mm=0.25).model.grid
    assert not (grid.origin_mm % 0.25).any()


def test_with_a_config_the_sweeps_mask_does_not_shape_the_grid(tmp_path):
    mask = np.zeros((20, 20), bool)
    mask[5:10, 5:10] = True
    sweep = dare.Sweep(np.full((1, 20, 20), 9, np.uint8), [np.diag([0.5, 0.5, 1, 1])], mask=mask)
    assert dare.reconstruct(sweep, "plus", voxel_mm=0.5).model.levels.shape == (1, 5, 5)
    config = config_with(tmp_path, 'Optimization="OPENCL" NumberOfThreads="7"')
    assert dare.reconstruct(sweep, "plus", config=config).model.levels.shape == (1, 20, 20)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("", ("nearest", "mean", 0)),
        ('Compounding="Off" Interpolation="Linear"', ("linear", "latest", 0)),
        ('Calculation="MAXIMUM" Compounding="OFF" PixelRejectionThreshold="3"', ("nearest", "maximum", 3)),
        ('Calculation="MAXIMUM" CompoundingMode="MEAN"', ("nearest", "mean", 0)),
    ],
)
def test_a_config_has_plus_s_defaults_and_old_names(tmp_path, attributes, expected):
    settings = dare.reconstruct([], "plus", config=config_with(tmp_path, attributes)).settings
    assert (settings.interpolation, settings.compounding, settings.min_level) == expected


@pytest.mark.parametrize(
    ("attributes", "children", "name"),
    [
        ('CompoundingMode="IMPORTANCE_MASK"', "", "ImportanceMaskFilename"),
        ('CompoundingMode="IMPORTANCE_MASK" ImportanceMaskFilename="gone.png"', "", "gone.png"),
        ('CompoundingMode="IMPORTANCE_MASK" ImportanceMaskFilename="config.xml"', "", "not a PNG"),
        ('RecomputeOutputSpacing="TRUE"', "", "RecomputeOutputSpacing"),
        ('Sparkle="1"', "", "Sparkle"),
        ('ClipRectangleSize="1,2"', "", "ClipRectangleSize"),
        ('ClipRectangleOrigin="900 0" ClipRectangleSize="5 5"', "", "no pixel"),
        ('FillHoles="ON"', "", "HoleFillingElement"),
        ('FillHoles="ON"', '<HoleFilling><HoleFillingElement Type="GAUSSIAN" Size="3"/></HoleFilling>', "Stdev"),
        ('FillHoles="ON"', f"<HoleFilling>{cube_element('GAUSSIAN', 4, 0.1)}</HoleFilling>", "odd Size"),
    ],
)
def test_an_unsupported_setting_is_refused_by_name(tmp_path, attributes, children, name):
    with pytest.raises(dare.DareError, match=name):
        dare.reconstruct(random_sweep(0), "plus", config=config_with(tmp_path, attributes, children))


@pytest.mark.parametrize("option", [{"voxel_mm": 0}, {"voxel_mm": (1, 2)}, {"sticks": 1.5}, {"compounding": "median"}])
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(dare.DareError, match=next(iter(option))):
        dare.reconstruct([], "plus", **option)


@pytest.mark.parametrize("method", ["plus", "tensor"])
def test_a_grid_that_cannot_fit_is_refused_with_its_cause(method):
    sweep = random_sweep(0)
    with pytest.raises(dare.DareError, match=r"(?s)A volume of \d+ x \d+ x \d+ mm.*too fine"):
        dare.reconstruct(sweep, method, voxel_mm=0.001)
    with pytest.raises(dare.DareError, match="pixel size"):
        dare.reconstruct(random_sweep(0, pixel_mm=300), method)
    sweep.image_to_world[3, :3, 3] += 9000
    with pytest.raises(dare.DareError, match="Frame 3 lies"):
        dare.reconstruct(sweep, method)


@pytest.mark.parametrize("method", ["plus", "tensor"])
def test_an_empty_volume_shows_nothing(method):
    assert not dare.reconstruct([], method).reslice(np.eye(4), (4, 4)).covered.any()
