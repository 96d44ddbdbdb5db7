"""Bytes that a real PlusServer sent, against the recordings that it was playing."""

import gzip
import re
from functools import cache

import numpy as np
import pytest

import dare
from dare.live import FrameReceiver, Tracking
from dare.live.codec import read_message
from dare.live.contents import poses_of
from tests.live.peers import PATIENCE_S, same_plane

SPINE = "SpinePhantomFreehand.igs.mha", "PlusDeviceSet_SpinePhantomFreehandReconstructionOnly.xml"
WIRES = "NwirePhantomFreehand.igs.mha", "PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2.xml"


@cache
def recording(folder, name, config):
    return dare.read_sweep(folder / name, config=folder / config, reference="Reference", mask=None)


@pytest.fixture
def received(data, scanner):
    def run(name, with_config=False, change=bytes):
        frames, lost = [], []
        tracking = Tracking(config=data / "plus-streams" / f"{with_config}.xml" if with_config else None)
        with FrameReceiver(scanner.address, frames.append, tracking, on_lost=lost.append, reconnect=False) as receiver:
            scanner.play(change(gzip.decompress((data / "plus-streams" / f"{name}.igtl.gz").read_bytes())))
            assert receiver.ended.wait(PATIENCE_S)
        assert receiver.error is None and receiver.counts.unreadable == 0
        return frames, lost

    return run


@pytest.mark.parametrize(
    ("name", "config", "source", "kept", "lost_count"),
    [
        ("recipe", False, WIRES, range(2, 10), 0),
        ("recipe", True, WIRES, range(2, 10), 0),
        ("untransformed", True, SPINE, [8, 10, 11, 12, 16], 3),
        ("tdata", True, SPINE, [11, 12, 15, 16, 17, 18], 2),
        ("late_greeting", False, SPINE, [3, 4, 8, 9], 4),
        ("late_greeting", True, SPINE, [3, 4, 8, 9], 4),
        ("tdata_long_name", False, SPINE, [17, 18, 19, 20, 0, 1, 4], 1),
        ("tdata_long_name", True, SPINE, [17, 18, 19, 20, 0, 1, 4], 1),
    ],
)
def test_a_stream_gives_the_valid_frames_of_its_recording(data, received, name, config, source, kept, lost_count):
    frames, lost = received(name, config and name)
    sweep = recording(data / "plus", *source)
    assert len(lost) == lost_count
    assert np.array_equal([frame.pixels for frame in frames], sweep.frames[list(kept)])
    assert same_plane(np.array([frame.image_to_world for frame in frames]), sweep.image_to_world[list(kept)])


def matrices_in(text, pattern):
    return np.array([found.split() for found in re.findall(pattern, text)], float).reshape(-1, 4, 4)


@pytest.mark.parametrize(("name", "config"), [("stock", False), ("stock", "stock"), ("trackedframe", "stock")])
def test_pluss_stock_setup_gives_the_poses_that_its_own_text_states(data, received, name, config):
    """That recording is not at hand. But the server sends each frame's fields as text, as a file has them."""
    folder = data / "plus-streams"
    text = gzip.decompress((folder / f"{name}.igtl.gz").read_bytes()).decode("latin-1")
    probe, reference = (
        matrices_in(text, rf'{tool}ToTrackerTransform(?:" Value=")?(-?\d[-+.e\d ]+)') for tool in ("Probe", "Reference")
    )
    image_to_probe = matrices_in((folder / "stock.xml").read_text(), r'From="Image" To="Probe"\s+Matrix="([^"]+)"')
    frames, lost = received(name, config)
    assert (len(frames), lost) == (8, [])
    truth = np.linalg.inv(reference) @ probe @ image_to_probe
    assert same_plane(np.array([frame.image_to_world for frame in frames]), truth, atol=2e-3)


def test_what_slicers_library_sends_on_connecting_is_read(data):
    with (data / "plus-streams" / "slicer_client.igtl").open("rb") as stream:
        messages = list(iter(lambda: read_message(stream), None))
    (pose,) = poses_of(messages[-1])
    assert messages[0].version == 2
    assert pose.matrix[:3].tolist() == [[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30]]
