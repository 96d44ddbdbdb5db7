"""A volume: an exam, and a method that turns it into previews."""

import math
import threading
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dare.alignment.breathing import FoundBreathing, Tracer
from dare.alignment.matching import LIVE_FRAMES, Verdict, match
from dare.alignment.scenery import ThumbnailCache
from dare.alignment.sliding import SlidingOrgans
from dare.alignment.thumbnails import spread, thumbnails_of
from dare.arrays import Floats, Shape
from dare.errors import DareError
from dare.geometry import checked_pose, checked_poses, checked_probe_pose
from dare.kernels.device import device_named
from dare.methods import model_of
from dare.methods.base import Model, Settings
from dare.output import PathLike
from dare.picture.gatekeeper import Gatekeeper
from dare.probe import Plane, Probe
from dare.recorded_probes import RecordedProbes
from dare.skin.contact import Firmness
from dare.skin.surface import Skin
from dare.store.exam import Exam
from dare.store.snapshot import Snapshot
from dare.sweep import BREATHING_PHASE, UNUSABLE, Sweep
from dare.view import View

_BREATHING_EVERY_FRAMES = 20
"""While a pass grows, breathing is looked for again after this many frames."""


class Volume:
    """Shows what the probe would see at any pose. `add` and `reslice` may run in different threads.

    Make one with `reconstruct` or `load`. Several may share one exam: each sees the others' frames after `refresh`.
    With no `method`, it takes the exam's method; the exam's options hold for that method unless given again.
    """

    def __init__(self, exam: Exam, method: str | None = None, device: str = "auto", **options: Any) -> None:
        stored_method = exam.settings.get("method", "adaptive")
        self.exam = exam
        self.method: str = method or stored_method
        self._model_type = model_of(self.method)
        stored = exam.settings.get("options", {}) if self.method == stored_method else {}
        self.settings: Settings = self._model_type.DEFAULTS.changed(stored).changed(options)
        self.device = self._model_type.device_for(device, self.method)
        self._lock = threading.Lock()
        self._gatekeeper = Gatekeeper(checks_poses=True)
        self.snapshot: Snapshot = exam.snapshot
        """The frames that previews are now made from."""
        self.model = self._model_type(self.snapshot, self.settings, self.device, None)
        self._probes = RecordedProbes(self.snapshot)
        self._firmness = Firmness()
        self._skin: Skin | None = None
        self._tracer, self._thumbnails = Tracer(), ThumbnailCache()
        self._find_breathing(self.snapshot)

    def __repr__(self) -> str:
        return f"Volume({len(self.snapshot)} frames, method={self.method!r}, device={self.device!r})"

    @property
    def nbytes(self) -> int:
        """Memory held for frames and for the method."""
        organs = self._organs
        return self.snapshot.store.nbytes + self.model.nbytes + (organs.model.nbytes if organs else 0)

    @property
    def sweeps(self) -> list[Sweep]:
        """The exam's passes as they were recorded, unusable frames too. Frames are read when they are asked for.

        A pass during which the picture's size or area changed gives a sweep for each.
        """
        return self.snapshot.as_recorded.sweeps()

    @property
    def skin(self) -> Skin:
        """The patient's skin at rest. It is found when first asked for, and from then on grows with the exam."""
        if (skin := self._skin) is None:
            with self._lock:
                self._skin = skin = self._skin or Skin(self.snapshot, self._firmness)
        return skin

    @property
    def breathing(self) -> FoundBreathing | None:
        """The breathing that the frames show, if any: its `per_minute`, `size_mm` and each frame's `phases`."""
        organs = self._organs
        return organs.breathing if organs else None

    @property
    def firmness(self) -> Firmness:
        """How the skin pushes back. Assign a `Firmness` to change it."""
        return self._firmness

    @firmness.setter
    def firmness(self, firmness: Firmness) -> None:
        with self._lock:
            self._firmness, self._skin = firmness, self._skin and Skin(self.snapshot, firmness, self._skin)

    def preview(self, probe_to_world: ArrayLike, *, like: int = -1, **options: Any) -> View:
        """What the exam's probe shows at a rigid pose, with the size, pixels and fan of the frame `like`."""
        return self._view(self._probes.plane_of_probe(checked_probe_pose(probe_to_world), like), options)

    def reslice(
        self, image_to_world: ArrayLike, shape: Shape | None = None, *, probe: Probe | None = None, **options: Any
    ) -> View:
        """The image on a plane. `shape` is (rows, columns), by default that of the newest frame.

        With a recorded shape it is that probe's view. With any other it is a plain cut, unless `probe` says who looks.
        """
        return self._view(self._probes.plane(checked_pose(image_to_world), shape, probe), options)

    def reslice_many(
        self,
        image_to_world: ArrayLike,
        shape: Shape | None = None,
        *,
        probe: Probe | None = None,
        on_device: bool = False,
        **options: Any,
    ) -> View:
        """Images at (N, 4, 4) poses, as one stack. With `on_device`, a GPU's results stay there as CuPy arrays."""
        planes = [self._probes.plane(pose, shape, probe) for pose in checked_poses(image_to_world)]
        if not planes:
            raise DareError("reslice_many needs at least one pose.")
        on_device = on_device and self.device == "cuda"
        home = device_named("cuda" if on_device else "cpu")
        home.require_stack(len(planes), planes[0].shape)
        if self._organs:
            views = [self._cut(plane, options) for plane in planes]
            stacks = (np.array([getattr(each, name) for each in views]) for name in ("image", "confidence"))
            view = View(*map(home.xp.asarray, stacks))
        else:
            view = self.model.reslice_many(planes, self._settings(options), on_device)
        view.trust = self.exam.patient.trust
        view.image_to_world = np.array([plane.image_to_world for plane in planes])
        if any(plane.probe for plane in planes):
            view.place = partial(self.skin.placements, planes)
        for index, plane in enumerate(planes):
            if plane.mask is not None:
                view.hide_outside(home.xp.asarray(plane.mask), index)
        return view

    def add(self, sweep: Sweep, continues: bool = False) -> None:
        """Add a new pass, or with `continues` extend the last."""
        with self.exam.all_or_nothing():
            self._append(sweep, continues)
            self.refresh()

    def follow(self, live: Sweep) -> Floats | None:
        """Match a second or two of live frames against the exam, without adding them.

        If the patient has clearly moved, return that movement as a 4x4, and take all poses in her new position from
        now on. If the frames differ from the exam and no movement explains it, confidence falls until some match.
        """
        usable = np.flatnonzero(_checked_sweep(live).usable)
        if len(usable) == 0:
            return None
        frames, breathing = thumbnails_of(live.select(usable[spread(len(usable), LIVE_FRAMES)])), self.breathing
        # In a patient who breathes, only the wall says where she lies.
        found = match(frames.above(breathing.wall_mm if breathing else math.inf), self.exam.snapshot, self._thumbnails)
        if found.verdict != Verdict.UNSURE:
            self.exam.patient.differs = found.verdict == Verdict.DIFFERS
        if found.verdict != Verdict.MOVED:
            return None
        self.exam.move(found.movement)
        self.refresh()
        return found.movement

    def drop_pass(self, pass_id: int) -> None:
        """Stop using a pass. Passes are numbered from 0 as they are added."""
        self.exam.drop_pass(pass_id)
        self.refresh()

    def refresh(self) -> None:
        """Catch up with the exam."""
        with self._lock:
            snapshot = self.exam.snapshot
            if snapshot is not self.snapshot:
                grown = snapshot.extends(self.snapshot)
                skin = self._skin and Skin(snapshot, self._firmness, self._skin if grown else None)
                self.model = self._model_type(snapshot, self.settings, self.device, self.model if grown else None)
                self._skin = skin
                is_same_pass = grown and len(snapshot.segments) == len(self.snapshot.segments)
                if not (is_same_pass and len(snapshot) < self._traced + _BREATHING_EVERY_FRAMES):
                    self._find_breathing(snapshot)
                self.snapshot, self._probes = snapshot, RecordedProbes(snapshot)

    def warm_up(self) -> None:
        """Compile all that `add` and `reslice` need, so that neither pauses later. The exam is not changed."""
        frames = np.random.default_rng(0).integers(0, 256, (12, 64, 64), np.uint8)
        poses = np.tile(np.diag([0.25, 0.25, 0.25, 1.0]), (len(frames), 1, 1))
        poses[:, 2, 3] = 2 * np.arange(len(frames))
        options = self.stored_settings()["options"] | self._model_type.WARM_UP_OPTIONS
        trial = Volume(Exam(), self.method, self.device, **options)
        # Some kernels run only where a place has been seen twice, with the probe pressed in further.
        for pressed_mm in (0, 2):
            poses[:, 1, 3] = pressed_mm
            trial.add(Sweep(frames, poses, mask=~np.eye(64, dtype=bool)))
        _ = trial.reslice(poses[1]).confidence
        trial.skin.contact(np.eye(4))

    def stored_settings(self) -> dict[str, Any]:
        """The method and the options that differ from its defaults, as an exam keeps them."""
        defaults = asdict(self._model_type.DEFAULTS)
        options = {name: value for name, value in asdict(self.settings).items() if value != defaults[name]}
        return {"method": self.method, "options": options}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write frames, poses and settings to a `.dare` file, which appears whole or not at all."""
        self.exam.save(path, self.stored_settings(), overwrite=overwrite)

    def _view(self, plane: Plane, options: dict[str, Any]) -> View:
        view = self._cut(plane, options)
        view.image_to_world, view.trust = plane.image_to_world, self.exam.patient.trust
        if plane.probe is not None:
            view.place = partial(self.skin.placement, plane)
        if plane.mask is not None:
            view.hide_outside(plane.mask)
        return view

    def _cut(self, plane: Plane, options: dict[str, Any]) -> View:
        settings, organs = self._settings(options), self._organs
        view = self.model.reslice(plane, settings)
        if organs is None:
            return view
        phase = options.get(BREATHING_PHASE, self.exam.patient.breathing_phase)
        return organs.under(view, plane, settings, float(phase or 0))

    def _find_breathing(self, snapshot: Snapshot) -> None:
        breathing, self._traced = self._tracer.breathing(snapshot), len(snapshot)

        def build(at_rest: Snapshot) -> Model[Any]:
            return self._model_type(at_rest, self.settings, self.device, None)

        self._organs = SlidingOrgans(breathing, build) if breathing else None

    def _append(self, sweep: Sweep, continues: bool) -> None:
        """A sweep that has UNUSABLE values was judged when it was read, or by its maker."""
        if not continues:
            self._gatekeeper = Gatekeeper(checks_poses=True)
        if UNUSABLE in _checked_sweep(sweep).values:
            self.exam.append(sweep, continues=continues)
        else:
            self._gatekeeper.append(self.exam, sweep, continues=continues)

    def _settings(self, options: dict[str, Any]) -> Settings:
        if not options:
            return self.settings
        options = dict(options)
        if not (isinstance(phase := options.pop(BREATHING_PHASE, 0), Real) and 0 <= float(phase) <= 1):
            raise DareError(f"{BREATHING_PHASE} must be a number from 0 to 1, not {phase!r}.")
        settings = self.settings.changed(options)
        if fixed := sorted(options.keys() - settings.PER_RESLICE):
            raise DareError(f"{fixed[0]} is fixed once the volume is built. Pass it to reconstruct or load.")
        return settings


def reconstruct(
    sweeps: Sweep | Iterable[Sweep],
    method: str = "adaptive",
    device: str = "auto",
    *,
    memory_mb: float | None = None,
    **options: Any,
) -> Volume:
    """Build a volume from one sweep or several, each a pass. `options` are the method's settings."""
    if isinstance(sweeps, str | np.ndarray) or not isinstance(sweeps, Iterable):
        sweeps = [_checked_sweep(sweeps)]
    volume = Volume(Exam(memory_mb), method, device, **options)
    for sweep in sweeps:
        volume._append(sweep, continues=False)
    volume.refresh()
    return volume


def load(
    path: PathLike, method: str | None = None, device: str = "auto", *, memory_mb: float | None = None, **options: Any
) -> Volume:
    """Open a saved exam with its own method or another. Frames are read as they are needed, within `memory_mb`."""
    return Volume(Exam.open(path, memory_mb), method, device, **options)


def _checked_sweep(sweep: object) -> Sweep:
    if not isinstance(sweep, Sweep):
        raise DareError(
            f"Expected a Sweep, not {type(sweep).__name__}.\n"
            "Make one with dare.read_sweep(path) or dare.Sweep(frames, image_to_world)."
        )
    return sweep
