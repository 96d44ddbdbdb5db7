"""Whether passes put the same structures in the same place."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dare.arrays import Array, Floats
from dare.geometry import pixel_size_mm, unit
from dare.methods.adaptive.model import AdaptiveModel, AdaptiveSettings
from dare.probe import Plane
from dare.store.snapshot import Snapshot

_SEARCH_MM = 12.0
_PIXELS_ACROSS = 96
_FRAMES_TRIED, _FEWEST_MATCHES = 12, 3
_LEAST_MATCH = 0.5
_TRACKING_MM = 1.5
_SHIFT_PER_DEPTH_AND_RADIAN = 0.12
"""Sound that is 10% slower than assumed moves a structure along the beam by about that share of its depth."""
_RIGID = AdaptiveSettings(follow_tissue=False)


@dataclass(frozen=True)
class Disagreement:
    pass_id: int
    """The pass that differs from those before it."""
    shift_mm: float
    explained_mm: float
    """The shift that tracking and the difference in direction could cause."""


def pass_disagreements(snapshot: Snapshot) -> list[Disagreement]:
    """The passes whose structures lie further from those of earlier passes than direction explains."""
    found, model = [], None
    for start in np.flatnonzero(np.diff(snapshot.pass_of)) + 1:
        columns = ("image_to_world", "timestamps_s", "segment_of", "stored_as")
        before = replace(snapshot, **{name: getattr(snapshot, name)[:start] for name in columns})
        model = AdaptiveModel(before, _RIGID, "cpu", model)
        own = np.flatnonzero(snapshot.pass_of == snapshot.pass_of[start])
        tried = np.unique(own[np.linspace(0, len(own) - 1, _FRAMES_TRIED).astype(int)])
        matches = [match for index in tried if (match := _match(model, before, snapshot, index))]
        if len(matches) >= _FEWEST_MATCHES:
            *shift, explained_mm = np.median(matches, axis=0)
            if math.hypot(*shift) > explained_mm:
                found.append(Disagreement(int(snapshot.pass_of[start]), math.hypot(*shift), float(explained_mm)))
    return found


def _match(model: AdaptiveModel, before: Snapshot, snapshot: Snapshot, index: int) -> tuple[float, float, float] | None:
    """How far across and down earlier passes show one frame's structures, and how far direction could put them."""
    from scipy.ndimage import gaussian_filter
    from skimage.feature import match_template

    pose, segment = snapshot.image_to_world[index], snapshot.segment(index)
    stride = max(1, max(segment.shape) // _PIXELS_ACROSS)
    margin = math.ceil(_SEARCH_MM / pixel_size_mm(pose).min())
    margin = min(margin // stride, _PIXELS_ACROSS) * stride
    wider = pose.copy()
    wider[:, 3] -= margin * (pose[:, 0] + pose[:, 1])
    view = model.reslice(Plane(wider, (segment.shape[0] + 2 * margin, segment.shape[1] + 2 * margin)), _RIGID)
    mask = np.ones(segment.shape, bool) if segment.mask is None else segment.mask
    if view.covered.sum() < mask.sum() / 2:
        return None

    def structures(image: Array, known: Array) -> Floats:
        """Without speckle and without shading, and 0 where unknown."""
        totals = [
            gaussian_filter(layer.astype(np.float32), stride)[::stride, ::stride] for layer in (image * known, known)
        ]
        fine, coarse = (gaussian_filter(totals[0], s) / (gaussian_filter(totals[1], s) + 1e-6) for s in (0, 8))
        band: Floats = (fine - coarse) * (totals[1] > 0.9)
        return band

    scores = match_template(structures(view.image, view.covered), structures(snapshot.frame(index), mask))
    if scores.max() < _LEAST_MATCH:
        return None
    down, across = np.array(np.unravel_index(scores.argmax(), scores.shape)) * stride - margin
    width_mm, height_mm = pixel_size_mm(pose)
    cosine = (unit(before.image_to_world[:, :3, 1]) @ unit(pose[:3, 1])).max()
    turned_mm = _SHIFT_PER_DEPTH_AND_RADIAN * height_mm * segment.shape[0] * math.acos(min(cosine, 1))
    return across * width_mm, down * height_mm, _TRACKING_MM + turned_mm
