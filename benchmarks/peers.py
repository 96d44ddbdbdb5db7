"""What users run today, set up for timing beside DARE."""

import numpy as np

from dare.geometry import corners_mm, with_normal
from dare.workers import thread_count


def vtk_reslicer(sweep, voxel_mm=0.125):
    """`vtkImageReslice` over a scalar volume that spans the sweep. Its time does not depend on the grey levels."""
    corners = corners_mm(sweep.image_to_world, sweep.shape).reshape(-1, 3)
    origin_mm = corners.min(axis=0)
    counts = np.floor((corners.max(axis=0) - origin_mm) / voxel_mm + 0.5).astype(int) + 1
    voxels = np.random.default_rng(0).integers(1, 256, counts[::-1], dtype=np.uint8)
    return vtk_volume_reslicer(voxels, origin_mm, (voxel_mm,) * 3)


def vtk_volume_reslicer(voxels, origin_mm, spacing_mm):
    """A function from (image_to_world, shape) to the linear reslice of (z, y, x) uint8 voxels."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkCommonMath import vtkMatrix4x4
    from vtkmodules.vtkImagingCore import vtkImageReslice

    volume = vtkImageData()
    volume.SetDimensions(*voxels.shape[::-1])
    volume.SetOrigin(*origin_mm)
    volume.SetSpacing(*spacing_mm)
    volume.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel()))

    axes, reslice = vtkMatrix4x4(), vtkImageReslice()
    reslice.SetEnableSMP(False)  # The wheel's SMP backend has one thread, and its thread pool is no faster than this.
    reslice.SetNumberOfThreads(thread_count())
    reslice.SetInputData(volume)
    reslice.SetResliceAxes(axes)
    reslice.SetInterpolationModeToLinear()
    reslice.SetOutputDimensionality(2)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)

    def image_at(image_to_world, shape):
        axes.DeepCopy(with_normal(image_to_world).ravel().tolist())
        reslice.SetOutputExtent(0, shape[1] - 1, 0, shape[0] - 1, 0, 0)
        reslice.Modified()
        reslice.Update()
        return vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).reshape(shape).copy()

    return image_at
