"""Pictures made with no reslicing at all. A method has earned only what it scores above them."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Array, Floats, Shape
from dare.geometry import pixel_size_mm
from dare.methods.plus.tiles import frame_corners_mm
from dare.probe import Probe
from dare.store.snapshot import Snapshot

MEAN_FRAME, BLURRED_MEAN, EVEN_GREY = "mean frame", "blurred mean frame", "even grey"
NEAREST_FRAME, NEIGHBOURS = "nearest frame", "mean of neighbours"
_BLUR_MM = 2.0


@dataclass(frozen=True)
class _ScreenLayout:
    """Where a frame shows each place under the probe. It changes with the scanner's depth setting."""

    shape: Shape
    probe: Probe
    step_mm: tuple[float, float]
    """Sideways to the next column, and deeper to the next row."""

    @classmethod
    def of(cls, snapshot: Snapshot, index: int) -> "_ScreenLayout":
        segment = snapshot.segment(index)
        column_mm, row_mm = (float(f"{size:.3g}") for size in pixel_size_mm(snapshot.image_to_world[index]))
        return cls(segment.shape, segment.probe, (column_mm, -row_mm if segment.probe.upward else row_mm))

    def redrawn(self, image: Array, source: "_ScreenLayout") -> Floats:
        """An image of another layout in this one, with the probe's face where this one has it."""
        from scipy.ndimage import affine_transform

        scale = np.divide(self.step_mm, source.step_mm)
        offset = source.probe.face_px - scale * self.probe.face_px
        redrawn: Floats = affine_transform(
            image, np.diag(scale[::-1]), offset[::-1], self.shape, np.float64, order=1, mode="grid-constant"
        )
        return redrawn


class Baselines:
    """What can be shown for each truth frame by copying or averaging the frames that were built from, unmoved."""

    names = MEAN_FRAME, BLURRED_MEAN, EVEN_GREY, NEAREST_FRAME, NEIGHBOURS
    """The blurred and the even picture show what anatomy scores just for lacking the mean frame's own structures."""

    def __init__(self, built_from: Snapshot, truth: Snapshot) -> None:
        from scipy.spatial import KDTree

        self._built_from = built_from
        self._layouts = [_ScreenLayout.of(truth, index) for index in range(len(truth))]
        self._constant = {
            layout: _constant_pictures(mean_frame, layout)
            for layout, mean_frame in _mean_frames(built_from, set(self._layouts)).items()
        }
        recorded, asked = (frame_corners_mm(frames).reshape(len(frames), -1) for frames in (built_from, truth))
        tree = KDTree(recorded)
        self._nearest = tree.query(asked)[1]
        self._opposite = tree.query(2 * asked - recorded[self._nearest])[1]

    def mean_frame(self, index: int) -> Floats:
        """The mean of all frames that were built from, in the pixels of this truth frame."""
        return self.image(MEAN_FRAME, index)

    def image(self, baseline: str, index: int) -> Floats:
        if baseline in (constant := self._constant[self._layouts[index]]):
            return constant[baseline]
        nearest = self._recorded(self._nearest[index], index)
        return nearest if baseline == NEAREST_FRAME else (nearest + self._recorded(self._opposite[index], index)) / 2

    def _recorded(self, frame: int, index: int) -> Floats:
        return self._layouts[index].redrawn(self._built_from.frame(frame), _ScreenLayout.of(self._built_from, frame))


def _constant_pictures(mean_frame: Floats, layout: _ScreenLayout) -> dict[str, Floats]:
    from scipy.ndimage import gaussian_filter

    # The black around a fan is no part of the picture, and must not darken it.
    picture, sigma_px = (mean_frame > 0).astype(np.float64), _BLUR_MM / np.abs(layout.step_mm[::-1])
    return {
        MEAN_FRAME: mean_frame,
        BLURRED_MEAN: gaussian_filter(mean_frame, sigma_px) / np.maximum(gaussian_filter(picture, sigma_px), 1e-9),
        EVEN_GREY: np.full(layout.shape, mean_frame.sum() / max(picture.sum(), 1)),
    }


def _mean_frames(frames: Snapshot, wanted: set[_ScreenLayout]) -> dict[_ScreenLayout, Floats]:
    """Each pixel's mean over the frames that have a picture there, and 0 where none has."""
    totals: dict[_ScreenLayout, Floats] = {}
    for index in range(len(frames)):
        layout, mask = _ScreenLayout.of(frames, index), frames.segment(index).mask
        if layout not in totals:
            totals[layout] = np.zeros((2, *layout.shape))
        grey_levels, counts = totals[layout]
        grey_levels += frames.frame(index)
        counts += 1 if mask is None else mask

    means = {}
    for layout in wanted:
        grey_levels, counts = (
            sum(layout.redrawn(total[part], source) for source, total in totals.items()) for part in range(2)
        )
        means[layout] = grey_levels / np.maximum(counts, 1e-9)
    return means
