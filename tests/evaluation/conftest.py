import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import dare
from dare.cli.main import main
from dare.evaluation.study import KEY

SHAPE = (40, 48)
ODD_NAME = "=<img src=x onerror=alert(1)></script>&é"


def slab_sweep(layers, name="", layer_mm=0.1):
    """Parallel frames through one block of texture, whose pixels are 0.1 mm wide."""
    block = gaussian_filter(np.random.default_rng(0).standard_normal((100, *SHAPE)), 2)
    frames = np.clip(120 + 40 * block / block.std(), 0, 255).astype(np.uint8)[layers]
    poses = np.tile(np.diag([0.1, 0.1, 0.1, 1]), (len(frames), 1, 1))
    poses[:, 2, 3] = layer_mm * np.asarray(layers)
    return dare.Sweep(frames, poses, name=name)


@pytest.fixture(scope="session")
def exams(tmp_path_factory):
    """(the exam to build from, its ground truth), as files."""
    folder = tmp_path_factory.mktemp("exams")
    for name, layers in (("sweep", range(0, 100, 2)), ("truth", range(11, 90, 4))):
        dare.reconstruct(slab_sweep(layers, ODD_NAME + name), "plus", voxel_mm=3).save(folder / f"{name}.dare")
    return folder / "sweep.dare", folder / "truth.dare"


@pytest.fixture(scope="session")
def report(exams, tmp_path_factory):
    """The folder that `dare evaluate` makes of them."""
    folder = tmp_path_factory.mktemp("evaluate") / "report"
    with pytest.raises(SystemExit) as stopped:
        main(["evaluate", str(exams[0]), "--truth", str(exams[1]), "-o", str(folder), "--set", "dare.k_normal=9.5"])
    assert not stopped.value.code
    return folder


@pytest.fixture
def make(cli, exams, tmp_path):
    """Makes a study of them, and returns its folder and its key."""

    def make_study(name, *options):
        assert cli("study", "make", exams[0], "--truth", exams[1], "-o", tmp_path / name, *options).code == 0
        return tmp_path / name, json.loads((tmp_path / name / KEY).read_text())

    return make_study


@pytest.fixture
def open_page(browser):
    """Opens a file with no network, and fails the test on a script error, an alert or a request for anything else."""
    context, faults = browser.new_context(offline=True, viewport={"width": 1200, "height": 800}), []

    def answer(dialog):
        if dialog.type != "beforeunload":
            faults.append(dialog.message)
        dialog.accept()

    def open_file(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", answer)
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert not faults
