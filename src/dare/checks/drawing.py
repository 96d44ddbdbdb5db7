"""A picture of the probe's path and of each pass's mask."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dare.checks.examine import MaskSample
from dare.checks.figures import picture_corners_mm
from dare.geometry import to_world
from dare.sweep import Sweep

_OUTLINES = 12
_MOST_MASKS = 6
_MASKED_COLOUR = (150, 30, 30)


def draw(path: Path, sweeps: list[Sweep], masks: list[MaskSample]) -> None:
    """Masked pixels are painted over, so that the picture shows no burnt-in name either."""
    first = 1 if sweeps else 0
    columns = first + min(len(masks), _MOST_MASKS)
    figure = Figure(figsize=(5 * min(columns, 4), 4.6 * -(-columns // 4)), layout="constrained")
    grid = figure.add_gridspec(-(-columns // 4), min(columns, 4))
    if sweeps:
        _draw_paths(figure.add_subplot(grid[0], projection="3d"), sweeps)
    for index, sample in enumerate(masks[:_MOST_MASKS]):
        axes = figure.add_subplot(grid[first + index])
        axes.set_title(sample.name, color=f"C{index}", parse_math=False)
        _draw_mask(axes, sample)
    figure.supxlabel("Red is masked. The yellow arrow is on the probe's face.")
    figure.savefig(path, dpi=100, bbox_inches="tight", pad_inches=0.2)


def _draw_paths(axes: Any, sweeps: list[Sweep]) -> None:
    for index, sweep in enumerate(sweeps):
        face = to_world(sweep.image_to_world, [sweep.probe.face_px])[:, 0]
        axes.plot(*face.T, ".-", color=f"C{index}", markersize=2)
        for corners in picture_corners_mm(sweep)[np.linspace(0, len(sweep) - 1, _OUTLINES).astype(int)]:
            axes.plot(*corners[[0, 1, 2, 3, 0]].T, color=f"C{index}", linewidth=0.5, alpha=0.5)
    axes.set(title="Path of the probe's face", xlabel="x (mm)", ylabel="y (mm)", zlabel="z (mm)", aspect="equal")
    axes.locator_params(nbins=4)
    axes.set_box_aspect(axes.get_box_aspect(), zoom=0.85)


def _draw_mask(axes: Any, sample: MaskSample) -> None:
    image = np.dstack([(255 * np.sqrt(sample.frames().max(axis=0) / 255)).astype(np.uint8)] * 3)
    if sample.mask is not None:
        image[~sample.mask] = _MASKED_COLOUR
    axes.imshow(image)
    axes.plot(*sample.probe.face_px, "^" if sample.probe.upward else "v", color="gold", clip_on=False)
