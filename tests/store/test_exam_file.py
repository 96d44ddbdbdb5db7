import ctypes
import json
import os
import struct
import zlib
from io import FileIO

import numpy as np
import pytest

import dare
from dare.store.exam import Exam
from dare.store.frames import FrameStore
from dare.store.pixel_file import PixelFile
from dare.sweep import FrameStream
from tests.scenes import flat, freehand, pose, straight, texture


@pytest.fixture
def saved(tmp_path):
    dare.reconstruct(freehand(np.random.default_rng(0), 4, (6, 7))).save(tmp_path / "exam.dare")
    return tmp_path / "exam.dare"


def test_everything_survives_saving(tmp_path):
    rng, probe = np.random.default_rng(0), dare.Probe(face_px=(3, 9), apex_px=(3, 20), upward=True)
    sweeps = [
        freehand(rng, 3),
        freehand(rng, 4, (10, 7), mask=np.tri(10, 7), probe=probe),
        flat(5, straight(2), name="é"),
    ]
    volume = dare.reconstruct(sweeps[0], k_beam=3)
    volume.add(sweeps[1], continues=True)
    volume.add(sweeps[2])
    volume.save(tmp_path / "exam.dare")
    loaded = dare.load(tmp_path / "exam.dare")
    assert loaded.settings.k_beam == 3
    assert loaded.snapshot.pass_of.tolist() == [0] * 7 + [1] * 2
    for before, after in zip(sweeps, loaded.snapshot.sweeps(), strict=True):
        np.testing.assert_array_equal(after.frames, before.frames * (1 if before.mask is None else before.mask))
        for name in ("image_to_world", "timestamps_s", "mask", "probe", "name"):
            np.testing.assert_array_equal(getattr(after, name), getattr(before, name))


def test_format_1_opens_as_documented(tmp_path):
    """Written here from docs/exam-format.md. This test must pass unchanged in every later release."""

    def record(kind, description, pixels=b""):
        head = struct.pack("<4sIQ", kind, len(description), len(pixels)) + description
        return head + struct.pack("<I", zlib.crc32(head)) + pixels

    probe = {"face_px": [1, 0], "apex_px": None, "upward": False}
    body = record(b"SETS", b'{"method": "dare", "options": {"radius_mm": 0}}')
    for pass_id in (0, 1):
        segment = {"pass_id": pass_id, "shape": [2, 3], "probe": probe, "name": "", "mask": "fA=="}
        body += record(b"SEGM", json.dumps(segment).encode())
        body += record(b"FRMS", struct.pack("<17d", *np.eye(4).flat, 2.5), bytes([0, 2, 3, 4, 5, 6 + 90 * pass_id]))
    body += record(b"DROP", b'{"pass_id": 1}')
    (tmp_path / "old.dare").write_bytes(struct.pack("<8sI4xQ", b"\x89DARE\r\n\x1a", 1, 24 + len(body)) + body)
    view = dare.load(tmp_path / "old.dare").reslice(np.eye(4))
    assert view.image.tolist() == [[0, 2, 3], [4, 5, 6]]
    assert view.covered.tolist() == [[False, True, True], [True, True, True]]


def test_masked_pixels_are_not_in_the_file(tmp_path):
    frames, mask = np.zeros((2, 8, 16), np.uint8), np.arange(8)[:, None] > np.zeros(16)
    frames[:, 0] = list(b"BURNT-IN PATIENT")
    dare.reconstruct(dare.Sweep(frames, straight(2), mask=mask)).save(tmp_path / "exam.dare")
    assert b"PATIENT" not in (tmp_path / "exam.dare").read_bytes()


def test_an_exam_is_replaced_only_when_asked_and_may_replace_its_own_source(saved):
    volume, before = dare.load(saved), saved.read_bytes()
    volume.add(flat(1, straight(2)))
    with pytest.raises(dare.DareError, match="already exists"):
        volume.save(saved)
    assert saved.read_bytes() == before
    volume.save(saved, overwrite=True)
    assert len(dare.load(saved).snapshot) == 6
    assert [path.name for path in saved.parent.iterdir()] == [saved.name]


