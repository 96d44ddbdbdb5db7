from dataclasses import astuple

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import pearsonr
from skimage.metrics import structural_similarity

from dare import DareError
from dare.evaluation import metrics

SHAPE = (40, 56)
EVERYWHERE = np.ones(SHAPE, bool)


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, SHAPE, dtype=np.uint8)


@pytest.mark.parametrize("seed", range(5))
def test_scores_agree_with_scipy_and_scikit_image(seed):
    truth = noise(seed)
    image = truth // 2 + noise(seed + 10) // 3
    scores = metrics.score(image, truth, EVERYWHERE)
    assert scores.ncc == pytest.approx(pearsonr(image.ravel() * 1.0, truth.ravel() * 1.0).statistic)
    assert scores.ssim == pytest.approx(structural_similarity(image, truth, data_range=255))
    assert metrics.ssim(image, truth) == scores.ssim


def test_a_region_leaves_other_pixels_out():
    truth, region = noise(0), np.zeros(SHAPE, bool)
    image = truth.copy()
    image[:, 30:], region[:, :25] = 0, True
    covered = np.broadcast_to(np.arange(SHAPE[1]) < 30, SHAPE)
    assert astuple(metrics.score(image, truth, covered, region)) == pytest.approx((1, 1, 1, 1))
    assert metrics.score(image, truth, covered).coverage == pytest.approx(30 / 56)


def test_sharpness_is_the_ratio_of_slopes_and_falls_with_blur():
    ramp = np.broadcast_to(np.arange(SHAPE[1], dtype=np.uint8), SHAPE)
    assert metrics.sharpness(ramp, 4 * ramp) == pytest.approx(0.25)
    assert metrics.sharpness(gaussian_filter(noise(0), 2), noise(0)) < 0.2


def test_sharpness_of_a_mostly_black_frame_still_tells_blur():
    truth = np.zeros(SHAPE, np.uint8)
    truth[:8] = noise(0)[:8]
    assert metrics.sharpness(truth, truth) == 1
    assert 0 < metrics.sharpness(gaussian_filter(truth, 2), truth) < 0.7


@pytest.mark.parametrize("shape", [SHAPE, (1, 1), (3, 40)])
@pytest.mark.parametrize("level", [0, 77, 255])
def test_blank_and_constant_images_have_defined_scores(shape, level):
    flat, textured = np.full(shape, level, np.uint8), noise(0)[: shape[0], : shape[1]]
    for image, truth in [(flat, textured), (textured, flat), (flat, flat)]:
        for flags in (np.ones(shape, bool), np.zeros(shape, bool)):
            for scores in (metrics.score(image, truth, flags, region) for region in (None, flags)):
                assert np.isfinite(astuple(scores)).all()
                assert scores.ncc == 0


def test_images_of_different_sizes_are_refused():
    with pytest.raises(DareError, match="cannot be compared"):
        metrics.score(noise(0)[1:], noise(0), EVERYWHERE)


@pytest.mark.parametrize("seed", range(6))
def test_anatomy_is_the_correlation_of_two_blurs_once_the_mean_frame_is_gone(seed):
    pixel_mm = np.random.default_rng(seed).uniform(0.05, 1.5, 2)
    truth, mean_frame = noise(seed), noise(seed + 20) / 2
    image = truth // 2 + noise(seed + 10) // 3
    bands = [
        gaussian_filter(each - mean_frame, 0.5 / pixel_mm[::-1])
        - gaussian_filter(each - mean_frame, 4 / pixel_mm[::-1])
        for each in (image, truth)
    ]
    expected = pearsonr(bands[0].ravel(), bands[1].ravel()).statistic
    assert metrics.anatomy(image, truth, mean_frame, pixel_mm) == pytest.approx(expected, abs=1e-9)


def test_a_blank_preview_is_the_mean_frame_and_shows_no_anatomy():
    mean_frame = noise(1) / 2
    image = metrics.filled(np.zeros(SHAPE, np.uint8), ~EVERYWHERE, mean_frame)
    assert metrics.ncc(image, noise(0)) == metrics.ncc(mean_frame, noise(0))
    assert metrics.anatomy(image, noise(0), mean_frame, 0.1) == 0
