"""From echoes to a B-mode picture: point-spread function, noise, envelope, log compression and scan conversion."""

import numpy as np

from dare.arrays import Array, Floats, Pixels
from dare.kernels.compile import kernel, step
from dare.simulation.transducer import AXIAL_WIDTH, LATERAL_WIDTH, Transducer

WHITE_DB = -8.0
DYNAMIC_RANGE_DB = 54.0
NOISE_DB = -58.0
_NOISE_OFFSETS = 1 << 16


class Display:
    """One transducer's signal chain. A mirror that faces the beam at the focus comes out at 0 dB."""

    def __init__(self, transducer: Transducer, seed: int) -> None:
        self._transducer = transducer
        samples, lines = transducer.grid
        self._axial = _bell(np.array([AXIAL_WIDTH * transducer.wavelength_mm / transducer.sample_mm]))[0]
        self._axial /= self._axial.max()
        defocus = np.hypot(1, 1.3 * (np.linspace(0, 1, samples) - 0.45))
        self._lateral = _bell(defocus * LATERAL_WIDTH * transducer.wavelength_mm / transducer.line_mm)
        self._lateral /= np.linalg.norm(self._lateral, axis=1, keepdims=True)  # Speckle is as bright at any depth.
        self._lateral /= self._lateral.sum(axis=1).min()
        self.power_gain = float((self._axial**2).sum() * (self._lateral[0] ** 2).sum())
        """How the point-spread function scales the power of echoes that are independent from sample to sample."""
        white = np.random.default_rng(seed).standard_normal((samples + _NOISE_OFFSETS // lines, 2, lines), np.float32)
        self._noise = np.empty_like(white)
        _spread(white, self._axial, np.tile(self._lateral[samples // 2], (len(white), 1)), self._noise)
        self._noise *= 10 ** (NOISE_DB / 20) / np.sqrt(2 * self.power_gain)
        sliders = transducer.depth_gain_db
        gain_db = np.interp(np.linspace(0, 1, samples), np.linspace(0, 1, len(sliders)), sliders)
        self._gain_db = gain_db.astype(np.float32)[:, None]
        self._pixels_on_grid = transducer.pixels_on_grid.astype(np.float32)

    def picture(self, echo: Array, noise_key: int) -> Pixels:
        """`noise_key` picks the electronic noise from a long recording of it."""
        signal = np.empty_like(echo)
        _spread(echo, self._axial, self._lateral, signal)
        start = noise_key % (self._noise.size - signal.size)
        signal += self._noise.ravel()[start : start + signal.size].reshape(signal.shape)
        signal *= signal
        decibels = 10 * np.log10(signal[:, 0] + signal[:, 1] + 1e-12) + self._gain_db
        grey = np.clip((decibels - WHITE_DB + DYNAMIC_RANGE_DB) * (255 / DYNAMIC_RANGE_DB), 0, 255)
        image = np.zeros(self._transducer.shape, np.uint8)
        _scan_convert(grey, self._pixels_on_grid, image)
        return image


def _bell(widths: Floats) -> Array:
    """A row of Gaussian taps for each standard deviation."""
    reach = int(np.ceil(3.5 * widths.max()))
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / widths[:, None]) ** 2).astype(np.float32)


@kernel
def _spread(echo: Array, axial: Array, lateral: Array, signal: Array) -> None:
    """Convolve with the point-spread function, in place across the lines and into `signal` along them."""
    samples, _, lines = echo.shape
    for sample in range(samples):
        for part in range(2):
            source, target = echo[sample, part], signal[sample, part]
            for line in range(lines):
                target[line], source[line] = source[line], 0
            for tap in range(lateral.shape[1]):
                shift = tap - lateral.shape[1] // 2
                _add_scaled(source[max(-shift, 0) :], target[max(shift, 0) :], lateral[sample, tap])
    for sample in range(samples):
        for part in range(2):
            target = signal[sample, part]
            for line in range(lines):
                target[line] = 0
            for tap in range(len(axial)):
                other = sample + tap - len(axial) // 2
                if 0 <= other < samples:
                    _add_scaled(target, echo[other, part], axial[tap])


@step
def _add_scaled(target: Array, source: Array, scale: float) -> None:
    for i in range(min(len(target), len(source))):
        target[i] += scale * source[i]


@kernel
def _scan_convert(grey: Array, pixels_on_grid: Array, image: Pixels) -> None:
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            sample, line = pixels_on_grid[row, column, 0], pixels_on_grid[row, column, 1]
            if 0 <= sample < grey.shape[0] - 1 and 0 <= line < grey.shape[1] - 1:
                i, j = int(sample), int(line)
                upper = grey[i, j] + (line - j) * (grey[i, j + 1] - grey[i, j])
                lower = grey[i + 1, j] + (line - j) * (grey[i + 1, j + 1] - grey[i + 1, j])
                image[row, column] = int(upper + (sample - i) * (lower - upper) + 0.5)
