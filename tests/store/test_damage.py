"""No damage to an exam's file ends in a wrong image, a raw exception or a false report of success."""

import json
import os
import shutil
import struct
import zlib

import numpy as np
import pytest

import dare
from dare.store.exam import Exam
from dare.store.file import LostFile
from tests.scenes import flat, straight

SEGMENT = {"pass_id": 0, "shape": [2, 3], "probe": {"face_px": [1, 0]}, "name": "", "mask": None}
PIXELS = bytes([1, 2, 3, 4, 5, 6])


def record(kind, description, pixels=b""):
    """Written from docs/exam-format.md."""
    description = description if isinstance(description, bytes) else json.dumps(description).encode()
    head = struct.pack("<4sIQ", kind, len(description), len(pixels)) + description
    return head + struct.pack("<I", zlib.crc32(head)) + pixels


def table(fields, *numbers):
    return json.dumps(fields).encode() + b"\n" + struct.pack(f"<{len(numbers)}d", *numbers)


def frame(pose=None, time_s=2.5, checksum=None, value=4.0, **fields):
    fields = {"segment": 0, "values": ["force_n"], "origin": None} | fields
    pose, checksum = np.eye(4) if pose is None else pose, zlib.crc32(PIXELS) if checksum is None else checksum
    return record(b"FRM2", table(fields, *pose.flat, time_s, checksum, value), PIXELS)


def written(path, *records, version=2, unpromised=b""):
    body = b"".join(records)
    path.write_bytes(struct.pack("<8sI4xQ", b"\x89DARE\r\n\x1a", version, 24 + len(body)) + body + unpromised)
    return path


def test_format_2_opens_as_documented(tmp_path):
    """This test must pass unchanged in every later release."""
    late, newest = (frame(time_s=n, origin={"source": "a", "pass_number": 0, "number": n}) for n in (0, 1))
    weights = {"name": "w", "key": "k", "arrays": {"a": {"type": "<u2", "shape": [3]}}}
    path = written(
        tmp_path / "exam.dare",
        record(b"SEGM", SEGMENT | {"notes": ["assumed"]}),
        newest,
        late,
        record(b"VALS", table({"values": ["correction_shift_z_mm", "force_n"]}, 1, 7, 9)),
        record(b"DERV", weights | {"checksum": zlib.crc32(PIXELS)}, PIXELS),
    )
    snapshot = Exam.open(path).snapshot
    (sweep,) = snapshot.as_recorded.sweeps()
    assert (sweep.timestamps_s.tolist(), sweep.values["force_n"].tolist()) == ([0, 1], [9, 4])
    assert (sweep.frames.tobytes(), sweep.notes) == (PIXELS * 2, ("assumed",))
    assert (sweep.image_to_world[:, 2, 3].tolist(), snapshot.image_to_world[:, 2, 3].tolist()) == ([0, 0], [7, 0])
    assert snapshot.derived.get("w", "k")["a"].tolist() == [0x201, 0x403, 0x605]


@pytest.mark.parametrize(
    "bad",
    [
        *(frame(pose=np.full((4, 4), number)) for number in (np.nan, 0)),
        frame(time_s=np.inf),
        frame(checksum=np.nan),
        frame(value=np.inf),
        *(frame(segment=number) for number in (1, -1, "0", None)),
        *(frame(values=names) for names in ([], [1], [["a"]], 3)),
        *(frame(origin=origin) for origin in ({}, 4, {"source": 1, "pass_number": 0, "number": 0})),
        record(b"FRMS", b""),
        record(b"FRMS", np.full(17, np.nan).tobytes(), PIXELS),
        *(record(b"SEGM", SEGMENT | {"pass_id": number}) for number in (float("inf"), -1, 2**40, 0.5)),
        *(record(b"SEGM", SEGMENT | {"mask": mask}) for mask in ("AA==", "", "é", 5)),
        record(b"SEGM", SEGMENT | {"shape": [0, 3]}),
        record(b"SEGM", SEGMENT | {"probe": {"face_px": "a"}}),
        *(record(b"SETS", settings) for settings in ({"method": []}, {"options": 1}, 7, b"[" * 100_000, b"\xff")),
        *(record(b"DROP", {"pass_id": number}) for number in ([0, 1], None)),
        record(b"VALS", table({"values": ["a"]}, np.nan, 1)),
        record(b"VALS", table({"values": list(map(str, range(300)))})),
        record(b"DERV", {"name": "a"}),
    ],
    ids=lambda bad: bad[:4].decode(),
)
def test_senseless_values_under_a_good_checksum_are_called_damage(bad, tmp_path):
    with pytest.raises(dare.DareError, match="is damaged"):
        Exam.open(written(tmp_path / "exam.dare", record(b"SEGM", SEGMENT), frame(), bad))


