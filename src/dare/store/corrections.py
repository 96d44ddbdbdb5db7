"""Where the anatomy in a frame lies now, if the patient has moved since it was recorded.

A frame's correction is a rigid movement in the world, kept as six of its values. Its recorded pose never changes.
"""

from collections.abc import Mapping

import numpy as np

from dare.arrays import Floats

CORRECTION = (
    *(f"correction_turn_{axis}_rad" for axis in "xyz"),
    *(f"correction_shift_{axis}_mm" for axis in "xyz"),
)
"""A rotation vector about the world's origin, and then a shift. NaN counts as 0."""


def corrections_in(values: Mapping[str, Floats], count: int) -> Floats:
    """(count, 4, 4)"""
    from scipy.spatial.transform import Rotation

    numbers = np.nan_to_num(np.column_stack([values.get(name, np.zeros(count)) for name in CORRECTION]))
    corrections = np.tile(np.eye(4), (count, 1, 1))
    if count:
        corrections[:, :3, :3], corrections[:, :3, 3] = Rotation.from_rotvec(numbers[:, :3]).as_matrix(), numbers[:, 3:]
    return corrections


def as_values(corrections: Floats) -> dict[str, Floats]:
    from scipy.spatial.transform import Rotation

    numbers = np.column_stack([Rotation.from_matrix(corrections[:, :3, :3]).as_rotvec(), corrections[:, :3, 3]])
    return dict(zip(CORRECTION, numbers.T, strict=True))


def corrected(image_to_world: Floats, values: Mapping[str, Floats]) -> Floats:
    if values.keys().isdisjoint(CORRECTION):
        return image_to_world
    return corrections_in(values, len(image_to_world)) @ image_to_world
