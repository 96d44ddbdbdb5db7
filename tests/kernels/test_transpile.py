"""Every grid kernel compiles for a GPU, with the arguments that its method gives it. This needs no GPU."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import dare
from dare.kernels.device import Device, cuda_fault
from dare.methods.gpu_trial import gpu_agrees_with_cpu
from tests.conftest import require
from tests.scenes import freehand


@pytest.mark.parametrize(("method", "kernels"), [("adaptive", 4), ("dare", 5)])
def test_kernels_compile_with_nvrtc_and_stay_in_single_precision(method, kernels, monkeypatch):
    require(find_spec("cupy"), "CuPy is not installed")
    import cupy
    from cuda.pathfinder import find_nvidia_header_directory
    from cupy.cuda import nvrtc

    from dare.kernels.cuda import OPTIONS, kinds_of
    from dare.kernels.transpile import ENTRY, cuda_source

    headers = Path(cupy.__file__).parent / "_core" / "include"
    folders = [headers, find_nvidia_header_directory("cudart"), *headers.glob("cupy/_cccl/*")]
    launched, run = set(), Device.run

    def spy(device, function, blocks, *arguments, **hints):
        launched.add((function, kinds_of(arguments)))
        run(device, function, blocks, *arguments, **hints)

    monkeypatch.setattr(Device, "run", spy)
    sweep = freehand(np.random.default_rng(0))
    volume = dare.reconstruct(sweep, method, "cpu")
    for options in [{}, {"k_distance": 1}] if method == "dare" else [{}]:
        volume.reslice(sweep.image_to_world[3], **options)
    assert len(launched) == kernels
    for function, kinds in launched:
        program = nvrtc.createProgram(cuda_source(function, kinds), "kernel.cu", [], [])
        try:
            nvrtc.compileProgram(
                program, [*OPTIONS, *(f"-I{folder}" for folder in folders), "-arch=compute_80", "-default-device"]
            )
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        assembly = nvrtc.getPTX(program).decode()
        assert ENTRY in assembly
        assert ".f64" not in assembly


@pytest.mark.parametrize("device", ["pretend gpu"], indirect=True)
def test_a_gpu_is_used_only_if_a_trial_kernel_gives_the_right_result(device, monkeypatch):
    assert cuda_fault.__wrapped__() is None
    monkeypatch.setattr("dare.kernels.cuda.Cuda.to_host", lambda _, array: array.get() + 1)
    assert "wrong result" in cuda_fault.__wrapped__()


@pytest.mark.parametrize("device", ["pretend gpu"], indirect=True)
@pytest.mark.parametrize("method", ["adaptive", "dare"])
@pytest.mark.parametrize("fault", [None, "wrong image", "out of memory"])
def test_auto_trusts_a_gpu_only_if_the_method_gives_the_cpus_image_there(device, method, fault, monkeypatch, caplog):
    def to_host(_, array):
        if fault == "out of memory":
            raise MemoryError(fault)
        return array.get() ^ 8 if fault and array.dtype == np.uint8 else array.get()

    monkeypatch.setattr("dare.kernels.cuda.Cuda.to_host", to_host)
    monkeypatch.setattr("dare.methods.base.gpu_agrees_with_cpu", cache(gpu_agrees_with_cpu.__wrapped__))
    assert [dare.reconstruct([], method).device for _ in range(2)] == ["cpu" if fault else "cuda"] * 2
    assert caplog.text.count("not the GPU") == bool(fault)
    assert (fault or "") in caplog.text
