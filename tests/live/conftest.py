from contextlib import closing

import numpy as np
import pytest

import dare
from tests.live.peers import IMAGE_TO_PROBE, SHAPE, Scanner, frame_at, probe_at


@pytest.fixture
def scanner():
    with closing(Scanner()) as scanner:
        yield scanner


@pytest.fixture(scope="session")
def sweep():
    mask = np.ones(SHAPE, bool)
    mask[-6:, :9] = False
    steps = range(20)
    poses = [probe_at(step) @ IMAGE_TO_PROBE for step in steps]
    return dare.Sweep([frame_at(step) for step in steps], poses, np.arange(20) / 100, mask)


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "plus.xml"
    matrix = " ".join(map(str, IMAGE_TO_PROBE.ravel()))
    path.write_text(
        f'<PlusConfiguration><CoordinateDefinitions><Transform From="Image" To="Probe" Matrix="{matrix}"/>'
        '</CoordinateDefinitions><VolumeReconstruction ClipRectangleOrigin="4 2" ClipRectangleSize="30 30"/>'
        "</PlusConfiguration>"
    )
    return path
