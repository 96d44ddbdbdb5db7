"""What every open page shares: the exam, its volumes, the remote site and the pose source."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from dare.console.builds import Build
from dare.console.keepsake import Keepsake
from dare.console.patient import Patient, patient_of
from dare.console.sources import Site, SteeringDevice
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
        pose_source: SteeringDevice | None = None,
        keepsake: Keepsake | None = None,
    ) -> None:
        self.exam, self.title, self.site, self.pose_source = exam, title, site, pose_source
        self.method: str = method or exam.settings.get("method", "adaptive")
        self.options, self.keepsake = options or {}, keepsake or Keepsake()
        self.steering: object = None
        """The one window whose poses go to the site."""
        self.builds: dict[str, Build] = {}
        self.listeners: set[Callable[[], None]] = set()
        """Each is called, from any thread, when there may be something new to show."""
        self._device = device
        self._patient: Patient | None = None
        self._running = ExitStack()
        # Wrong options are refused here, on the command line, and not later on the page.
        model = model_of(self.method)
        model.DEFAULTS.changed(self.options)
        choose_device(device, self.method, model.RUNS_ON_CUDA)

    def __enter__(self) -> "Hub":
        self.keep_up(self.method)
        for source in filter(None, (self.site, self.pose_source)):
            self._running.enter_context(source.running(self.changed))
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
        for build in self.builds.values():
            build.close()

    def changed(self) -> None:
        for listener in tuple(self.listeners):
            listener()

    def hand_steering_to(self, window: object) -> None:
        self.steering = window
        self.changed()

    def start_afresh(self) -> None:
        self.exam.start_afresh()
        if self.site:
            self.site.start_afresh()
        self.changed()

    def keep_up(self, method: str) -> Build:
        """Have a method built, or brought up to date, in the background."""
        if method not in self.builds:
            self._start_build(method, self.options if method == self.method else {})
        self.builds[method].catch_up()
        return self.builds[method]

    def rebuild(self, method: str, **options: Any) -> None:
        """Build a method anew, with some of its options changed."""
        earlier = self.keep_up(method)
        self._start_build(method, earlier.options | options)
        earlier.close()
        self.changed()

    def patient(self) -> Patient | None:
        """As the exam's frames now give her, however they arrived. None while there are none."""
        snapshot, patient = self.exam.snapshot, self._patient
        built = [build for build in tuple(self.builds.values()) if build.volume]
        volume = max(built, key=lambda build: build.version).volume if built else None
        skin = volume.skin if volume else None
        if patient is None or patient.snapshot is not snapshot or patient.skin is not skin:
            patient = self._patient = patient_of(snapshot, skin, patient) if len(snapshot) else None
        return patient

    def _start_build(self, method: str, options: dict[str, Any]) -> None:
        device = self._device if method == self.method or self._device == "cpu" else "auto"
        self.builds[method] = Build(self.exam, method, device, options, self.changed)
