"""Frames as bytes and back: VP9 at a quantizer chosen for each frame, or FFV1 for a lossless one.

Only the rectangle around the picture area is coded, and only after the mask has blanked the rest.
"""

import math
import zlib
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from PIL import Image

from dare.arrays import Mask, Pixels, Shape
from dare.errors import DareError
from dare.link.messages import MAX_SIDE_PX, CodedFrame, Layout, LinkFault
from dare.live.shown import masked
from dare.probe import Probe, picture_bounds

LOSSLESS, COARSEST = 0, 63
"""The ends of the quantizer's range."""
_NO_COLOUR = 128
_BLOCK_PX = 16
"""Pictures are padded to a multiple of this."""
_STARVED_BIT_S = "1000"
_VP9 = {
    "deadline": "realtime",
    "cpu-used": "8",
    "lag-in-frames": "0",
    "aq-mode": "0",
    # FFmpeg lets only the largest quantizer change in mid-stream. With no bits to spend, libvpx always takes that.
    **dict.fromkeys(("b", "minrate", "maxrate"), _STARVED_BIT_S),
    "qmin": "0",
    "g": str(1 << 30),  # TCP loses nothing, so one key frame is enough.
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Framing:
    """The size of a scanner's frames, where they hold picture, and where the sound comes from."""

    shape: Shape
    mask: Mask | None
    probe: Probe

    def equals(self, other: "Framing") -> bool:
        same_mask = self.mask is other.mask or np.array_equal(self.mask, other.mask)  # type: ignore[arg-type]
        return self.shape == other.shape and self.probe == other.probe and same_mask


def grey_of(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else np.asarray(Image.fromarray(pixels).convert("L"))


def inflate(data: bytes, size: int) -> bytes:
    """Deflated data that must come to exactly `size` bytes."""
    try:
        plain = zlib.decompressobj().decompress(data, size + 1)
    except zlib.error as error:
        raise LinkFault(f"it sent damaged data ({error})") from error
    if len(plain) != size:
        raise LinkFault("it sent data of the wrong size")
    return plain


class _Window:
    """The part of a frame that is coded."""

    def __init__(self, framing: Framing) -> None:
        top, bottom, left, right = picture_bounds(framing.shape, framing.mask)
        self.framing, self.slices = framing, np.s_[top : bottom + 1, left : right + 1]
        self.shape = bottom + 1 - top, right + 1 - left
        self.rows, self.columns = (math.ceil(side / _BLOCK_PX) * _BLOCK_PX for side in self.shape)

    def cut(self, pixels: Pixels) -> Pixels:
        padding = [(0, self.rows - self.shape[0]), (0, self.columns - self.shape[1]), (0, 0)]
        return np.pad(masked(pixels, self.framing.mask)[self.slices], padding[: pixels.ndim], "edge")

    def paste(self, coded: Pixels) -> Pixels:
        pixels = np.zeros(self.framing.shape + coded.shape[2:], np.uint8)
        pixels[self.slices] = coded[: self.shape[0], : self.shape[1]]
        return masked(pixels, self.framing.mask)

    def codec(self, name: str, pixel_format: str | None, options: dict[str, str]) -> VideoCodecContext:
        """An encoder for `pixel_format`, or with none a decoder."""
        codec = av.CodecContext.create(name, "w" if pixel_format else "r")
        assert isinstance(codec, VideoCodecContext)
        codec.width, codec.height, codec.thread_count, codec.options = self.columns, self.rows, 1, dict(options)
        if pixel_format:
            codec.pix_fmt, codec.time_base = pixel_format, Fraction(1, 30)
        return codec


class VideoEncoder:
    """Each frame is coded against the last, so all must reach one `VideoDecoder`, in order."""

    def __init__(self) -> None:
        self._window: _Window | None = None
        self._vp9: VideoCodecContext
        self._count = 0

    def encode(self, pixels: Pixels, framing: Framing, quantizer: int) -> tuple[Layout | None, bytes]:
        """The layout, if it has changed, and the data of grey or RGB pixels."""
        layout = None
        if self._window is None or not self._window.framing.equals(framing):
            layout, self._window = _layout_of(framing), _Window(framing)
            self._vp9 = self._window.codec("libvpx-vp9", "yuv420p", _VP9)
        picture = self._window.cut(pixels)
        if quantizer == LOSSLESS:
            given, coded = ("gray", "gray") if picture.ndim == 2 else ("rgb24", "bgr0")
            frame = av.VideoFrame.from_ndarray(picture, format=given)
            codec = self._window.codec("ffv1", coded, {"coder": "1", "level": "1"})
        else:
            frame, codec = av.VideoFrame.from_ndarray(_planes_of(picture), format="yuv420p"), self._vp9
            codec.qmax = quantizer
        frame.pts = self._count = self._count + 1
        (packet,) = codec.encode(frame)
        return layout, bytes(packet)


class VideoDecoder:
    def __init__(self) -> None:
        self._window: _Window | None = None
        self._vp9: VideoCodecContext

    def decode(self, coded: CodedFrame) -> tuple[Pixels, Framing]:
        """Grey or RGB pixels, and their framing."""
        if coded.layout:
            self._window = _Window(_framing_of(coded.layout))
            self._vp9 = self._decoder(self._window, "vp9")
        if (window := self._window) is None:
            raise LinkFault("it sent a frame of no known size")
        lossless = coded.quantizer == LOSSLESS
        formats = ("bgr0" if coded.colour else "gray") if lossless else "yuv420p"
        try:
            (frame,) = (self._decoder(window, "ffv1") if lossless else self._vp9).decode(av.Packet(coded.data))
            if (frame.height, frame.width, frame.format.name) != (window.rows, window.columns, formats):
                raise ValueError("it is not of the size and kind declared")
        except (av.FFmpegError, ValueError) as error:
            raise LinkFault(f"it sent a frame that cannot be decoded ({error})") from error
        if lossless:
            picture = frame.to_ndarray(format="rgb24" if coded.colour else "gray")
        else:
            picture = _picture_of(np.asarray(frame.to_ndarray(), np.uint8), coded.colour)
        return window.paste(np.asarray(picture, np.uint8)), window.framing

    @staticmethod
    def _decoder(window: _Window, name: str) -> VideoCodecContext:
        # Without a limit, a few bytes could claim a picture of gigabytes. FFmpeg counts rows with their alignment.
        return window.codec(name, None, {"max_pixels": str(window.rows * (window.columns + 128))})


def _planes_of(picture: Pixels) -> Pixels:
    """Y, then Cb and Cr at half the size. Y keeps all 256 levels, which FFmpeg's own conversion would not."""
    rows, columns = picture.shape[:2]
    if picture.ndim == 2:
        chroma = np.full((rows // 2, columns), _NO_COLOUR, np.uint8)
    else:
        _, *bands = Image.fromarray(picture).reduce(2).convert("YCbCr").split()
        chroma = np.array(bands).reshape(rows // 2, columns)
    return np.vstack([grey_of(picture), chroma])


def _picture_of(planes: Pixels, colour: bool) -> Pixels:
    rows, columns = len(planes) * 2 // 3, planes.shape[1]
    if not colour:
        return planes[:rows]
    halves = planes[rows:].reshape(2, rows // 2, columns // 2)
    bands = [Image.fromarray(half).resize((columns, rows), Image.Resampling.BILINEAR) for half in halves]
    return np.asarray(Image.merge("YCbCr", [Image.fromarray(planes[:rows]), *bands]).convert("RGB"))


def _layout_of(framing: Framing) -> Layout:
    if max(framing.shape) > MAX_SIDE_PX:
        rows, columns = framing.shape
        raise DareError(f"Frames are {columns} x {rows} pixels, and the link takes up to {MAX_SIDE_PX} a side.")
    mask = None if framing.mask is None else zlib.compress(np.packbits(framing.mask).tobytes())
    probe = framing.probe
    return Layout(shape=framing.shape, mask=mask, face_px=probe.face_px, apex_px=probe.apex_px, upward=probe.upward)


def _framing_of(layout: Layout) -> Framing:
    mask, size = None, math.prod(layout.shape)
    if layout.mask is not None:
        bits = np.frombuffer(inflate(layout.mask, math.ceil(size / 8)), np.uint8)
        mask = np.unpackbits(bits, count=size).reshape(layout.shape).astype(bool)
        if not mask.any():
            raise LinkFault("it sent a mask that hides every pixel")
    probe = Probe(face_px=layout.face_px, apex_px=layout.apex_px, upward=layout.upward)
    return Framing(shape=layout.shape, mask=mask, probe=probe)
