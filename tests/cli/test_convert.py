import nrrd
import numpy as np
import pytest
import SimpleITK

import dare
from tests.io import files, screens
from tests.io.files import CALIBRATION, COUNT, FRAMES, TIMES_S, TRUTH, assert_placed


@pytest.fixture(scope="module")
def grab(tmp_path_factory):
    path = tmp_path_factory.mktemp("grab") / "grab.npz"
    screen = screens.screen(screens.fan(), background=16, count=COUNT)
    np.savez(path, frames=screen.frames, image_to_world=TRUTH, timestamps_s=TIMES_S)
    return path


@pytest.mark.parametrize("name", ["out.igs.mha", "out.igs.nrrd"])
@pytest.mark.parametrize("flags", [[], ["--no-compress"]])
def test_other_readers_find_masked_frames_and_plus_fields(cli, tmp_path, grab, name, flags):
    assert cli("convert", grab, "-o", tmp_path / name, *flags).code == 0
    if name.endswith("mha"):
        image = SimpleITK.ReadImage(tmp_path / name)
        pixels, header = SimpleITK.GetArrayFromImage(image), {k: image.GetMetaData(k) for k in image.GetMetaDataKeys()}
        assert header["UltrasoundImageOrientation"] == "MF" and header["Seq_Frame0011_ImageStatus"] == "OK"
    else:
        pixels, header = nrrd.read(str(tmp_path / name), index_order="C")
        assert header["ultrasound image orientation"] == "MF" and header["kinds"] == ["domain", "domain", "list"]
    sweep, again = dare.read_sweep(grab), dare.read_sweep(tmp_path / name)
    np.testing.assert_array_equal(pixels, sweep.frames * sweep.mask)
    assert not pixels[:, :30].any(), "the name is at the top of the screen"
    matrix = np.array(header["Seq_Frame0011_ImageToReferenceTransform"].split(), float).reshape(4, 4)
    np.testing.assert_allclose(matrix, TRUTH[11], atol=1e-9)
    assert header["Seq_Frame0011_ImageToReferenceTransformStatus"] == "OK"
    assert float(header["Seq_Frame0011_Timestamp"]) == TIMES_S[11] - TIMES_S[0]
    assert again.probe == sweep.probe and np.array_equal(again.mask, sweep.mask)
    assert_placed(again)


def test_an_exam_gives_a_file_for_each_pass_and_nothing_is_overwritten(cli, tmp_path):
    dare.reconstruct([dare.Sweep(FRAMES, TRUTH), dare.Sweep(FRAMES[:5, :9], TRUTH[:5])]).save(tmp_path / "exam.dare")
    arguments = "convert", tmp_path / "exam.dare", "-o", tmp_path / "out.igs.mha"
    assert cli(*arguments).code == 0
    second = dare.read_sweep(tmp_path / "out_1.igs.mha")
    assert np.array_equal(second.frames, FRAMES[:5, :9]) and second.timestamps_s is None
    assert "--overwrite" in cli(*arguments).err and cli(*arguments, "--overwrite").code == 0


def test_a_fault_deep_in_a_streamed_recording_leaves_no_output(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("dare.io.recording.READ_AT_ONCE_BYTES", 0)
    folder = files.folder(tmp_path / "in")
    (folder / "9.png").write_bytes(b"oops")
    np.save(folder / "poses.npy", TRUTH)
    outcome = cli("convert", folder, "--mask", "none", "-o", tmp_path / "out.igs.mha")
    assert outcome.code == 1 and "9.png" in outcome.err and [path.name for path in tmp_path.iterdir()] == ["in"]


def test_frames_that_are_left_out_are_reported(cli, tmp_path):
    fields = files.frame_fields(ProbeToTracker=files.PROBE) | {"Seq_Frame0002_ProbeToTrackerTransformStatus": "MISSING"}
    np.savetxt(tmp_path / "c.txt", CALIBRATION)
    scan = files.mha(tmp_path / "a.mha", fields)
    outcome = cli("convert", scan, "--calibration", tmp_path / "c.txt", "-o", tmp_path / "out.igs.nrrd")
    assert "left out 1 with ProbeToTracker MISSING" in outcome.err and "11 frames" in outcome.out
