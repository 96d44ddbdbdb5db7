import av
import matplotlib
import numpy as np
import pydicom
import pytest
from PIL import Image, ImageDraw
from pydicom.pixels import convert_color_space

import dare
from dare.picture.colour import to_grey
from tests.io import files, screens

LEVELS = np.arange(256)[:, None] / 255
TINTS = {
    "grey": LEVELS ** [1, 1, 1],
    "sepia": LEVELS ** [0.75, 1, 1.6],
    "gold": LEVELS ** [0.6, 0.9, 1] * [1, 1, 0.3],
    "blue": LEVELS ** [1, 1, 0.6] * [0.5, 0.8, 1],
    **{name: matplotlib.colormaps[name](np.arange(256))[:, :3] for name in ("copper", "hot", "bone")},
}
TISSUE = screens.screen(screens.rectangle(), background=16, count=3).frames
ROWS, COLUMNS = np.indices(screens.SHAPE)
RADII = [np.hypot(ROWS - 150, COLUMNS - column) / 30 for column in (160, 250)]
FLOW = np.minimum(*RADII) < 1
CLEAR = np.minimum(*RADII) > 1.4


def tinted(grey, tint):
    return np.round(255 * TINTS[tint]).astype(np.uint8)[grey]


def with_flow(grey, tint="grey"):
    """Flow towards the probe runs from red to yellow, and away from it from blue to cyan."""
    rgb = tinted(grey, tint)
    for radius, slow, fast in zip(RADII, ([130, 0, 0], [0, 0, 130]), ([255, 240, 0], [0, 255, 255]), strict=True):
        speed = 1 - radius[radius < 1, None] ** 2
        rgb[radius < 1] = (1 - speed) * slow + speed * fast
    return rgb


def luma(rgb):
    return np.asarray(Image.fromarray(rgb).convert("L"))


@pytest.mark.parametrize("tint", TINTS)
@pytest.mark.parametrize("darkest", [0, 90])
def test_tinted_b_mode_reads_as_its_brightness(tint, darkest):
    rgb = tinted(np.maximum(TISSUE[0], darkest), tint)
    np.testing.assert_array_equal(to_grey(rgb), luma(rgb))
    lossy = screens.as_jpeg(rgb)
    assert np.mean((to_grey(lossy) != luma(lossy))[screens.rectangle()]) < 0.002


@pytest.mark.parametrize("tint", ["grey", "sepia", "bone"])
@pytest.mark.parametrize("size", [np.s_[:, :], np.s_[:-1, :-1]])
def test_flow_is_black_and_the_tissue_around_it_is_untouched(tint, size):
    rgb = with_flow(TISSUE[0], tint)[size]
    grey = to_grey(rgb)
    assert not grey[FLOW[size]].any()
    np.testing.assert_array_equal(grey[CLEAR[size]], luma(rgb)[CLEAR[size]])


def test_the_box_around_the_flow_leaves_no_line():
    image = Image.fromarray(tinted(TISSUE[0], "grey"))
    ImageDraw.Draw(image).rectangle((120, 100, 290, 200), outline=(255, 255, 0), width=2)
    line = (np.asarray(image) == (255, 255, 0)).all(axis=2)
    assert abs(to_grey(np.asarray(image))[line].mean() - TISSUE[0][line].mean()) < 5


def test_the_colour_noise_of_a_frame_grabber_is_not_flow():
    noise = np.random.default_rng(0).normal(0, 8, (*screens.SHAPE, 3))
    rgb = np.clip(TISSUE[0][..., None] + noise, 0, 255).astype(np.uint8)
    np.testing.assert_array_equal(to_grey(rgb), luma(rgb))


def write_video(path, frames, codec, pixel_format):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=20, width=400, height=300, pix_fmt=pixel_format, bit_rate=8_000_000)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


@pytest.mark.parametrize("kind", ["npy", "png", "mp4", "mkv", "jpeg.dcm", "ybr.dcm", "nrrd"])
def test_flow_stays_out_of_every_kind_of_recording(tmp_path, kind):
    frames, path = np.array([with_flow(frame) for frame in TISSUE]), tmp_path / f"a.{kind}"
    if kind == "npy":
        np.save(path, frames)
    elif kind == "png":
        files.folder(path, frames=frames, mode="RGBA")
    elif kind in ("mp4", "mkv"):
        write_video(path, frames, *{"mp4": ("libx264", "yuv420p"), "mkv": ("ffv1", "bgr0")}[kind])
    elif kind == "nrrd":
        header = "NRRD0004\ntype: uint8\nsizes: 3 400 300 3\nkinds: vector domain domain list\nencoding: raw\n\n"
        path.write_bytes(header.encode() + frames.tobytes())
    else:
        cine = pydicom.dcmread(files.dicom(path, TISSUE))
        cine.set_pixel_data(convert_color_space(frames, "RGB", "YBR_FULL"), "YBR_FULL", 8)
        if kind == "jpeg.dcm":
            files.compress_as_jpeg(cine, frames)
        cine.save_as(path)
    grey = dare.read_sweep(path, poses=files.TRUTH[:3], mask=None).frames
    assert not grey[:, FLOW].any()
    assert np.abs(grey.astype(int) - TISSUE)[:, CLEAR].mean() < 2