def test_a_save_that_fails_leaves_the_old_exam(saved, monkeypatch):
    volume, before = dare.load(saved), saved.read_bytes()

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(dare.DareError, match="No space left"):
        volume.save(saved, overwrite=True)
    assert saved.read_bytes() == before
    assert [path.name for path in saved.parent.iterdir()] == [saved.name]


def test_a_copy_cut_at_any_length_is_called_truncated(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 7):
        saved.write_bytes(whole[:length])
        with pytest.raises(dare.DareError, match="truncated"):
            dare.load(saved)


def test_damage_to_anything_but_pixels_is_noticed(saved):
    whole = saved.read_bytes()
    for place in [*range(12), *range(24, len(whole) - 4 * 6 * 7, 3)]:
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        with pytest.raises(dare.DareError, match=r"damaged|not a DARE exam|format version"):
            dare.load(saved)


def test_opening_leaves_the_frames_on_disk_and_a_small_budget_gives_the_same_images(tmp_path):
    sweep = dare.Sweep(np.tile(texture(np.random.default_rng(0), 7, (300, 300)), (100, 1, 1)), straight(700, 0.21))
    roomy = dare.reconstruct(sweep, device="cpu")
    assert roomy.nbytes < 1.2 * sweep.frames.size
    roomy.save(tmp_path / "exam.dare")
    assert dare.load(tmp_path / "exam.dare", device="cpu").nbytes < 0.02 * sweep.frames.size
    for tight in (dare.load(tmp_path / "exam.dare", memory_mb=300), dare.reconstruct(sweep, memory_mb=300)):
        for plane in (
            pose((0, 0, 50), (4, 3, 0)),
            pose((20, 0, 140), (0, 89, 0), 0.5),
            pose((0, 9, 0), (88, 0, 0), 0.5),
        ):
            expected = roomy.reslice(plane)
            assert expected.covered.mean() > 0.3
            assert abs(tight.reslice(plane).image.astype(int) - expected.image).max() <= (tight.device == "cuda")
            assert tight.snapshot.store.nbytes <= 16e6


def test_a_sweep_streams_into_a_recorded_exam_without_being_held(tmp_path):
    stream = FrameStream((50, 100, 100), lambda: (np.full((1, 100, 100), i, np.uint8) for i in range(50)))
    with Exam.record(tmp_path / "exam.dare") as exam:
        exam.append(dare.Sweep(stream, straight(50)))
        assert exam.snapshot.store.nbytes == 0
        assert [exam.snapshot.frame(i)[0, 0] for i in (0, 49)] == [0, 49]


@pytest.mark.parametrize("memory_mb", [299, 2, -1, np.nan, np.inf, "500"])
def test_a_budget_that_cannot_be_kept_is_refused(saved, memory_mb):
    with pytest.raises(dare.DareError, match="at least 300 MB"):
        dare.load(saved, memory_mb=memory_mb)


def test_added_frames_take_their_room_from_those_that_were_paged_in(tmp_path):
    store, frames = FrameStore(1_000_000), np.arange(160, dtype=np.uint8)[:, None, None] + np.zeros((100, 100), "u1")
    frames.tofile(tmp_path / "pixels")
    on_disk = store.refer(PixelFile(FileIO(tmp_path / "pixels")), 0, 160, 100 * 100)
    for ids in np.split(on_disk, 16):
        with store.holding(ids):
            pass
    assert store.nbytes > 800_000
    store.keep(frames[:70], None)
    assert 700_000 < store.nbytes <= 1_000_000
    with store.holding(on_disk[[85, 159]]) as addresses:
        assert [ctypes.c_uint8.from_address(address).value for address in addresses.tolist()] == [85, 159]


@pytest.mark.skipif(not hasattr(os, "preadv"), reason="Without it, nothing forks")
def test_reading_frames_leaves_the_position_that_forked_workers_share(tmp_path):
    (tmp_path / "pixels").write_bytes(bytes(range(100)))
    file, pixels = PixelFile(FileIO(tmp_path / "pixels")), np.empty(3, np.uint8)
    file.read_into(pixels, 40)
    assert (pixels.tolist(), file.file.tell()) == ([40, 41, 42], 0)
