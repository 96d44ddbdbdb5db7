"""Made-up scanner screens whose true picture area is known."""

import io
from dataclasses import dataclass

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SHAPE = (300, 400)


def rectangle(top=50, bottom=270, left=90, right=320):
    area = np.zeros(SHAPE, bool)
    area[top:bottom, left:right] = True
    return area


def fan(apex=(200, -10), half_angle_deg=32, radii=(70, 280), upward=False):
    rows, columns = np.indices(SHAPE)
    x, y = columns - apex[0], (rows - apex[1]) * (-1 if upward else 1)
    radius = np.hypot(x, y)
    return (np.abs(np.degrees(np.arctan2(x, y))) <= half_angle_deg) & (radius >= radii[0]) & (radius <= radii[1])


@dataclass
class Screen:
    frames: np.ndarray
    area: np.ndarray
    writing: np.ndarray


def screen(area, *, background=0, menus=True, dark=None, fade=False, noise=0.0, count=16, seed=0, label=None):
    """Speckle in `area`, black where `dark`, among a name, settings, a grey bar and a running clock."""
    rng = np.random.default_rng(seed)
    font = ImageFont.load_default(14)
    frames, writing = [], np.zeros(SHAPE, bool)
    for index in range(count):
        speckle = 75 * np.hypot(*ndimage.gaussian_filter(rng.normal(size=(2, *SHAPE)), (0, 0.7, 1.2))) / 0.4
        if fade:
            speckle = speckle * np.clip(1.6 - 2 * np.arange(SHAPE[0]) / SHAPE[0], 0, 1)[:, None] ** 2
        if dark is not None:
            speckle[dark] = 0
        overlay = Image.new("L", SHAPE[::-1])
        draw = ImageDraw.Draw(overlay)
        if menus:
            draw.text((100, 6), "DOE, JANE  1961-04-12", 255, font)
            draw.text((330, 6), f"10:41:{7 * index % 60:02d}", 255, font)
            draw.multiline_text((4, 60), "Gain 54\nD 12 cm\nMI 0.8", 220, font)
            for level in range(60):
                draw.line((384, 80 + 2 * level, 394, 80 + 2 * level), 255 - 3 * level, 2)
        if label:
            draw.text(label, "DOE, JANE", 255, font)
        ink = np.asarray(overlay)
        writing |= ink > 100
        frame = np.where(area, speckle, background)
        frames.append(np.where(ink > 40, ink, frame) + noise * rng.normal(size=SHAPE))
    return Screen(np.clip(np.rint(frames), 0, 255).astype(np.uint8), area, writing)


def as_jpeg(frame, quality=80):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def write_video(path, frames, codec="libx264", rate=20, ticks=None, **container_options):
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=rate)
        encoder = stream.codec_context
        encoder.height, encoder.width = frames.shape[1:]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.bit_rate = 4_000_000
        for tick, frame in zip(ticks or range(len(frames)), frames, strict=True):
            picture = av.VideoFrame.from_ndarray(np.dstack([frame] * 3), format="rgb24")
            picture.pts = tick
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path
