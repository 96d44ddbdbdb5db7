"""Video files, decoded by FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import grey_frames, pieces
from dare.io.limits import check_size, readable
from dare.picture.colour import without_colour

_CONTAINERS = "mov,avi,mpeg,mpegts,mpegvideo,matroska,asf,h264,hevc,m4v"
"""FFmpeg also knows playlists, which would make it open other files and addresses."""


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    with (
        readable(path, av.FFmpegError),
        av.open(str(path.resolve()), "r", container_options=options) as container,
    ):
        if not (container.streams.video and container.streams.video[0].codec_context):
            raise DareError(f"{path.name} holds no video that FFmpeg can decode.")
        yield container, container.streams.video[0]


def read_video(path: Path) -> Footage:
    with _opened(path) as (container, stream):
        rows, columns = stream.codec_context.height, stream.codec_context.width
        check_size(path, stream.frames, rows, columns)
        aspect = float(stream.sample_aspect_ratio or 1)
        times_s, stamps = _index(path, container, stream)
    with _opened(path) as (container, stream):
        # Phones and tablets store the screen unturned, and players turn it.
        turns = round(next(_pick(path, container, stream, np.arange(1), stamps, len(times_s))).rotation / 90)

    def decode(wanted: Array) -> Iterator[Pixels]:
        with _opened(path) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            frames = _pick(path, container, stream, wanted, stamps, len(times_s))
            grey, colours = VideoReformatter(), VideoReformatter()
            for part in pieces(wanted, rows * columns):
                piece = np.empty((len(part), rows, columns), np.uint8)
                for entry, frame in zip(piece, frames, strict=False):
                    if (frame.height, frame.width) != (rows, columns):
                        raise DareError(f"The picture size changes within {path.name}.\nCut the video there.")
                    luma = np.asarray(grey.reformat(frame, format="gray").to_ndarray(), np.uint8)
                    entry[...] = without_colour(luma, *_chroma(frame, colours))
                yield np.rot90(piece, turns, (1, 2))

    shape = (len(times_s), columns, rows) if turns % 2 else (len(times_s), rows, columns)
    return Footage(
        path=path,
        kind="video",
        frames=grey_frames(path, shape, np.dtype(np.uint8), decode),
        count=len(times_s),
        timestamps_s=times_s,
        own_clock=True,
        pixel_aspect=None if aspect == 1 else 1 / aspect if turns % 2 else aspect,
    )


def _chroma(frame: av.VideoFrame, reformatter: VideoReformatter) -> list[Pixels]:
    """Cb and Cr at half the size."""
    if frame.format.name not in ("yuv420p", "yuvj420p"):
        frame = reformatter.reformat(frame, format="yuv420p")
    return [
        np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes[1:]
    ]


def _index(path: Path, container: InputContainer, stream: VideoStream) -> tuple[Floats, Array | None]:
    """Each frame's time, without decoding, and its stamp in the file if frames can be found by that."""
    stamps, packets, started, end = [], 0, False, 0
    for packet in container.demux(stream):
        if not packet.size:
            continue
        if packet.is_corrupt:
            raise DareError(f"{path.name} is damaged or truncated at frame {packets}.\nCopy or export it again.")
        packets, started = packets + 1, started or packet.is_keyframe
        end = max(end, (packet.pts or packet.dts or 0) + (packet.duration or 1))
        if started and not packet.is_discard:
            stamps.append(packet.pts)
    indexed = container.format.name.startswith(("mov", "matroska"))
    # Fewer frames than the header counts is no fault if the video was trimmed, or the grabber dropped some.
    if packets < stream.frames and end < ((stream.duration or 0) if indexed else stream.frames - 1):
        raise DareError(f"{path.name} is truncated: it holds {packets} of its {stream.frames} frames.")
    if not stamps:
        raise DareError(f"{path.name} holds no frame that can be decoded.")
    if None in stamps or not stream.time_base or container.format.name in ("mpeg", "mpegvideo"):
        return np.arange(len(stamps)) / float(stream.guessed_rate or stream.average_rate or 25), None
    ordered = np.sort(np.array(stamps, np.int64))
    return (ordered - ordered[0]) * float(stream.time_base), ordered if indexed else None


def _pick(
    path: Path, container: InputContainer, stream: VideoStream, wanted: Array, stamps: Array | None, count: int
) -> Iterator[av.VideoFrame]:
    """The wanted frames. Where they are far apart and the file has an index, what lies between is not decoded."""
    frames, position = container.decode(stream), -1
    for index in wanted.tolist():
        if stamps is not None and index - position > 250:
            container.seek(int(stamps[index]), stream=stream)
            frames = container.decode(stream)
        for frame in frames:
            position = position + 1 if stamps is None else int(np.searchsorted(stamps, frame.pts or 0))
            if position >= index:
                break
        if position != index or frame.is_corrupt:
            raise DareError(f"{path.name} is damaged or truncated: frame {index} of {count} cannot be decoded.")
        yield frame
