"""Grey B-mode from a colour picture, without Doppler flow and coloured marks.

A scanner may tint B-mode, but then each brightness still has one colour. Whatever has neither that colour nor none
was painted over the echoes. Flow becomes black, as blood is in B-mode. Thin lines, such as the box around the flow,
take the grey of their surroundings. Each frame is judged alone, so files and streams agree.
"""

import numpy as np
from PIL import Image

from dare.arrays import Array, Mask, Pixels
from dare.picture.morphology import grown, shrunk

_NEUTRAL = 128
_FAINTEST_COLOUR = 24
"""In steps of Cb or Cr. Pure red or blue has 127, and the noise of a frame grabber or a codec about 10."""
_BAND_LEVELS = 8
_TINT_STEP = 16
"""The most that a tint changes from one band of brightness to the next."""
_TINT_SAMPLES = 8000
_FLAT_LEVELS = 2
_LEAST_SPECKLE = 0.02
"""With a smaller share of speckle, a frame has no tint to be seen."""
_AROUND = np.array([(down, across) for down in (-4, 0, 4) for across in (-4, 0, 4) if down or across])


def to_grey(pixels: Pixels) -> Pixels:
    """The B-mode of one frame: (rows, columns, 3) in RGB, or with a fourth channel that is ignored."""
    return image_to_grey(Image.fromarray(pixels))


def image_to_grey(image: Image.Image) -> Pixels:
    """`to_grey` for an image of any mode with 8 bits a channel."""
    if Image.getmodebase(image.mode) == "L":
        return np.asarray(image.convert("L"))
    image = image if image.mode in ("RGB", "YCbCr") else image.convert("RGB")
    luma = np.asarray(image.getchannel(0) if image.mode == "YCbCr" else image.convert("L"))
    # Most frames are grey, and a pixel from each cell tells that sooner than the cells' means do.
    sample = image.resize(((image.width + 1) // 2, (image.height + 1) // 2), Image.Resampling.NEAREST)
    if not _has_colour(*_chroma(sample)):
        return luma
    return without_colour(luma, *_chroma(image.reduce(2)))


def without_colour(luma: Pixels, cb: Pixels, cr: Pixels) -> Pixels:
    """`to_grey` for the planes of a video frame, whose Cb and Cr have one value for each 2 x 2 pixels."""
    if not _has_colour(cb, cr):
        return luma
    painted = (np.maximum(cb, cr) > _NEUTRAL + _FAINTEST_COLOUR) | (np.minimum(cb, cr) < _NEUTRAL - _FAINTEST_COLOUR)
    half = np.asarray(Image.fromarray(luma).reduce(2))
    tint = _tints(half, cb, cr)[half[painted] // _BAND_LEVELS]
    painted[painted] = _is_painted(_colours(cb[painted], cr[painted]), tint)
    flow = grown(shrunk(painted, 5), 3)
    # A cell at the rim is only partly painted, which may not show in its colour.
    covered = grown(painted, 3)
    rows, columns = np.nonzero(covered)
    levels = np.where(grown(flow, 5)[rows, columns], 0, _surrounding_grey(half, covered, rows, columns))
    grey = np.pad(luma, [(0, side % 2) for side in luma.shape])
    grey.reshape(half.shape[0], 2, half.shape[1], 2)[rows, :, columns, :] = levels[:, None, None]
    return grey[: luma.shape[0], : luma.shape[1]]


def _chroma(image: Image.Image) -> tuple[Pixels, Pixels]:
    planes = image if image.mode == "YCbCr" else image.convert("YCbCr")
    return np.asarray(planes.getchannel("Cb")), np.asarray(planes.getchannel("Cr"))


def _has_colour(cb: Pixels, cr: Pixels) -> bool:
    return any(abs(int(level) - _NEUTRAL) > _FAINTEST_COLOUR for level in (cb.min(), cb.max(), cr.min(), cr.max()))


def _is_painted(colour: Array, tint: Array) -> Mask:
    """Whether a colour is far from every mixture of grey with the tint."""
    share = np.clip((colour * tint.conj()).real / (np.abs(tint) ** 2 + 1), 0, 1)
    # Codecs smear a tint from bright speckle into the dark beside it, so a strong tint is less exact.
    return np.asarray(np.abs(colour - share * tint) > _FAINTEST_COLOUR + np.abs(tint) / 4)


def _colours(cb: Pixels, cr: Pixels) -> Array:
    """Points in the plane of colours, as complex numbers. Grey is 0."""
    return (cb.astype(np.float32) - _NEUTRAL) + 1j * (cr.astype(np.float32) - _NEUTRAL)


def _tints(luma: Pixels, cb: Pixels, cr: Pixels) -> Array:
    """B-mode's colour in each band of brightness, followed in small steps from the typical colour of the speckle."""
    tints = np.zeros(256 // _BAND_LEVELS, np.complex64)
    speckle = np.flatnonzero(np.abs(np.diff(luma.ravel().astype(np.int16))) > _FLAT_LEVELS)
    if len(speckle) < luma.size * _LEAST_SPECKLE:
        return tints
    speckle = speckle[:: len(speckle) // _TINT_SAMPLES + 1]
    bands, colours = luma.ravel()[speckle] // _BAND_LEVELS, _colours(cb.ravel()[speckle], cr.ravel()[speckle])
    typical = np.median(colours.real) + 1j * np.median(colours.imag)
    start = int(np.bincount(bands, np.abs(colours - typical) <= _TINT_STEP).argmax())
    for onwards in (range(start, len(tints)), range(start, -1, -1)):
        tint = typical
        for band in onwards:
            in_band = colours[bands == band]
            if len(near := in_band[np.abs(in_band - tint) <= _TINT_STEP]):
                tint = near.mean()
            tints[band] = tint
    return tints


def _surrounding_grey(luma: Pixels, covered: Mask, rows: Array, columns: Array) -> Array:
    around = (
        np.clip(rows + _AROUND[:, :1], 0, luma.shape[0] - 1),
        np.clip(columns + _AROUND[:, 1:], 0, luma.shape[1] - 1),
    )
    clear = ~covered[around]
    return np.asarray((luma[around] * clear).sum(axis=0) // np.maximum(clear.sum(axis=0), 1))
