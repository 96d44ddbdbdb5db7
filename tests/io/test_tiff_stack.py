import numpy as np
import pytest
import SimpleITK
from PIL import Image

import dare
from tests.io import files
from tests.io.files import FRAMES, TRUTH, assert_placed, refusal


def write_stack(path, frames, mode="L", **options):
    first, *rest = (Image.fromarray(frame).convert(mode) for frame in frames)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.mark.parametrize(("mode", "compression"), [("L", None), ("RGB", "tiff_lzw"), ("P", "tiff_adobe_deflate")])
def test_each_page_is_a_frame(tmp_path, mode, compression):
    path = write_stack(tmp_path / "a.TIF", FRAMES, mode, compression=compression)
    np.save(tmp_path / "poses.npy", TRUTH)
    for named in (path, tmp_path):
        sweep = dare.read_sweep(named)
        np.testing.assert_array_equal(sweep.frames, FRAMES)
        assert_placed(sweep)


def test_sixteen_bits_as_itk_writes_them(tmp_path):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(FRAMES.astype(np.uint16) * 257), tmp_path / "a.tiff")
    np.testing.assert_array_equal(dare.read_sweep(tmp_path / "a.tiff", poses=TRUTH).frames, FRAMES)


def test_no_page_is_passed_over_in_silence(tmp_path):
    write_stack(tmp_path / "a.tif", FRAMES[:6])
    write_stack(tmp_path / "b.tif", FRAMES[6:])
    assert "recording of its own" in refusal(tmp_path, poses=TRUTH[:2])
    assert "Page 12" in refusal(write_stack(tmp_path / "c.tif", [*FRAMES[:11], FRAMES[11, :9]]), poses=TRUTH)
    assert "one image" in refusal(write_stack(tmp_path / "d.tif", FRAMES[:1]), poses=TRUTH)


def test_a_truncated_stack_is_refused(tmp_path):
    path = write_stack(tmp_path / "a.tif", FRAMES)
    path.write_bytes(path.read_bytes()[:-300])
    assert "truncated" in refusal(path, poses=TRUTH)


def test_a_folder_of_tiffs_with_thumbnails_is_still_a_folder_of_frames(tmp_path):
    for index, frame in enumerate(FRAMES):
        write_stack(tmp_path / f"{index}.tif", [frame, frame[::4, ::4]])
    np.testing.assert_array_equal(dare.read_sweep(tmp_path, poses=files.TRUTH).frames, FRAMES)
