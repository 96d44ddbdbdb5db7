"""Methods `plus` and `tensor` on the standard workload, beside `vtkImageReslice` on the same voxels."""

import numpy as np

import dare
from benchmarks.peers import vtk_volume_reslicer
from benchmarks.table import Row, timed, times_ms
from benchmarks.workload import SHAPE, planes_near, standard_sweep
from dare.volume import Volume


def rows(frames=1200, shape=SHAPE, planes=200):
    sweep = standard_sweep(frames, shape, length_mm=frames / 20)
    poses = planes_near(sweep.image_to_world, planes, shape=shape)
    exam = dare.reconstruct(sweep, "plus", voxel_mm=5).exam
    for method in ("plus", "tensor"):
        dare.reconstruct(sweep.select([0, 1]), method)

    _, paste_s = timed(lambda: Volume(exam, "plus", stick_length=0))
    plus, build_s = timed(lambda: Volume(exam, "plus"))
    yield Row("`plus`: pasting, linear", sweep.frames.size / paste_s / 1e6, "Mpixel/s", at_least=50)
    yield Row("`plus`: build, with hole filling", build_s, "s", note=f"{plus.model.grid.size / 1e6:.0f} million voxels")

    vtk = vtk_volume_reslicer(plus.model.levels, plus.model.grid.origin_mm, plus.model.grid.spacing_mm)
    for pose in poses[:5]:
        assert (np.abs(plus.reslice(pose).image.astype(int) - vtk(pose, shape)) > 1).mean() < 1e-4
    theirs, ours = times_ms(lambda pose: vtk(pose, shape), poses), times_ms(plus.reslice, poses)
    yield Row("`plus`: reslice", np.median(ours), "ms", note=f"99th percentile {np.percentile(ours, 99):.2f} ms")
    note = f"VTK takes {np.median(theirs):.2f} ms"
    yield Row("`plus`: reslice, over VTK's time", np.median(ours) / np.median(theirs), "x", at_most=1, note=note)

    tensor, build_s = timed(lambda: Volume(exam, "tensor"))
    assert tensor.reslice(sweep.image_to_world[frames // 4]).covered.all()
    yield Row("`tensor`: build", build_s, "s")
    yield Row("`tensor`: reslice", np.median(times_ms(tensor.reslice, poses)), "ms")


if __name__ == "__main__":
    for row in rows():
        print(row)
