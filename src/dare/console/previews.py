"""Answering a pose with pixels."""

import time
from collections.abc import Mapping

import numpy as np

from dare.arrays import Array
from dare.console.builds import Build
from dare.console.messages import Json, ViewRequest, pack
from dare.console.picture import Picture, picture_of
from dare.errors import DareError
from dare.store.snapshot import Segment
from dare.view import View

LOW_CONFIDENCE = 0.5
OUTSIDE, UNKNOWN, DOUBTFUL, TRUSTED = range(4)


def render(request: ViewRequest, segment: Segment, builds: Mapping[str, Build]) -> bytes:
    """One message with every pane, so that methods side by side always show the same pose.

    The runs of trust of all panes come first, and then their images.
    """
    picture = picture_of(segment)
    pose = picture.placed(request.image_to_world)
    panes: list[Json] = []
    runs, images = [], []
    for pane in request.panes:
        answer: Json = {"method": pane.method}
        if volume := builds[pane.method].volume:
            try:
                volume.settings.changed(pane.options)  # Refuses a name such as `shape`, which is not an option.
                started = time.perf_counter()
                view = volume.reslice(pose, picture.shape, **pane.options)
                answer["reslice_ms"] = 1e3 * (time.perf_counter() - started)
                images.append(view.image)
                runs.append(_runs_of_trust(view, picture))
                answer |= {"runs": len(runs[-1]), "options": volume.stored_settings()["options"] | pane.options}
            except DareError as error:
                answer["error"] = str(error)
        panes.append(answer)
    return pack({"type": "view", "id": request.id, "panes": panes}, *runs, *images)


def _runs_of_trust(view: View, picture: Picture) -> Array:
    """For each run of pixels of one kind, OUTSIDE to TRUSTED: four times the index after its last, plus the kind."""
    kinds = view.covered.view(np.uint8) + (view.confidence > LOW_CONFIDENCE).view(np.uint8)
    kinds += UNKNOWN
    kinds *= picture.inside
    flat = kinds.ravel()
    lasts = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
    runs: Array = (4 * (lasts + 1) + flat[lasts]).astype("<u4")
    return runs
