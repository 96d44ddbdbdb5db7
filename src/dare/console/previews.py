"""Answering a pose with pixels."""

import math
import time
from collections.abc import Mapping

import numpy as np

from dare.arrays import Array, Floats
from dare.console.builds import Build
from dare.console.crop import Crop, crop_of
from dare.console.failures import reason_for
from dare.console.messages import HeldProbe, Json, ViewRequest, pack
from dare.geometry import corners_mm
from dare.store.snapshot import Snapshot
from dare.view import View
from dare.volume import Volume

LOW_CONFIDENCE = 0.5
OUTSIDE, UNKNOWN, DOUBTFUL, TRUSTED = range(4)
_SAME_PLACE_MM = 0.05


def render(request: ViewRequest, snapshot: Snapshot, builds: Mapping[str, Build]) -> bytes:
    """One message with every pane, so that methods side by side always show the same pose.

    The runs of trust of all panes come first, and then their images. A pane with no runs has nothing to show yet.
    """
    answers: list[Json] = []
    runs, images = [], []
    for pane in request.panes:
        answer: Json = {"method": pane.method}
        answers.append(answer)
        volume = builds[pane.method].volume
        if volume is None or not len(snapshot) or not len(volume.snapshot):
            continue
        try:
            probe_to_world = request.probe.probe_to_world(snapshot)
            volume.settings.changed(pane.options)  # Refuses a name such as `like`, which is not an option.
            started = time.perf_counter()
            view = volume.preview(probe_to_world, like=request.probe.frame_in(volume.snapshot), **pane.options)
            reslice_ms = 1e3 * (time.perf_counter() - started)
            segment = snapshot.segment(request.probe.frame_in(snapshot))
            if view.image.shape == segment.shape and _lies_as_asked(view, request.probe):
                crop = crop_of(segment)
                trust = _runs_of_trust(view, crop)
                options = volume.stored_settings()["options"] | pane.options
                answer |= {"reslice_ms": reslice_ms, "options": options, "shape": crop.shape, "runs": len(trust)}
                answer["contact"] = _contact(volume, view, probe_to_world)
                runs.append(trust)
                images.append(crop.of(view.image))
        except Exception as error:  # The next pose may well have a preview.
            answer["error"] = reason_for(error)
    return pack({"type": "view", "id": request.id, "panes": answers}, *runs, *images)


def _contact(volume: Volume, view: View, probe_to_world: Floats) -> Json | None:
    if not volume.skin.found:
        return None
    contact = volume.skin.contact(probe_to_world)
    return {
        "lift_mm": float(view.lift_mm),
        "touching": float(view.touching),
        "depth_mm": float(contact.depth_mm),
        "force_n": math.hypot(*contact.force_n),
        "skin_known": float(contact.known),
    }


def _lies_as_asked(view: View, probe: HeldProbe) -> bool:
    """It does not while a method has yet to take in the first frames of another probe or depth setting."""
    apart_mm = corners_mm(view.image_to_world - probe.image_to_world, view.image.shape)
    return bool(np.abs(apart_mm).max() < _SAME_PLACE_MM)


def _runs_of_trust(view: View, crop: Crop) -> Array:
    """For each run of pixels of one kind, OUTSIDE to TRUSTED: four times the index after its last, plus the kind."""
    confidence = crop.of(view.confidence)
    kinds = (confidence > 0).view(np.uint8) + (confidence > LOW_CONFIDENCE).view(np.uint8)
    kinds += UNKNOWN
    kinds *= crop.inside
    flat = kinds.ravel()
    lasts = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
    runs: Array = (4 * (lasts + 1) + flat[lasts]).astype("<u4")
    return runs