def test_any_changed_pixel_is_noticed_however_the_frame_is_read(tmp_path):
    path = tmp_path / "exam.dare"
    dare.reconstruct(flat(9, straight(3), (4, 5))).save(path)
    whole, first = path.read_bytes(), path.read_bytes().index(bytes([9] * 60))
    for place in range(0, 60, 7):
        path.write_bytes(whole[: first + place] + b"\0" + whole[first + place + 1 :])
        snapshot = Exam.open(path).snapshot
        assert snapshot.frame((place // 20 + 1) % 3).min() == 9
        with pytest.raises(dare.DareError, match="damaged"):
            snapshot.frame(place // 20)
        with pytest.raises(dare.DareError, match="damaged"):
            list(snapshot.store.pieces(snapshot.stored_as))
    with pytest.raises(dare.DareError, match="damaged"):
        dare.load(path).reslice(straight(3)[2])


def test_pixels_that_a_power_cut_left_unwritten_end_the_exam(tmp_path):
    torn = frame()[:-6] + bytes(6)
    path = written(tmp_path / "exam.dare", record(b"SEGM", SEGMENT), frame(), unpromised=frame() + torn + frame())
    assert len(Exam.open(path).snapshot) == 2


@pytest.mark.parametrize("version", [1, 2])
def test_an_exam_that_is_copied_over_while_open_shows_nothing_of_the_other(version, tmp_path):
    def exam_of(name, pixels):
        numbers = [*np.eye(4).flat, 0]
        fields = {"segment": 0, "values": [], "origin": None}
        old, new = (b"FRMS", struct.pack("<17d", *numbers)), (b"FRM2", table(fields, *numbers, zlib.crc32(pixels)))
        frames = record(*(old if version == 1 else new), pixels)
        return written(tmp_path / name, record(b"SEGM", SEGMENT), frames, version=version)

    path, other = exam_of("a.dare", PIXELS), exam_of("b.dare", PIXELS[::-1])
    snapshot = Exam.open(path).snapshot
    with Exam.record(path, append=True) as exam:
        exam.append(flat(1, straight(1)))
    assert snapshot.frame(0).tobytes() == PIXELS
    os.utime(other, (1, 1))
    shutil.copy2(other, path)
    with pytest.raises(dare.DareError, match="written over"):
        snapshot.frame(0)


@pytest.fixture
def recording(tmp_path):
    exam = Exam.record(tmp_path / "exam.dare")
    exam.append(flat(50, straight(3)))
    with Exam.record(tmp_path / "other.dare") as other:
        other.append(flat(200, straight(3)))
    return exam, tmp_path / "exam.dare", tmp_path / "other.dare"


@pytest.mark.parametrize("harm", [lambda path, _: path.unlink(), lambda path, other: other.replace(path)])
def test_a_recording_whose_file_is_deleted_stops_and_is_rescued(recording, harm):
    exam, path, other = recording
    harm(path, other)
    with pytest.raises(LostFile, match="deleted or replaced"):
        exam.append(flat(50, straight(1)))
    with pytest.raises(LostFile, match=r"are in .*exam-rescued-1\.dare"):
        exam.close()
    (rescued,) = Exam.open(path.with_name("exam-rescued-1.dare")).snapshot.sweeps()
    np.testing.assert_array_equal(rescued.frames, flat(50, straight(3)).frames)


def test_a_recording_that_is_copied_over_stops_and_leaves_the_other_exam_whole(recording):
    exam, path, other = recording
    shutil.copyfile(other, path)
    for step in (lambda: exam.append(flat(50, straight(1))), exam.close):
        with pytest.raises(LostFile, match="wrote over"):
            step()
    assert path.read_bytes() == other.read_bytes()


def test_a_recording_that_is_renamed_goes_on_and_says_so_at_the_end(recording):
    exam, path, other = recording
    path.replace(other)
    exam.append(flat(50, straight(1)))
    with pytest.raises(LostFile, match="was moved"):
        exam.close()
    assert len(Exam.open(other).snapshot) == 4
