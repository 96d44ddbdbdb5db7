import numpy as np
import pytest
from scipy import ndimage

from dare.picture.morphology import grown, shrunk


@pytest.mark.parametrize("size", [1, 2, 3, 8, 17, (5, 41), (1, 7), (6, 1)])
def test_boxes_give_what_scipy_gives(size):
    levels = np.random.default_rng(0).normal(size=(23, 31)).astype(np.float32)
    for image in (levels, levels > 1.5, levels > -1.5):
        np.testing.assert_array_equal(grown(image, size), ndimage.maximum_filter(image, size), strict=True)
        np.testing.assert_array_equal(shrunk(image, size), ndimage.minimum_filter(image, size), strict=True)
