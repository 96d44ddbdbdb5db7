import copy

import numpy as np
import pydicom
import pytest
from pydicom.tag import Tag

import dare
from tests.io import files
from tests.io.files import COUNT, FRAMES, PROBE, assert_placed, refusal


@pytest.fixture
def cine(tmp_path):
    return pydicom.dcmread(files.dicom(tmp_path / "a.dcm", FRAMES))


def read(cine, **options):
    pydicom.dcmwrite(cine.filename, cine, enforce_file_format=True)
    return dare.read_sweep(cine.filename, poses=options.pop("poses", PROBE), **options)


@pytest.mark.parametrize("lost", [[], [0, 3, 4, 11]])
def test_uncompressed_ybr_422_gives_each_frame_its_own_levels(cine, lost):
    packed = np.full((COUNT, 24, 16, 4), 128, np.uint8)
    packed[..., :2] = FRAMES.reshape(COUNT, 24, 16, 2)
    cine.update({"SamplesPerPixel": 3, "PhotometricInterpretation": "YBR_FULL_422", "PlanarConfiguration": 0})
    cine.PixelData = packed.tobytes()
    poses = PROBE.copy()
    poses[lost] = np.nan
    np.testing.assert_array_equal(read(cine, poses=poses, skip_bad=True).frames, np.delete(FRAMES, lost, 0))


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("scale", [256, 1])
def test_a_palette_in_either_byte_order_and_with_8_or_16_bits_used(cine, tmp_path, order, scale):
    other = pydicom.Dataset({element.tag: copy.copy(element) for element in cine})
    other.file_meta, other.filename = cine.file_meta, cine.filename
    other.set_pixel_data(255 - FRAMES, "PALETTE COLOR", 8)
    for colour in ("Red", "Green", "Blue"):
        table = (scale * np.arange(256)[::-1]).astype(order + "u2")
        other.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        other.add_new(f"{colour}PaletteColorLookupTableData", "OW", table.tobytes())
    if order == ">":
        other.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRBigEndian
    np.testing.assert_array_equal(read(other).frames, FRAMES)


@pytest.mark.parametrize(
    ("pointer", "vector", "step_ms"),
    [
        ("FrameTime", [0] * COUNT, 50),
        ("FrameTime", [0] + [20] * (COUNT - 1), 50),
        ("FrameTimeVector", [0] + [20] * (COUNT - 1), 20),
        ("FrameTimeVector", [20] * (COUNT - 1), 20),
        ("FrameTimeVector", [0] * COUNT, 50),
        (None, [0] * COUNT, 50),
        (None, [20] * COUNT, 20),
    ],
)
def test_times_follow_the_frame_increment_pointer(cine, pointer, vector, step_ms):
    cine.FrameTimeVector = vector
    if pointer:
        cine.FrameIncrementPointer = Tag(pointer)
    np.testing.assert_allclose(read(cine).timestamps_s, np.arange(COUNT) * step_ms / 1000)


@pytest.mark.parametrize(
    "fields",
    [
        {"SOPClassUID": pydicom.uid.EnhancedUSVolumeStorage},
        {"DimensionOrganizationType": "3D_TEMPORAL"},
        {"FrameIncrementPointer": Tag("SliceLocationVector")},
    ],
)
def test_a_volume_is_not_taken_as_a_cine(cine, fields):
    cine.update(fields)
    with pytest.raises(dare.DareError, match="3D volume"):
        read(cine)


def add_region(cine, left, right, pixel_cm, kind=1):
    region = copy.deepcopy(cine.SequenceOfUltrasoundRegions[0])
    region.RegionLocationMinX0, region.RegionLocationMaxX1, region.RegionDataType = left, right, kind
    region.PhysicalDeltaX = region.PhysicalDeltaY = pixel_cm
    cine.SequenceOfUltrasoundRegions.append(region)


@pytest.mark.parametrize("right_cm", [0.025, 0.05])
def test_a_split_screen_is_refused_until_a_mask_chooses_a_side(cine, right_cm):
    cine.SequenceOfUltrasoundRegions[0].RegionLocationMaxX1 = 17
    add_region(cine, 18, 31, right_cm)
    cine.save_as(cine.filename)
    assert "--mask 0,0,18,24 (pixels of 0.25 mm) or --mask 18,0,14,24" in refusal(cine.filename, poses=PROBE)
    assert_placed(read(cine, mask="0,0,18,24"), PROBE @ files.SCALE)
    right = PROBE @ np.diag([10 * right_cm] * 3 + [1])
    assert_placed(read(cine, mask="18,0,14,24"), right)
    assert_placed(read(cine, mask="0,0,14,24", orientation="UF"), right)


@pytest.mark.parametrize("kind", [1, 2])
def test_a_colour_box_inside_the_tissue_is_no_second_picture(cine, kind):
    add_region(cine, 8, 20, 0.025, kind)
    assert_placed(read(cine), PROBE @ files.SCALE)
