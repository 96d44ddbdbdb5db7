import os
import shutil
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

# The layer that aborts when two threads call parallel kernels; a machine with TBB would hide that.
os.environ.setdefault("NUMBA_THREADING_LAYER", "workqueue")

DATA = Path(os.environ.get("DARE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def require(present, reason):
    """Skip a test whose prerequisite is absent. In CI that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    require(DATA.is_dir(), f"the public recordings are not in {DATA} (set DARE_DATA)")
    return DATA


@pytest.fixture(scope="session")
def torch():
    """PyTorch, on one thread: its threads spin while they wait, which is slow when other tests run beside them."""
    require(find_spec("torch"), "the extra `neural` is not installed")
    import torch

    torch.set_num_threads(1)
    return torch


@pytest.fixture
def briefly(method, request):
    """The options with which a test's `method` builds in a moment."""
    if method != "neural":
        return {}
    request.getfixturevalue("torch")
    return {"steps": 2}


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, driven by Playwright."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    require(program, "Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def firefox(tmp_path_factory):
    """A tab of headless Firefox, whose pages must raise no error."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    require(program, "Firefox is not installed")
    from tests.firefox import running_firefox

    with running_firefox(program, tmp_path_factory.mktemp("firefox")) as tab:
        yield tab
    assert tab.faults == []


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `dare ARGUMENTS...` in this process."""
    from dare.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(params=["cpu", "pretend gpu", "cuda"])
def device(request, monkeypatch):
    """Each way to run a kernel."""
    from dare.kernels.device import cuda_fault

    if request.param == "cuda" and cuda_fault():
        pytest.skip("needs an NVIDIA GPU and CuPy")
    if request.param == "pretend gpu":
        require(find_spec("cupy") and shutil.which("g++"), "needs CuPy's transpiler and g++")
        from dare.kernels import cuda
        from tests.kernels.pretend_gpu import pretend_cupy

        monkeypatch.setattr(cuda, "cupy", pretend_cupy())
        monkeypatch.setattr(cuda.Cuda, "xp", cuda.cupy)
        monkeypatch.setattr(cuda, "_compiled", cache(cuda._compiled.__wrapped__))
        monkeypatch.setattr("dare.kernels.device.cuda_fault", lambda: None)
    return "cpu" if request.param == "cpu" else "cuda"
