"""What every open page shares: the exam, its volumes, the remote site and its patient, and the pose source."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from dare.alignment.follower import Follower
from dare.console.builds import Build
from dare.console.keepsake import Keepsake
from dare.console.patient import Patient, patient_of
from dare.console.sources import Site, SteeringDevice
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
        follow_patient: bool = True,
    ) -> None:
        self.exam, self.title, self.site, self.pose_source = exam, title, site, pose_source
        self.method: str = method or exam.settings.get("method", "adaptive")
        self.options, self.keepsake = options or {}, keepsake or Keepsake()
        self.steering: object = None
        """The one window whose poses go to the site."""
        self.follower = Follower(exam, self.changed) if site and follow_patient else None
        self.builds: dict[str, Build] = {}
        self.listeners: set[Callable[[], None]] = set()
        """Each is called, from any thread, when there may be something new to show."""
        self._device = device
        self._patient: Patient | None = None
        self._running = ExitStack()
        # Wrong options are refused here, on the command line, and not later on the page.
        model = model_of(self.method)
        model.DEFAULTS.changed(self.options)
        model.device_for(device, self.method)

    def __enter__(self) -> "Hub":
        self.keep_up(self.method)
        with ExitStack() as stack:
            if self.follower:
                stack.enter_context(self.follower)
            if self.site:
                stack.enter_context(self.site.running(self._take_live_frame))
            if self.pose_source:
                stack.enter_context(self.pose_source.running(self.changed))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for build in self.builds.values():
            build.close()
        self._running.close()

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

    def _take_live_frame(self) -> None:
        assert self.site and self.site.latest
        self.changed()
        frame = self.site.latest
        if self.follower and (sweep := frame.as_sweep()):
            self.follower.offer(sweep, time.monotonic() - frame.as_of_s)

    def _start_build(self, method: str, options: dict[str, Any]) -> None:
        device = self._device if method == self.method or self._device == "cpu" else "auto"
        self.builds[method] = Build(self.exam, method, device, options, self.changed)
