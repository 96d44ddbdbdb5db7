"""A timed result must also be right: these compare part of it with the tests' plain NumPy versions."""

import numpy as np

from benchmarks.workload import planes_near
from tests.methods import adaptive_oracle, paper_oracle

PATCH = (40, 40)


def middle_patch(plane):
    patch = plane.copy()
    patch[:, 3] += 230 * (plane[:, 0] + plane[:, 1])
    return patch


def check_adaptive(volume, sweep):
    # The plain version retires no frames, so look away from where the probe turns back over its own views.
    plane = planes_near(sweep.image_to_world[200:400], 1)[0]
    image, covered = adaptive_oracle.reslice([sweep], middle_patch(plane), PATCH)
    assert covered.any()
    assert abs(volume.reslice(middle_patch(plane), PATCH, **adaptive_oracle.UNCORRECTED).image - image).max() <= 1


def check_paper(volume, sweep):
    plane = planes_near(sweep.image_to_world, 1)[0]
    patch = middle_patch(plane)
    offsets = np.linalg.solve(sweep.image_to_world, np.tile(patch[:, 3:], (len(sweep), 1, 1)))[:, 2, 0]
    image, covered, certain = paper_oracle.reslice([sweep.select(abs(offsets) < 40)], patch, PATCH)
    assert (covered & certain).any()
    assert abs(volume.reslice(plane).image[230:270, 230:270] - image)[certain].max() <= 1
