import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import dare
from dare.cli.main import COMMANDS
from dare.geometry import moved
from dare.io.formats.image_folder import write_image_folder
from dare.io.tables.pose_writer import write_pose_table
from tests.scenes import freehand, pose

SWEEP = freehand(np.random.default_rng(0))


@pytest.fixture
def folder(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scan").mkdir()
    write_image_folder(tmp_path / "scan", SWEEP.frames, SWEEP.image_to_world)
    assert cli("reconstruct", "scan", "--mask", "none", "-o", "exam.dare").code == 0
    return tmp_path


def image(path):
    with Image.open(path) as file:
        return np.asarray(file)


def test_previews_at_another_sweep_read_back_as_that_sweep(folder, cli):
    assert cli("reslice", "exam.dare", "--at", "scan", "-o", "out").code == 0
    again = dare.read_sweep("out", mask=None)
    np.testing.assert_array_equal(again.frames, SWEEP.frames)
    np.testing.assert_allclose(again.image_to_world[:, :, [0, 1, 3]], SWEEP.image_to_world[:, :, [0, 1, 3]])


@pytest.mark.parametrize("option", ["--at", "--poses"])
def test_previews_at_a_table_come_with_masks_and_a_blank_one_says_why(folder, cli, option):
    poses = np.array([pose((3, 0, 4), (5, 5, 5)), pose((0, 0, 90))])
    write_pose_table(folder / "at.csv", poses)
    outcome = cli("reslice", "exam.dare", option, "at.csv", "--shape", 30, 70, "-o", "out")
    assert "1 blank: no frame lies on that plane" in outcome.out
    expected = dare.load("exam.dare").reslice(poses[0], (30, 70))
    np.testing.assert_array_equal(image("out/0000.png"), expected.image)
    np.testing.assert_array_equal(image("out/covered/0000.png"), 255 * expected.covered)


def test_a_recorded_frame_can_be_moved_and_turned(folder, cli):
    arguments = "--frame 9 --offset-mm 1 -0.5 0.2 --turn-deg 3 -4 5 --method dare --set radius_mm=0.25 --json"
    assert json.loads(cli("reslice", "exam.dare", *arguments.split()).out)["images"] == 1
    plane = moved(SWEEP.image_to_world[9], (31.5, 0), (1, -0.5, 0.2), (3, -4, 5))
    expected = dare.reconstruct(SWEEP, "dare", radius_mm=0.25).reslice(plane)
    np.testing.assert_array_equal(image("previews/0000.png"), expected.image)


def test_the_tracker_table_of_a_recording_says_where_to_look(folder, cli):
    rows = [f"0,0,{0.3 * index},1,0,0,0" for index in range(len(SWEEP))]
    (folder / "tracker.csv").write_text("\n".join(["x,y,z,qw,qx,qy,qz", *rows]))
    np.save("frames.npy", SWEEP.frames)
    arguments = "frames.npy --poses tracker.csv --pixel-mm 0.2 --mask none --at tracker.csv --frame 7"
    assert cli("reslice", *arguments.split()).code == 0
    np.testing.assert_array_equal(image("previews/0000.png"), SWEEP.frames[7])


def test_a_move_takes_lists_and_needs_three_numbers():
    np.testing.assert_allclose(moved(pose().tolist(), (0, 0), [1, 2, 3]), pose((1, 2, 3)))
    with pytest.raises(dare.DareError, match="offset_mm must be three numbers"):
        moved(pose(), (0, 0), 1)


def test_a_name_that_the_pipe_cannot_encode_is_no_failure(folder):
    command = [sys.executable, "-m", "dare", "reconstruct", "exam.dare", "-o", "肝 é.dare"]
    shown = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert shown.stdout.decode("cp1252").startswith("Wrote \\u809d é.dare: 30 frames")


def test_fewer_previews_written_over_more_leave_none_of_the_old(folder, cli):
    cli("reslice", "exam.dare", "--at", "scan")
    (folder / "previews" / "notes.txt").write_text("mine")
    assert cli("reslice", "exam.dare", "--overwrite").code == 0
    assert sorted(path.name for path in folder.glob("previews/**/*.*")) == ["0000.png"] * 3 + ["notes.txt", "poses.csv"]


def test_exams_merge_and_drop_passes_and_keep_their_settings(folder, cli):
    cli("reconstruct", "exam.dare", "scan", "scan", "--set", "k_beam=3", "-o", "three.dare")
    figures = json.loads(cli("reconstruct", "three.dare", "--drop-pass", 1, "-o", "two.dare", "--json").out)
    assert (figures["passes"], figures["frames"]) == (2, 60)
    assert dare.load("two.dare").settings.k_beam == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("reconstruct scan -o exam.dare", "already exists"),
        ("reconstruct scan -o scan/poses.csv --overwrite", "is not an exam"),
        ("reconstruct scan missing.mha -o new/new.dare", "missing.mha"),
        ("reconstruct scan -o new.dare --set radius=1", "no option 'radius'"),
        ("reconstruct scan -o new.dare --drop-pass 0", "No frame is left"),
        ("reconstruct scan -o new.dare --set method=dare", "Write --method dare"),
        ("reconstruct scan -o volume.nrrd", "`dare export` writes a volume"),
        ("reconstruct scan -o new.dare --memory-mb 200", "at least 300 MB"),
        ("reconstruct scan -o new.dare --memory-mb 300 --method plus --set voxel_mm=0.02", "within --memory-mb"),
        ("reconstruct exam.dare -o new.dare --mask 1,1,9,9", "--mask says how to read a recording"),
        ("export exam.dare -o new.nrrd --time-offset-s 0.1", "--time-offset-s says how"),
        ("convert exam.dare -o new.igs.mha --mask 1,1,9,9", "--mask says how"),
        ("view exam.dare --no-browser --mask 1,1,9,9", "--mask says how"),
        ("evaluate exam.dare -o report --pixel-mm 0.1", "--pixel-mm says how"),
        ("evaluate exam.dare -o report --hold-out list.txt", "Cannot read list.txt"),
        ("evaluate scan -o scan --overwrite", "is an input"),
        ("study tally key.json exam.dare", "key.json: No such file"),
        ("reslice exam.dare --at scan/poses.csv -o scan --overwrite", "not previews"),
        ("reslice exam.dare --frame 30", "from 0 to 29"),
        ("reslice exam.dare -o scan", "already exists"),
        ("reslice scan -o scan --overwrite", "is an input"),
        ("reslice exam.dare --offset-mm nan 0 0", "NaN"),
        ("reslice missing.dare", "No such file"),
    ],
)
def test_a_failure_names_its_cause_and_changes_nothing(folder, cli, arguments, cause):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before, outcome = contents(), cli(*arguments.split())
    assert outcome.code == 1
    assert cause in outcome.err
    assert contents() == before


def test_help_lists_every_command_without_loading_numpy():
    program = "import sys, atexit; atexit.register(lambda: print('numpy' in sys.modules)); import dare.__main__"
    shown = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True, check=True).stdout
    assert all(f"  {name} " in shown for name in COMMANDS)
    assert shown.endswith("False\n")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without telling it")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_terminated_command_leaves_no_partial_output(folder, name):
    if signal.getsignal(signal.Signals[name]) == signal.SIG_IGN:
        signal.signal(signal.Signals[name], lambda *_: None)  # A child would inherit the ignoring, as under nohup.
    write_pose_table(folder / "at.csv", np.tile(SWEEP.image_to_world, (2000, 1, 1)))
    before = set(folder.iterdir())
    with subprocess.Popen([sys.executable, "-m", "dare", "reslice", "exam.dare", "--at", "at.csv"]) as process:
        while process.poll() is None and not any(folder.glob(".*/*.png")):
            time.sleep(0.02)
        process.send_signal(signal.Signals[name])
        try:
            process.wait(60)
        finally:
            process.kill()
    assert process.returncode != 0
    assert set(folder.iterdir()) == before
