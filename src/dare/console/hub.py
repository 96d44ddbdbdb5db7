"""What every open page shares: the exam, its volumes, the remote site and the pose source."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from dare.arrays import Floats
from dare.console.builds import Build
from dare.console.coverage import patient_to_world
from dare.console.sources import PoseSource, Site
from dare.kernels.device import choose_device
from dare.methods import model_of
from dare.store.exam import Exam


class Hub:
    """Runs its background work inside a `with` block. `options` and `device` are those of the first method shown."""

    def __init__(
        self,
        exam: Exam,
        title: str,
        *,
        method: str | None = None,
        device: str = "auto",
        options: dict[str, Any] | None = None,
        site: Site | None = None,
        pose_source: PoseSource | None = None,
    ) -> None:
        self.exam, self.title, self.site, self.pose_source = exam, title, site, pose_source
        self.method: str = method or exam.settings.get("method", "adaptive")
        self.first_live_pass = 1 + max((segment.pass_id for segment in exam.snapshot.segments), default=-1)
        self.builds: dict[str, Build] = {}
        self.listeners: set[Callable[[], None]] = set()
        """Each is called, from any thread, when there may be something new to show."""
        self._device, self._options = device, options or {}
        self._patient: Floats | None = None
        self._patient_frames = 0
        self._running = ExitStack()
        # Wrong options are refused here, on the command line, and not later on the page.
        model = model_of(self.method)
        model.DEFAULTS.changed(self._options)
        choose_device(device, self.method, model.RUNS_ON_CUDA)

    def __enter__(self) -> "Hub":
        self.keep_up(self.method)
        for source in filter(None, (self.site, self.pose_source)):
            self._running.enter_context(source.running(self.changed))
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def changed(self) -> None:
        for listener in tuple(self.listeners):
            listener()

    def keep_up(self, method: str) -> Build:
        """Have a method built, or brought up to date, in the background."""
        if method not in self.builds:
            first = method == self.method
            device = self._device if first or self._device == "cpu" else "auto"
            self.builds[method] = Build(self.exam, method, device, self._options if first else {}, self.changed)
            self._running.callback(self.builds[method].close)
        self.builds[method].catch_up()
        return self.builds[method]

    def patient_to_world(self) -> Floats | None:
        """The axes of the 3D and coverage views. They hold still until the exam has grown fourfold."""
        snapshot = self.exam.snapshot
        if len(snapshot) > 4 * self._patient_frames:
            self._patient, self._patient_frames = patient_to_world(snapshot), len(snapshot)
        return self._patient
