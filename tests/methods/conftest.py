import pytest

from dare.kernels.device import cuda_fault, device_named


@pytest.fixture(params=["cpu", "gpu logic", "cuda"])
def device(request, monkeypatch):
    """Each way to run a kernel. "gpu logic" is the CPU taking one thread at a time, as a GPU does."""
    if request.param == "cuda" and cuda_fault():
        pytest.skip(f"needs a GPU: {cuda_fault()}")
    if request.param == "gpu logic":
        monkeypatch.setattr(device_named("cpu"), "width", 1)
    return "cuda" if request.param == "cuda" else "cpu"
