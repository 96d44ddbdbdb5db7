"""What every method provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.kernels.device import choose_device
from dare.methods.gpu_trial import gpu_agrees_with_cpu
from dare.probe import Plane
from dare.store.snapshot import Snapshot
from dare.view import View


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A method's options. Values are plain JSON types, as they are stored in the exam."""

    PER_RESLICE: ClassVar[frozenset[str]] = frozenset()
    """The options that can change from one reslice to the next, with no rebuild."""

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def changed(self, options: dict[str, Any]) -> Self:
        if unknown := sorted(options.keys() - set(self.names())):
            raise DareError(f"This method has no option {unknown[0]!r}. Its options are {', '.join(self.names())}.")
        return replace(self, **options) if options else self

    def check_number(self, name: str, low: float, high: float) -> None:
        """For `__post_init__`: refuse an option outside low..high, and make it a plain float."""
        value = getattr(self, name)
        if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
            raise DareError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
        object.__setattr__(self, name, float(value))


S = TypeVar("S", bound=Settings)


class Model(ABC, Generic[S]):
    """What a method derives from one snapshot. It never changes, so any number of threads may reslice it."""

    DEFAULTS: ClassVar[Settings]
    RUNS_ON_CUDA: ClassVar[bool] = False
    HAS_VOXELS: ClassVar[bool] = False
    """Whether it keeps one grey level for each voxel of the size `voxel_mm`, which `voxels` gives."""
    WARM_UP_OPTIONS: ClassVar[dict[str, Any]] = {}
    """Options that keep a build short, for one that only serves to get the code ready."""
    earlier_work_s = 0.0
    """How long an earlier build trained for the weights that this one found cached."""

    @classmethod
    def device_for(cls, device: str, method: str) -> str:
        """Turn "auto", "cpu" or "cuda" into the device that will be used, or say what is missing."""
        chosen = choose_device(device, method, cls.RUNS_ON_CUDA)
        return "cpu" if (device, chosen) == ("auto", "cuda") and not gpu_agrees_with_cpu(cls) else chosen

    @abstractmethod
    def __init__(self, snapshot: Snapshot, settings: S, device: str, earlier: Self | None) -> None:
        """Build on `device`, "cpu" or "cuda". The snapshot may be empty.

        `earlier`, if given, has the same settings, and `snapshot` extends its snapshot. It may be reused, but
        must go on giving the same images, and the result must be the same as without it.
        """

    @classmethod
    @abstractmethod
    def estimate_bytes(cls, snapshot: Snapshot, settings: S) -> int:
        """About how much memory the model would need beside the frames, from the poses alone."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Memory held beside the frames."""

    @abstractmethod
    def reslice(self, plane: Plane, settings: S) -> View:
        """`settings` differ from those of the build only in `PER_RESLICE` options."""

    def page_in(self) -> None:
        """If the exam fits its memory budget, read now the frames that a reslice would otherwise wait for."""

    def voxels(self) -> tuple[Pixels, Floats]:
        """With `HAS_VOXELS`: the levels as (z, y, x), 0 in holes, and what takes (x, y, z, 1) indexes to mm."""
        raise NotImplementedError

    def reslice_many(self, planes: Sequence[Plane], settings: S, on_device: bool) -> View:
        """A stack of previews of one shape."""
        image = np.empty((len(planes), *planes[0].shape), np.uint8)
        confidence = np.empty(image.shape, np.float32)
        for index, plane in enumerate(planes):
            view = self.reslice(plane, settings)
            image[index], confidence[index] = view.image, view.confidence
        return View(image, confidence)
