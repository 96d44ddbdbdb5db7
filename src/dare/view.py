"""What a reslice returns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dare.arrays import Floats, Mask, Pixels
from dare.skin.placement import Placement


class View:
    """A preview: one image, or a stack of them from `reslice_many`."""

    image_to_world: Floats
    """Where the image lies: 4 x 4, or one for each image of a stack."""

    def __init__(self, image: Pixels, confidence: Any) -> None:
        self.image = image
        """uint8, 0 where nothing is known."""
        self._confidence = confidence
        self._masks: list[tuple[Any, Mask]] = []
        self.trust = 1.0
        """All confidence is multiplied by this."""
        self.place: Callable[[], Placement] = Placement
        """Says how the probe lies on the skin. It is called only if that or the confidence is asked for."""

    def hide_outside(self, mask: Mask, part: Any = ...) -> None:
        """Blank what lies outside a probe's picture, in the image or in `part` of a stack."""
        self.image[part] *= mask.view(np.uint8)
        self._masks.append((part, mask))

    @property
    def touching(self) -> Any:
        """0 to 1: how much of the face is on the skin. One for each image of a stack, and 0 for a plain cut."""
        return self._placement.touching

    @property
    def lift_mm(self) -> Any:
        """How far the middle of the face is above the skin, or 0. One for each image of a stack."""
        return self._placement.lift_mm

    @cached_property
    def _placement(self) -> Placement:
        return self.place()

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        """0 to 1: how near, in place and direction, the data behind each pixel was. Above 0 wherever covered."""
        # A GPU's confidence stays there until it is asked for: it is four times the size of the image.
        left_behind = isinstance(self.image, np.ndarray) and not isinstance(self._confidence, np.ndarray)
        confidence: NDArray[np.float32] = self._confidence.get() if left_behind else self._confidence
        for part, mask in self._masks:
            confidence[part] *= mask
        images = confidence.reshape(-1, *confidence.shape[-2:])
        factors = np.broadcast_to(self.trust * np.ravel(self._placement.plausibility), len(images))
        for index, factor in enumerate(factors.tolist()):
            if factor < 1:
                images[index] *= factor
        return confidence

    @property
    def confidence_levels(self) -> Pixels:
        """The confidence as 0 to 255, rounded up, so that 0 still means no data."""
        levels: Pixels = np.ceil(self.confidence * np.float32(255)).astype(np.uint8)
        return levels

    @cached_property
    def covered(self) -> Mask:
        """Whether any data stands behind each pixel."""
        return self.confidence > 0
