"""Writing PLUS sequence files, which PLUS and Slicer open."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from dare import progress
from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.geometry import with_normal
from dare.io.formats.metaimage import write_metaimage
from dare.io.formats.nrrd_file import write_nrrd_sequence
from dare.io.formats.sequence_picture import NOMINAL_TIMES, picture_fields
from dare.output import PathLike, new_file
from dare.sweep import UNUSABLE, FrameStream, Sweep
from dare.tracking.transforms import OK, Link, Track, name_of
from dare.tracking.values import fields_of

_NOMINAL_RATE_HZ = 30


def write_sweep(path: PathLike, sweep: Sweep, *, overwrite: bool = False, compress: bool = True) -> None:
    """Write a sweep with each frame's ImageToReference, so that it needs no config.

    Masked pixels are zeroed, and the pose of an unusable frame is marked invalid, so that no program shows it.
    """

    def chunks() -> Iterator[Pixels]:
        for start, chunk in sweep.chunks():
            yield chunk if sweep.mask is None else chunk * sweep.mask
            progress.report("Writing frames", start + len(chunk), len(sweep))

    # PLUS and Slicer drop a frame that is not later than the one before.
    # Slicer keeps six digits of a time, so times count from the first frame.
    times_s = None if sweep.timestamps_s is None else sweep.timestamps_s - sweep.timestamps_s[0]
    rising = times_s is not None and (np.diff(times_s) > 0).all()
    write_sequence(
        path,
        FrameStream((len(sweep), *sweep.shape), chunks),
        {("Image", "Reference"): Track.of(with_normal(sweep.image_to_world), sweep.usable)},
        times_s if rising else None,
        fields=picture_fields(sweep.shape, sweep.mask, sweep.probe),
        values={name: numbers for name, numbers in sweep.values.items() if name != UNUSABLE},
        overwrite=overwrite,
        compress=compress,
    )


def check_sequence_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".mha", ".nrrd"):
        raise DareError(f"A PLUS sequence is named .igs.mha or .igs.nrrd, not {Path(path).name}.")


def write_sequence(
    path: PathLike,
    frames: Pixels | FrameStream | None,
    transforms: Mapping[Link, Track],
    timestamps_s: Floats | None,
    *,
    fields: Iterable[tuple[str, str]] = (),
    values: Mapping[str, Floats] | None = None,
    overwrite: bool = False,
    compress: bool = True,
) -> None:
    """Write MF frames with any transforms, as .mha or .nrrd. With no `frames`, it is a tracker-only file."""
    check_sequence_name(path)
    if frames is None:
        frames, compress = np.empty((len(next(iter(transforms.values()))), 0, 0), np.uint8), False
    count, rows, columns = frames.shape
    chunks = frames.chunks() if isinstance(frames, FrameStream) else iter(frames)
    if timestamps_s is None:
        timestamps_s, fields = np.arange(count) / _NOMINAL_RATE_HZ, [*fields, (NOMINAL_TIMES, "True")]
    with new_file(path, overwrite=overwrite) as draft:
        if Path(path).suffix.lower() == ".nrrd":
            header = {"ultrasound image orientation": "MF", "ultrasound image type": "BRIGHTNESS"}
            lines = chain(header.items(), fields, _frame_fields(transforms, timestamps_s, values or {}, "Status"))
            write_nrrd_sequence(draft, (count, rows, columns), chunks, lines, compress=compress)
        else:
            header = {
                **{"Kinds": "domain domain list", "ElementSpacing": "1 1 1", "Offset": "0 0 0"},
                **{"UltrasoundImageOrientation": "MF", "UltrasoundImageType": "BRIGHTNESS"},
            }
            lines = chain(header.items(), fields, _frame_fields(transforms, timestamps_s, values or {}, "ImageStatus"))
            write_metaimage(draft, (count, rows, columns), np.uint8, chunks, lines, compress=compress)


def _frame_fields(
    transforms: Mapping[Link, Track], times_s: Floats, values: Mapping[str, Floats], status_key: str
) -> Iterator[tuple[str, str]]:
    for index, time_s in enumerate(np.asarray(times_s, np.float64).tolist()):
        frame = f"Seq_Frame{index:04d}_"
        for link, track in transforms.items():
            yield f"{frame}{name_of(link)}Transform", " ".join(map(repr, track.matrices[index].ravel().tolist()))
            yield f"{frame}{name_of(link)}TransformStatus", str(track.status[index])
        yield from ((frame + name, text) for name, text in fields_of(values, index).items())
        yield f"{frame}Timestamp", repr(time_s)
        yield f"{frame}{status_key}", OK
