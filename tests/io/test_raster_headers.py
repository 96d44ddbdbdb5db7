"""NRRD and MetaImage headers as other programs write them. SimpleITK and pynrrd say what each file holds."""

import gzip

import nrrd
import numpy as np
import pytest
import SimpleITK

import dare
from dare.io.formats.sequence import read_sequence
from tests.io import files
from tests.io.files import COUNT, FRAMES, TRUTH, refusal


def write_nrrd(path, data, lead=b"", **changes):
    fields = {"type": "uint8", "dimension": 3, "sizes": "32 24 12", "encoding": "raw"}
    fields |= {key.replace("_", " "): value for key, value in changes.items()}
    header = ("NRRD0004\n" + "".join(f"{key}: {value}\n" for key, value in fields.items()) + "\n").encode()
    if path.suffix == ".nhdr":
        path.write_bytes(header[:-1] + b"data file: a.raw\n")
        path.with_suffix(".raw").write_bytes(lead + data)
    else:
        path.write_bytes(header + lead + data)
    return path


def frames_of(path):
    return dare.read_sweep(path, poses=TRUTH, mask=None).frames


def itk_frames(path):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))


@pytest.mark.parametrize("endian", ["big", "BIG", "Little"])
@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("unsigned short int", "u2"),
        ("Signed Short Int", "i2"),
        ("long long", "i8"),
        ("uint64_t", "u8"),
        ("FLOAT", "f4"),
    ],
)
def test_nrrd_types_and_byte_orders_in_any_spelling(tmp_path, endian, name, code):
    data = FRAMES.astype({"b": ">", "l": "<"}[endian[0].lower()] + code).tobytes()
    path = write_nrrd(tmp_path / "a.nrrd", data, type=name, endian=endian)
    np.testing.assert_array_equal(itk_frames(path), FRAMES)
    np.testing.assert_array_equal(frames_of(path), FRAMES)


def test_an_unknown_byte_order_is_not_guessed(tmp_path):
    assert "endian" in refusal(write_nrrd(tmp_path / "a.nrrd", FRAMES.tobytes() * 2, type="short", endian="msb"))


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize(
    ("data", "lead", "fields"),
    [
        (FRAMES.tobytes(), b"junk" * 9, {"byte_skip": -1}),
        (FRAMES.tobytes(), b"junk" * 9, {"byteskip": 36}),
        (FRAMES.tobytes(), b"one\ntwo\nabc", {"Line_Skip": 2, "byte_skip": 3}),
        (gzip.compress(b"abc" + FRAMES.tobytes()), b"one\n", {"lineskip": 1, "byte_skip": 3, "encoding": "gzip"}),
    ],
    ids=["from the end", "bytes", "lines", "gzip"],
)
def test_nrrd_skips(tmp_path, name, data, lead, fields):
    path = write_nrrd(tmp_path / name, data, lead, **fields)
    np.testing.assert_array_equal(itk_frames(path), FRAMES)
    np.testing.assert_array_equal(frames_of(path), FRAMES)


@pytest.mark.parametrize("skip", [-1, 40])
def test_metaimage_skips(tmp_path, skip):
    path = files.mha(tmp_path / "a.mhd", {}, HeaderSize=skip)
    (tmp_path / "a.raw").write_bytes(bytes(40) + FRAMES.tobytes())
    np.testing.assert_array_equal(itk_frames(path), FRAMES)
    np.testing.assert_array_equal(frames_of(path), FRAMES)


@pytest.mark.parametrize(("name", "code"), [("MET_LONG", "i4"), ("MET_ULONG", "u4"), ("MET_ULONG_LONG", "u8")])
def test_metaimage_types(tmp_path, name, code):
    path = files.mha(tmp_path / "a.mha", {}, FRAMES.astype(code), ElementType=name)
    np.testing.assert_array_equal(itk_frames(path), FRAMES)
    np.testing.assert_array_equal(frames_of(path), FRAMES)


def test_data_in_a_list_of_files_is_refused_as_that(tmp_path):
    path = files.mha(tmp_path / "a.mhd", {})
    path.write_text(path.read_text().replace("a.raw", "slice%03d.raw 1 12 1"))
    assert "list of files" in refusal(path)


def test_spacing_in_any_header_is_found(tmp_path):
    image = SimpleITK.GetImageFromArray(FRAMES)
    image.SetSpacing((0.2, 0.3, 7))
    SimpleITK.WriteImage(image, tmp_path / "a.mha")
    kinds = {"kinds": ["domain", "domain", "list"]}
    nrrd.write(str(tmp_path / "b.nrrd"), FRAMES, kinds | {"spacings": [0.2, 0.3, np.nan]}, index_order="C")
    directions = {"space dimension": 2, "space directions": [[0.2, 0], [0, -0.3], [np.nan, np.nan]]}
    nrrd.write(str(tmp_path / "c.nrrd"), FRAMES, kinds | directions, index_order="C")
    for name in ("a.mha", "b.nrrd", "c.nrrd"):
        np.testing.assert_allclose(read_sequence(tmp_path / name).pixel_to_image, np.diag([0.2, 0.3, 0.25, 1]))


@pytest.mark.parametrize(("unit", "spacing"), [("mm", 0.2), ("cm", 0.02), ("m", 0.0002)])
def test_a_nrrd_spacing_is_in_the_unit_that_it_names(tmp_path, unit, spacing):
    header = {"spacings": [spacing, spacing, np.nan], "units": [unit, unit, "s"]}
    nrrd.write(str(tmp_path / "a.nrrd"), FRAMES, header, index_order="C")
    np.testing.assert_allclose(np.diag(read_sequence(tmp_path / "a.nrrd").pixel_to_image)[:2], 0.2)


def test_a_frames_spacing_holds_until_another_frame_states_one(tmp_path):
    fields = {"Seq_Frame0001_ElementSpacing": "0.1 0.1 1", "Seq_Frame0008_ElementSpacing": "0.2 0.3"}
    matrices = read_sequence(files.mha(tmp_path / "a.mha", fields, ElementSpacing="1 1 1")).pixel_to_image
    np.testing.assert_allclose(matrices[:, 1, 1], [0.1] * 8 + [0.3] * (COUNT - 8))


@pytest.mark.parametrize("spacing", ["0 0 1", "nan 1 1", "0,2 0,2 1"])
def test_a_spacing_that_is_no_size_is_refused(tmp_path, spacing):
    assert "spacing" in refusal(files.mha(tmp_path / "a.mha", {}, ElementSpacing=spacing))


def test_a_matrix_whose_rows_end_in_semicolons(tmp_path):
    fields = files.frame_fields(ImageToReference=TRUTH)
    fields["Seq_Frame0003_ImageToReferenceTransform"] = " ".join(f"{files.words(row)};" for row in TRUTH[3])
    files.assert_placed(dare.read_sweep(files.mha(tmp_path / "a.mha", fields)))
