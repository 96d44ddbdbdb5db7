"""Method `neural`: a field of attenuation, reflection and scattering, fitted to the frames."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from dare.errors import DareError
from dare.kernels.device import choose_device, device_named
from dare.memory import require_memory
from dare.methods.base import Model, Settings
from dare.methods.neural.beams import MOST_SAMPLES, RecordedBeams, samples_in
from dare.methods.neural.box import Box
from dare.probe import Plane
from dare.store.snapshot import Snapshot
from dare.view import View

if TYPE_CHECKING:
    from dare.methods.neural.trained import TrainedField

USUAL_TRAIN_S = 60.0
_WEIGHTS_VERSION = 1
"""Raise it when cached weights would no longer mean what they did."""
_BYTES_PER_CELL = 48
"""While training: three patterns with Adagrad's sums, the coarser grids, and the copies to cache and to show."""
_PYTORCH_BYTES = 300_000_000


@dataclass(frozen=True, kw_only=True)
class NeuralSettings(Settings):
    train_s: float | None = None
    """Training ends after this long or after `steps`, whichever comes first. With neither, it takes a minute."""
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.train_s is not None:
            self.check_number("train_s", 0.01, 1e6)
        if self.steps is not None:
            self._check_whole_number("steps", 1, 10**9)
        self._check_whole_number("seed", 0, 2**32)

    def _check_whole_number(self, name: str, low: int, high: int) -> None:
        self.check_number(name, low, high)
        if not (value := getattr(self, name)).is_integer():
            raise DareError(f"{name} must be a whole number, not {value!r}.")
        object.__setattr__(self, name, int(value))

    @property
    def bounds(self) -> tuple[float, float]:
        """The most seconds, and the most steps."""
        return self.train_s or (math.inf if self.steps else USUAL_TRAIN_S), self.steps or math.inf


class NeuralModel(Model[NeuralSettings]):
    """Each `add` trains it anew."""

    DEFAULTS = NeuralSettings()
    RUNS_ON_CUDA = True
    WARM_UP_OPTIONS: ClassVar[dict[str, Any]] = {"steps": 1}

    @classmethod
    def device_for(cls, device: str, method: str) -> str:
        if find_spec("torch") is None:
            raise DareError(f'Method {method} needs PyTorch.\nIn DARE\'s folder, run: pip install ".[neural]"')
        import torch

        if device in ("auto", "cuda") and torch.cuda.is_available():
            return "cuda"
        if device == "cuda":
            raise DareError(
                "Device cuda was asked for, but PyTorch finds no GPU.\n"
                "It needs an NVIDIA GPU, its driver and a CUDA build of PyTorch. Or use device cpu."
            )
        return choose_device(device, method, runs_on_cuda=False)

    def __init__(self, snapshot: Snapshot, settings: NeuralSettings, device: str, earlier: Self | None) -> None:
        self.field: TrainedField | None = None
        if len(snapshot):
            self._fit(snapshot, settings, device)

    def _fit(self, snapshot: Snapshot, settings: NeuralSettings, device: str) -> None:
        from dare.methods.neural.trained import TrainedField, arrays_of
        from dare.methods.neural.training import Training

        # A patient who breathes has a second field, of the same frames at other poses. Each keeps a cache of its own.
        name = f"neural {zlib.crc32(snapshot.image_to_world[0].tobytes()):08x}"
        key = repr((_WEIGHTS_VERSION, snapshot.fingerprint(), settings.bounds, settings.seed))
        box, arrays = Box.around(snapshot), snapshot.derived.get(name, key)
        if arrays is None:
            require_memory(self.estimate_bytes(snapshot, settings), "Training the neural field", "Use another method.")
            training = Training(RecordedBeams.of(snapshot, box), box, settings.seed, device)
            training.run(*settings.bounds)
            snapshot.derived.put(name, key, arrays := arrays_of(training, box))
        else:
            self.earlier_work_s = float(arrays["train_s"][0])
        self.field = TrainedField(arrays, box, device)

    @classmethod
    def estimate_bytes(cls, snapshot: Snapshot, settings: NeuralSettings) -> int:
        if not len(snapshot):
            return 0
        box = Box.around(snapshot)
        beam_bytes = 4 * min(samples_in(snapshot, box), MOST_SAMPLES)
        return _PYTORCH_BYTES + _BYTES_PER_CELL * math.prod(box.cell_counts()) + int(beam_bytes)

    @property
    def nbytes(self) -> int:
        return self.field.nbytes if self.field else 0

    def reslice(self, plane: Plane, settings: NeuralSettings) -> View:
        if self.field is None:
            return View(np.zeros(plane.shape, np.uint8), np.zeros(plane.shape, np.float32))
        return self.field.view(plane)

    def reslice_many(self, planes: Sequence[Plane], settings: NeuralSettings, on_device: bool) -> View:
        view, home = super().reslice_many(planes, settings, on_device), device_named("cuda" if on_device else "cpu")
        return View(home.xp.asarray(view.image), home.xp.asarray(view.confidence))
