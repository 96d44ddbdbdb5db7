"""What a scanner's screen shows where, judged from how each pixel behaves over a recording."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dare.arrays import Array, Mask, Pixels
from dare.picture.morphology import grown, shrunk

_MAX_NOISE = 3.0
"""The standard deviation, in grey levels, that a frame grabber may add to a blank screen."""
_HALO_PX = 17
"""JPEG and video codecs smear an edge over one block on either side."""
_STROKE_PX = 7
EIGHT_WAYS = np.ones((3, 3), bool)


@dataclass(frozen=True, kw_only=True)
class Screen:
    echoes: Mask
    """The large patches that change as tissue does. In a still recording, those that are lit."""
    drawn: Mask
    """What stands out from the background and never changes: menus and text, but also a probe's ring-down."""
    menus: Mask
    """Text, and what is drawn apart from any echo."""
    plain: Mask
    """What is even and steady, as a margin is."""
    text: Mask
    """Boxes around lines of writing."""
    mean: Array
    spread: Array
    """Each pixel's standard deviation."""
    background: float
    noise: float
    """What stands out by no more than this is not there."""
    strength: Array
    """How far each pixel lies from the background, on average."""


def survey(frames: Pixels) -> Screen:
    mean, spread = _mean_and_spread(frames)
    background, noise = _background(mean, spread)
    threshold = 2.5 * noise + 0.01
    strength = np.abs(mean - background) + spread
    lit = (strength > threshold) & (strength > 0.15 * grown(strength, _HALO_PX))
    changing = lit & (spread > threshold) & (spread > 0.02 * strength) & (spread > 0.15 * grown(spread, _HALO_PX))
    text = _text(mean, spread)
    grain = max(1, min(frames.shape[1:]) // 320) * 2 + 1
    echoes = _large_patches(changing & ~grown(text, 5), spread, grain)
    echoes &= ~_traces(echoes, spread, strength)
    specks = grown(shrunk(changing & (spread > 0.1 * strength) & (spread > threshold + 2), 3), 3)
    plain = (spread <= threshold + 1) & (grown(mean, 3) - shrunk(mean, 3) <= threshold + 2)
    # If next to nothing changes, the probe was held still.
    if still := len(frames) < 3 or echoes.mean() < 0.002:
        textured = lit & (strength > 2 * threshold) & ~grown(shrunk(plain & (strength > 16), 9), 11)
        # Only its bulk then tells a picture from writing.
        bulk = max(9, min(frames.shape[1:]) // 8) | 1
        tissue = grown(shrunk(shrunk(grown(textured, 3), 3), bulk), bulk)
        text &= ~grown(tissue, bulk)
        echoes = _large_patches(textured & ~text, tissue, grain + 2, share=0.1)
    drawn = (strength > 12 + 2 * threshold) & ((spread < 0.1 * strength) | still) & ~echoes
    labels, _ = ndimage.label(drawn, EIGHT_WAYS)
    among_echoes = np.isin(labels, labels[grown(echoes, 7) | grown(specks & ~grown(text, (5, 41)), 15)])
    return Screen(
        echoes=echoes,
        drawn=drawn,
        menus=text | (drawn & ~among_echoes),
        text=text,
        plain=plain,
        mean=mean,
        spread=spread,
        background=background,
        noise=threshold,
        strength=strength,
    )


def _mean_and_spread(frames: Pixels) -> tuple[Array, Array]:
    total, squares = np.zeros(frames.shape[1:], np.uint32), np.zeros(frames.shape[1:], np.uint32)
    for frame in frames:
        total += frame
        squares += np.square(frame, dtype=np.uint16)
    mean = total / len(frames)
    return mean.astype(np.float32), np.sqrt(np.maximum(squares / len(frames) - mean * mean, 0)).astype(np.float32)


def _background(mean: Array, spread: Array) -> tuple[float, float]:
    """The commonest dark or grey level among the pixels that barely change, and how much those do change."""
    steady = (spread <= _MAX_NOISE) & (mean < 200)
    if not steady.any():
        return 0.0, 0.0
    plain = steady & (np.abs(mean - np.bincount(np.rint(mean[steady]).astype(np.intp)).argmax()) <= 1)
    noise = float(np.percentile(spread[plain], 60))
    # In one or two frames, noise shows only between neighbours. More than a grabber adds is speckle.
    grain = 1.2 * float(np.percentile(np.abs(np.diff(mean, append=0))[plain], 60))
    return float(np.median(mean[plain])), max(noise, grain if grain <= _MAX_NOISE else 0)


def _large_patches(pixels: Mask, weight: Array, grain: int, share: float = 0.03) -> Mask:
    """Without pinholes and thin strokes, the patches that weigh at least a `share` of the heaviest."""
    solid = grown(shrunk(pixels | shrunk(grown(pixels, 3), 3), grain), grain)
    labels, count = ndimage.label(solid, EIGHT_WAYS)
    weights = np.bincount(labels.ravel(), weight.ravel(), count + 1)
    weights[0] = 0
    large: Mask = ((weights > 0) & (weights >= share * weights.max()))[labels]
    return large


def _traces(echoes: Mask, spread: Array, strength: Array) -> Mask:
    """An ECG below the tissue changes too, but it is a low band in which each pixel is lit only now and then."""
    labels, count = ndimage.label(echoes, EIGHT_WAYS)
    weights, totals = (np.bincount(labels[echoes], each[echoes], count + 1) for each in (spread, strength))
    flickers, main = weights > 0.55 * totals, int(weights.argmax())
    if count < 2 or flickers[main]:
        return np.zeros_like(echoes)
    rows = [box[0] for box in ndimage.find_objects(labels)]
    top, bottom = rows[main - 1].start, rows[main - 1].stop
    low_and_below = [False] + [each.start > bottom and 4 * (each.stop - each.start) < bottom - top for each in rows]
    traces: Mask = (flickers & low_and_below)[labels]
    return traces


def _text(mean: Array, spread: Array) -> Mask:
    """Writing is a low, wide run of thin upright strokes, light or dark, that stay as they are."""
    grey, across = mean.astype(np.uint8), (1, _STROKE_PX)
    text = np.zeros(mean.shape, bool)
    for contrast in (grey - grown(shrunk(grey, across), across), shrunk(grown(grey, across), across) - grey):
        strokes = (contrast > 60) & (spread < 0.12 * contrast)
        labels, _ = ndimage.label(grown(strokes, (1, 2 * _STROKE_PX + 1)))
        for number, box in enumerate(ndimage.find_objects(labels), 1):
            line = strokes[box] & (labels[box] == number)
            height, width = line.shape
            if not (5 <= height <= max(40, len(mean) // 12) and width > 1.5 * height):
                continue
            # Speckle that stands still has such strokes too, but neither a plain nor a moving ground between them.
            ground = grey[box][~line].astype(int)
            plain = np.mean(np.abs(ground - np.bincount(ground).argmax()) <= 3) > 0.35
            if plain or np.median(spread[box][~line]) > 3 * np.median(spread[box][line]) + 5:
                text[box] |= np.median(np.sum(line[:, 1:] & ~line[:, :-1], axis=1)) >= 4
    return grown(text, (5, 1))
