"""The methods that take part in a comparison, each with its options."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from dare.errors import DareError
from dare.evaluation.trial import Trial
from dare.methods import METHODS, model_of
from dare.methods.plus.grid import Grid
from dare.methods.plus.tiles import frame_corners_mm
from dare.store.exam import Exam
from dare.volume import Volume

USUAL_METHODS = ("adaptive", "dare", "plus", "tensor")
PAPER_VOXEL_MM = 0.125
_MOST_VOXELS = 1e9


@dataclass(frozen=True)
class Contender:
    """A method with its options. Its name is the method's, unless it is a variant that a search has added."""

    name: str
    method: str
    options: dict[str, Any]
    given: dict[str, Any] = field(default_factory=dict)
    """Those of the options that the user chose."""

    def build(self, exam: Exam, device: str) -> Volume:
        plain = copy(exam)
        plain.settings = {}  # Whatever the exam was saved with plays no part.
        stays_on_cpu = device == "cuda" and not model_of(self.method).RUNS_ON_CUDA
        return Volume(plain, self.method, "cpu" if stays_on_cpu else device, **self.options)

    def variant(self, name: str, **options: Any) -> "Contender":
        return replace(self, name=name, options=self.options | options)


def entries(
    trial: Trial,
    methods: Sequence[str] = USUAL_METHODS,
    voxel_mm: float | None = None,
    options: dict[str, Any] | None = None,
) -> list[Contender]:
    """The methods as the paper sets them up, `dare` and `plus` on one grid. `options` are named METHOD.OPTION."""
    given: dict[str, dict[str, Any]] = {method: {} for method in methods}
    if not given:
        raise DareError(f"Name at least one method from {', '.join(METHODS)}.")
    for key, value in (options or {}).items():
        method, _, option = key.partition(".")
        if method not in given or not option:
            raise DareError(f"{key} names none of the methods compared.\nWrite it as in dare.radius_mm=0.25.")
        if option == "voxel_mm" and method in ("dare", "plus"):
            raise DareError("Methods dare and plus share one grid. Set it with --voxel-mm.")
        given[method][option] = value
    voxel_mm = _shared_voxel_mm(trial) if voxel_mm is None else voxel_mm
    paper: dict[str, dict[str, Any]] = {
        "dare": {"voxel_mm": voxel_mm, "radius_mm": voxel_mm},
        "plus": {"voxel_mm": voxel_mm, "grid": "lattice"},
    }
    chosen = [Contender(method, method, paper.get(method, {}) | own, own) for method, own in given.items()]
    for entry in chosen:
        model = model_of(entry.method)
        model.DEFAULTS.changed(entry.options)
        model.device_for("cpu", entry.method)  # A missing extra is refused before any other method has run.
    return chosen


def _shared_voxel_mm(trial: Trial) -> float:
    """The paper's voxel size, doubled for a sweep that is far larger than the paper's."""
    corners_mm, voxel_mm = frame_corners_mm(trial.exam.snapshot), PAPER_VOXEL_MM
    while Grid.around(corners_mm, voxel_mm, on_lattice=True).size > _MOST_VOXELS and voxel_mm < 1:
        voxel_mm *= 2
    return voxel_mm
