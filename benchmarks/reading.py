"""`read_sweep`, picture area included, beside the bare decoder of each format on one thread."""

import tempfile
import zlib
from functools import partial
from pathlib import Path

import av
import numpy as np
import pydicom.pixels
from PIL import Image
from scipy import ndimage

import dare
from benchmarks.table import Row, timed
from dare.io.formats.image_folder import write_image_folder
from dare.io.formats.sequence_writer import write_sweep
from tests.io import files, screens


def recording(count, shape=(480, 640)):
    """Speckle between black margins, and a pose for each frame."""
    rng = np.random.default_rng(0)
    tissue = ndimage.gaussian_filter(rng.rayleigh(60, (shape[0] + count, shape[1] - 160)), 1).astype(np.uint8)
    frames = np.zeros((count, *shape), np.uint8)
    for index, frame in enumerate(frames):
        frame[:, 80:-80] = tissue[index : index + shape[0]]
    return frames, files.probe_at(100 + np.arange(count) / 100) @ files.CALIBRATION


def inflate(path):
    data = path.read_bytes()
    return zlib.decompress(data[data.index(b"LOCAL\n") + 6 :])


def decode_video(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]


def decode_folder(path):
    return [np.asarray(Image.open(file)) for file in path.glob("*.png")]


def rows(count=1000):
    frames, poses = recording(count)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_sweep(folder / "packed.mha", dare.Sweep(frames, poses))
        write_sweep(folder / "plain.mha", dare.Sweep(frames, poses), compress=False)
        write_image_folder(folder / "images", frames, poses)
        cases = [
            ("a compressed .mha", folder / "packed.mha", "zlib", inflate, 0),
            ("an uncompressed .mha", folder / "plain.mha", "reading the file", Path.read_bytes, 0),
            ("a PNG folder", folder / "images", "Pillow", decode_folder, 0),
            ("an H.264 video", screens.write_video(folder / "a.mp4", frames), "PyAV", decode_video, 8),
            (
                "a JPEG DICOM cine",
                files.dicom(folder / "a.dcm", frames, jpeg=True),
                "pydicom",
                pydicom.pixels.pixel_array,
                2,
            ),
        ]
        for name, path, peer, decode, tolerance in cases:
            # The best of three turns: a virtual machine can take longer to hand out fresh memory than either to read.
            peer_s = own_s = np.inf
            for _ in range(3):
                peer_s = min(peer_s, timed(partial(decode, path))[1])
                sweep, seconds = timed(partial(dare.read_sweep, path, poses=poses))
                own_s = min(own_s, seconds)
            assert np.abs(sweep.frames[::50].astype(int) - frames[::50]).mean() <= tolerance
            assert abs(sweep.mask.mean() - 0.75) < 0.01
            note = f"{count:,} frames of 640 x 480; {own_s / peer_s:.2f} times the time of {peer} alone"
            yield Row(f"Reading {name}", frames.nbytes / own_s / 1e6, "Mpixel/s", note=note)


if __name__ == "__main__":
    for row in rows():
        print(row)
