"""What all commands that read recordings share: their options, their notes, passes and ranges."""

import inspect
import json
from dataclasses import fields

import numpy as np
import pytest

import dare
from dare.cli.inputs import reading_options
from dare.io.options import ReadOptions
from tests.io import files
from tests.io.files import COUNT, FRAMES, TIMES_S, TRUTH, assert_placed, refusal

PAUSED_S = TIMES_S + 5 * (np.arange(COUNT) // 4)


@pytest.fixture
def scan(tmp_path):
    lost = {"Seq_Frame0001_ImageToReferenceTransformStatus": "MISSING"}
    recorded = files.frame_fields(PAUSED_S, ImageToReference=TRUTH) | lost
    return files.mha(tmp_path / "a.mha", recorded, UltrasoundImageOrientation=None)


def test_the_command_line_has_every_reading_option():
    assert list(inspect.signature(reading_options).parameters) == [field.name for field in fields(ReadOptions)]


def test_reading_logs_and_keeps_what_it_assumed_and_dropped(scan, caplog):
    dropped, assumed = dare.read_sweep(scan).notes
    assert dropped == "Of 12 frames, left out 1 with ImageToReference MISSING."
    assert "taken as MF" in assumed
    assert caplog.messages == [f"a.mha: {dropped}", f"a.mha: {assumed}"]


@pytest.mark.parametrize(
    "command", ["reconstruct -o a.dare --method plus", "reslice -o views --method plus", "convert -o b.igs.mha"]
)
def test_a_command_says_so_once(cli, scan, monkeypatch, command):
    monkeypatch.chdir(scan.parent)
    outcome = cli(*command.split(), scan)
    assert outcome.code == 0 and (outcome.err.count("left out 1 with"), outcome.err.count("taken as MF")) == (1, 1)


def test_a_recording_with_pauses_becomes_passes_that_can_be_dropped(cli, scan, tmp_path):
    outcome = cli("reconstruct", scan, "-o", tmp_path / "a.dare", "--method", "plus", "--drop-pass", 1, "--json")
    assert json.loads(outcome.out)["passes"] == 2
    first, last = dare.load(tmp_path / "a.dare").sweeps
    assert np.array_equal(first.frames, FRAMES[[0, 2, 3]]) and np.array_equal(last.frames, FRAMES[8:])
    assert [each["frames"] for each in json.loads(cli("info", scan, "--json").out)["passes"]] == [3, 4, 4]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"frame_range": "4:8"}, [4, 5, 6, 7]),
        ({"frame_range": ":3"}, [0, 2]),
        ({"frame_range": (9, None)}, [9, 10, 11]),
        ({"time_range_s": "5.25:10.45"}, [5, 6, 7, 8]),
        ({"time_range_s": "5:", "frame_range": ":6"}, [4, 5]),
    ],
)
def test_a_range_counts_from_the_recordings_first_frame(scan, options, kept):
    sweep = dare.read_sweep(scan, **options)
    assert np.array_equal(sweep.frames, FRAMES[kept])
    assert_placed(sweep, TRUTH[kept])


@pytest.mark.parametrize(("given", "cause"), [("20:", "has 12 frames"), ("5", "START:STOP"), ("8:2", "START:STOP")])
def test_a_range_that_holds_nothing_is_refused(scan, given, cause):
    assert cause in refusal(scan, frame_range=given)
