"""`adaptive` and `dare` on a GPU. With none, there are no rows."""

import numpy as np

import dare
from benchmarks.checks import check_adaptive, check_paper
from benchmarks.table import Row, timed, times_ms
from benchmarks.workload import planes_near, standard_sweep
from dare.kernels.device import cuda_fault
from dare.volume import Volume


def rows():
    if cuda_fault():
        return
    import cupy

    card, sweep = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), standard_sweep()
    planes, exam = planes_near(sweep.image_to_world, 2000), dare.reconstruct(sweep, device="cpu").exam

    def finished(function):
        return timed(lambda: (function(), cupy.cuda.runtime.deviceSynchronize())[0])

    for method, radii in (("adaptive", {0: 0.25}), ("dare", {0.125: 0.5, 0.25: None, 0.5: None})):
        dare.reconstruct(sweep.select(np.arange(100)), method, "cuda").reslice(planes[0])
        _, whole_s = finished(lambda method=method: dare.reconstruct(sweep, method, "cuda"))
        cupy.get_default_memory_pool().free_all_blocks()
        volume, seconds = finished(lambda method=method: Volume(exam, method, "cuda"))
        (check_paper if method == "dare" else check_adaptive)(volume, sweep)
        rate, note = (
            sweep.frames.size / 1e9,
            f"{card}; {sweep.frames.size / 1e9 / whole_s:.2f} with the copy into the exam",
        )
        yield Row(
            f"`{method}`, GPU: build and upload",
            rate / seconds,
            "Gpixel/s",
            at_least=2 if method == "dare" else None,
            note=note,
        )
        for radius_mm, at_most in radii.items():
            options = {"radius_mm": radius_mm} if radius_mm > 0.125 else {}
            times = times_ms(lambda at, v=volume, options=options: v.reslice(at, **options).image, planes[:1000], 50)
            name = f"`{method}`, GPU" + (f", radius {radius_mm} mm" if radius_mm else "")
            yield Row(
                name, np.median(times), "ms", at_most, note=f"{card}; 99th percentile {np.percentile(times, 99):.2f} ms"
            )
        if method == "adaptive":
            volume.reslice_many(planes, on_device=True)
            stack, seconds = finished(lambda v=volume: v.reslice_many(planes, on_device=True))
            assert (stack.image[-1].get() == volume.reslice(planes[-1]).image).all()
            yield Row(
                "`adaptive`, GPU: batch left on the device",
                len(planes) / seconds,
                "images/s",
                at_least=20_000,
                note=card,
            )
