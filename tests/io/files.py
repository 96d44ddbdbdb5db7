"""A small true sweep, and plain writers of the files that users have. None of them uses the code under test."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

import dare

COUNT, SHAPE, PIXEL_MM = 12, (24, 32), 0.25
FRAMES = np.random.default_rng(1).integers(20, 250, (COUNT, *SHAPE), np.uint8)
TIMES_S = 100 + 0.05 * np.arange(COUNT)
MATRIX_NAMES = [f"m{row}{column}" for row in range(4) for column in range(4)]


def rigid(rotation, position):
    pose = np.tile(np.eye(4), (*np.shape(position)[:-1], 1, 1))
    pose[..., :3, :3], pose[..., :3, 3] = rotation.as_matrix(), position
    return pose


def probe_at(times_s):
    """An even turn about one axis and an even shift, which interpolation must give back exactly."""
    t = np.asarray(times_s)[:, None] - 100
    turn = Rotation.from_euler("xyz", [25, -40, 70], degrees=True) * Rotation.from_rotvec(t * [0.3, 0.1, -0.2])
    return rigid(turn, np.array([120, -45, 1300]) + t * [6, -3, 11])


PROBE = probe_at(TIMES_S)
MOUNT = rigid(Rotation.from_euler("xyz", [88, 3, -92], degrees=True), [12.5, 48.25, -3.5])
SCALE = np.diag([PIXEL_MM] * 3 + [1])
CALIBRATION = MOUNT @ SCALE
REFERENCE = rigid(Rotation.from_rotvec(np.outer(TIMES_S - 99, [0.1, 0.5, 0.2])), np.outer(TIMES_S, [1, 2, 3]))
TRUTH = PROBE @ CALIBRATION


def assert_placed(sweep, truth=TRUTH, atol=1e-6):
    poses = getattr(sweep, "image_to_world", sweep)
    np.testing.assert_allclose(poses[..., [0, 1, 3]], truth[..., [0, 1, 3]], atol=atol)


def refusal(path, **options):
    with pytest.raises(dare.DareError) as error:
        dare.read_sweep(path, **options)
    return str(error.value)


def words(matrix):
    return " ".join(map(repr, np.ravel(matrix).tolist()))


def folder(path, names=None, frames=FRAMES, mode="L"):
    path.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names or [f"{index}.png" for index in range(len(frames))], frames, strict=True):
        Image.fromarray(frame).convert(mode).save(path / name)
    return path


def table(path, header, rows, delimiter=","):
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    lines = [delimiter.join(map(str, row)) for row in ([header] if header else []) + rows]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def quaternion_rows(poses, scalar_first=True):
    return np.hstack([poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat(scalar_first=scalar_first)])


def frame_fields(times_s=TIMES_S, **transforms):
    fields = {}
    for name, matrices in transforms.items():
        for index, matrix in enumerate(matrices):
            fields[f"Seq_Frame{index:04d}_{name}Transform"] = words(matrix)
            fields[f"Seq_Frame{index:04d}_{name}TransformStatus"] = "OK"
    times = [] if times_s is None else times_s
    return fields | {f"Seq_Frame{index:04d}_Timestamp": f"{time:.6f}" for index, time in enumerate(times)}


def mha(path, fields, frames=FRAMES, compress=False, **changes):
    """A change to None drops that line."""
    data = zlib.compress(frames.tobytes()) if compress else frames.tobytes()
    detached = path.suffix == ".mhd"
    header = {
        **{"ObjectType": "Image", "NDims": 3, "CompressedData": compress, "ElementType": "MET_UCHAR"},
        **{"DimSize": " ".join(map(str, frames.shape[2::-1])), "UltrasoundImageOrientation": "MF"},
        **fields,
        **changes,
        "ElementDataFile": path.with_suffix(".raw").name if detached else "LOCAL",
    }
    text = "".join(f"{key} = {value}\n" for key, value in header.items() if value is not None).encode()
    path.write_bytes(text if detached else text + data)
    if detached:
        path.with_suffix(".raw").write_bytes(data)
    return path


def config(path, volume="", **transforms):
    lines = [
        '<Transform From="{}" To="{}" Matrix="{}"/>'.format(*name.split("_to_"), words(matrix))
        for name, matrix in (transforms or {"Image_to_Probe": CALIBRATION}).items()
    ]
    path.write_text(
        f"<PlusConfiguration><CoordinateDefinitions>{''.join(lines)}</CoordinateDefinitions>"
        f"<VolumeReconstruction {volume}/></PlusConfiguration>"
    )
    return path


def compress_as_jpeg(data, frames):
    buffers = [io.BytesIO() for _ in frames]
    for frame, buffer in zip(frames, buffers, strict=True):
        Image.fromarray(frame).convert("RGB").save(buffer, "JPEG", quality=95, subsampling="4:2:2")
    data.PixelData = encapsulate([buffer.getvalue() for buffer in buffers])
    data["PixelData"].VR, data.file_meta.TransferSyntaxUID = "OB", uid.JPEGBaseline8Bit
    data.PhotometricInterpretation, data.SamplesPerPixel, data.PlanarConfiguration = "YBR_FULL_422", 3, 0


def dicom(path, frames, *, jpeg=False, region=None, pixel_cm=(PIXEL_MM / 10, PIXEL_MM / 10), frame_ms=50):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.UltrasoundMultiFrameImageStorage, uid.generate_uid()
    data.PatientName, data.PatientID, data.PatientBirthDate = "Doe^Jane", "MRN8675309", "19610412"
    data.set_pixel_data(frames, "MONOCHROME2", 8)
    data.FrameTime = frame_ms
    if jpeg:
        compress_as_jpeg(data, frames)
    item = Dataset()
    item.RegionSpatialFormat = item.RegionDataType = 1
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = 3
    item.PhysicalDeltaX, item.PhysicalDeltaY = pixel_cm
    corners = region or (0, 0, frames.shape[2] - 1, frames.shape[1] - 1)
    item.RegionLocationMinX0, item.RegionLocationMinY0, item.RegionLocationMaxX1, item.RegionLocationMaxY1 = corners
    data.SequenceOfUltrasoundRegions = [item]
    data.save_as(path, enforce_file_format=True)
    return path
