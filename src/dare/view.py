"""What a reslice returns."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dare.arrays import Floats, Mask, Pixels


class View:
    """A preview: one image, or a stack of them from `reslice_many`."""

    image_to_world: Floats
    """Where the image lies: 4 x 4, or one for each image of a stack."""

    def __init__(self, image: Pixels, confidence: Any) -> None:
        self.image = image
        """uint8, 0 where nothing is known."""
        self._confidence = confidence
        self._masks: list[tuple[Any, Mask]] = []

    def hide_outside(self, mask: Mask, part: Any = ...) -> None:
        """Blank what lies outside a probe's picture, in the image or in `part` of a stack."""
        self.image[part] *= mask.view(np.uint8)
        self._masks.append((part, mask))

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        """0 to 1: how near, in place and direction, the data behind each pixel was. Above 0 wherever covered."""
        # A GPU's confidence stays there until it is asked for: it is four times the size of the image.
        left_behind = isinstance(self.image, np.ndarray) and not isinstance(self._confidence, np.ndarray)
        confidence: NDArray[np.float32] = self._confidence.get() if left_behind else self._confidence
        for part, mask in self._masks:
            confidence[part] *= mask
        return confidence

    @cached_property
    def covered(self) -> Mask:
        """Whether any data stands behind each pixel."""
        return self.confidence > 0
