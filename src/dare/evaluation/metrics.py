"""How closely a preview matches the frame that the probe really saw.

Every score is finite, whatever the images. `region`, where given, is true for the pixels that count.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Array, Floats, Mask, Pixels
from dare.errors import DareError

_SSIM_WINDOW_PX = 7
_SPECKLE_BLUR_MM, _SHADING_BLUR_MM = 0.5, 4.0


@dataclass(frozen=True)
class Scores:
    ncc: float
    ssim: float
    sharpness: float
    coverage: float


def ncc(image: Array, truth: Array, region: Mask | None = None) -> float:
    """Pearson's correlation of the grey levels. A constant image correlates with nothing: 0."""
    a, b = (_within(pixels, region).astype(np.float64) for pixels in (image, truth))
    if a.size == 0:
        return 0.0
    a -= a.mean()
    b -= b.mean()
    spread = np.sqrt((a * a).sum() * (b * b).sum())
    return float(np.clip((a * b).sum() / spread, -1, 1)) if spread > 0 else 0.0


def filled(image: Array, covered: Mask, mean_frame: Array) -> Array:
    """The preview, with the mean of the frames that it was built from in its holes."""
    return np.where(covered, image, mean_frame)


def anatomy(image: Array, truth: Array, mean_frame: Array, pixel_mm: ArrayLike, region: Mask | None = None) -> float:
    """The correlation of what is particular to this pose, at sizes between speckle and shading.

    Skin and depth gain travel with the probe, so `mean_frame` is taken from both images. Give a `filled` image.
    `pixel_mm` is the step to the next column and to the next row.
    """
    return ncc(structures(image - mean_frame, pixel_mm), structures(truth - mean_frame, pixel_mm), region)


def structures(image: Array, pixel_mm: ArrayLike) -> Array:
    """SciPy's Gaussian blur of 0.5 mm minus that of 4 mm. As a cosine transform, its cost is the same at any width."""
    from scipy.fft import dctn, idctn

    (rows, columns), (column_mm, row_mm) = image.shape, np.broadcast_to(pixel_mm, 2)
    fine, coarse = (
        np.outer(_blur_gains(rows, blur_mm / row_mm), _blur_gains(columns, blur_mm / column_mm))
        for blur_mm in (_SPECKLE_BLUR_MM, _SHADING_BLUR_MM)
    )
    # The offset has no structure, and taking it off keeps a constant image exactly at 0.
    band: Array = idctn(dctn(image.astype(np.float64) - image.flat[0]) * (fine - coarse))
    return band


def _blur_gains(length: int, sigma_px: float) -> Floats:
    """What a Gaussian blur, mirrored at the edges, does to each cosine."""
    from scipy.fft import dct
    from scipy.ndimage import gaussian_filter1d

    impulse = np.eye(1, length)[0]
    gains: Floats = dct(gaussian_filter1d(impulse, sigma_px)) / dct(impulse)
    return gains


def ssim(image: Array, truth: Pixels, region: Mask | None = None) -> float:
    """scikit-image's default structural similarity for 8-bit images, averaged over the region. 0 if that is empty."""
    from skimage.metrics import structural_similarity

    if min(image.shape) < _SSIM_WINDOW_PX:
        return 0.0
    # scikit-image leaves out the border, where the window hangs over the edge.
    inner = (slice(_SSIM_WINDOW_PX // 2, -(_SSIM_WINDOW_PX // 2)),) * 2
    local = structural_similarity(image, truth, data_range=255, full=True)[1][inner]
    values = _within(local, None if region is None else region[inner])
    return float(values.mean()) if values.size else 0.0


def sharpness(image: Array, truth: Pixels, covered: Mask | None = None) -> float:
    """The preview's median gradient magnitude over the truth's, on covered pixels. Below 1 is blurrier."""
    ours, theirs = _within(_slopes(image), covered), _within(_slopes(truth), covered)
    if not theirs.any():
        return 0.0
    # Where most of the truth is flat, as in a water bath, its median is 0 and the means stand in.
    typical = float(np.median(theirs))
    return float(np.median(ours)) / typical if typical > 0 else float(ours.mean() / theirs.mean())


def coverage(covered: Mask, region: Mask | None = None) -> float:
    """The share of pixels that have data behind them."""
    flags = _within(covered, region)
    return float(flags.mean()) if flags.size else 0.0


def score(image: Array, truth: Pixels, covered: Mask, region: Mask | None = None) -> Scores:
    """The scores that need no mean frame. Uncovered pixels count as the black that they show."""
    if not image.shape == truth.shape == covered.shape:
        raise DareError(f"A preview of shape {image.shape} cannot be compared with a frame of shape {truth.shape}.")
    return Scores(
        ncc=ncc(image, truth, region),
        ssim=ssim(image, truth, region),
        sharpness=sharpness(image, truth, covered if region is None else covered & region),
        coverage=coverage(covered, region),
    )


def _within(values: Array, region: Mask | None) -> Array:
    return values.ravel() if region is None else values[region]


def _slopes(image: Array) -> Array:
    if min(image.shape) < 2:
        return np.zeros(image.shape, np.float32)
    down, across = np.gradient(image.astype(np.float32))
    slopes: Array = np.sqrt(down * down + across * across)
    return slopes
