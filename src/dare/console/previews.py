"""Answering a pose with pixels."""

import time
from collections.abc import Mapping

import numpy as np

from dare.arrays import Pixels
from dare.console.builds import Build
from dare.console.messages import Json, ViewRequest, pack
from dare.console.picture import Picture, picture_of
from dare.errors import DareError
from dare.store.snapshot import Segment
from dare.view import View


def render(request: ViewRequest, segment: Segment, builds: Mapping[str, Build]) -> bytes:
    """One message with every pane, so that methods side by side always show the same pose."""
    picture = picture_of(segment)
    pose = picture.placed(request.image_to_world)
    panes: list[Json] = []
    planes: list[Pixels] = []
    for pane in request.panes:
        answer: Json = {"method": pane.method, "options": pane.options}
        if volume := builds[pane.method].volume:
            try:
                volume.settings.changed(pane.options)  # Refuses a name such as `shape`, which is not an option.
                started = time.perf_counter()
                view = volume.reslice(pose, picture.shape, **pane.options)
                answer["reslice_ms"] = 1e3 * (time.perf_counter() - started)
                planes += [view.image, _trust(view, picture)]
            except DareError as error:
                answer["error"] = str(error)
        panes.append(answer)
    return pack({"type": "view", "id": request.id, "panes": panes}, *planes)


def _trust(view: View, picture: Picture) -> Pixels:
    """0 outside the picture, 1 where nothing is known, and 2 to 255 for a confidence above 0 and up to 1."""
    levels = view.confidence * np.float32(254)
    trust: Pixels = np.ceil(levels, out=levels).astype(np.uint8)
    np.minimum(trust, 254, out=trust)
    trust += 1
    trust *= picture.inside
    return trust
