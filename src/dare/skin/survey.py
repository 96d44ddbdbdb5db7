"""What an exam's frames say of the skin, gathered as they arrive."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from dare.arrays import Array, Floats
from dare.geometry import pixel_size_mm, probe_to_world
from dare.skin.face import Face, in_world
from dare.skin.patches import Patches
from dare.skin.pictures import NO_EVIDENCE, Evidence, SkinFinder
from dare.skin.stiffness import Presses, new_presses
from dare.store.snapshot import Segment, Snapshot
from dare.sweep import FORCE_N

SAMPLE_STEP_MM = 1.5
"""One frame is read for each step of the face's place, so a slow or resting probe costs no more than a quick one."""
_SAMPLE_STEP_RAD = 0.2
_PRESS_STEP_MM, _PRESS_STEP_N = 2.0, 0.25
_LEAST_FORCE_N, _MOST_FORCE_N = 0.15, 500.0
"""Below, a sensor cannot tell a touch from its own noise. Above, it has failed."""
_PIXEL_STEP = 0.04
"""As a share. Two depth settings of a scanner differ by more."""
_FRAMES_AT_ONCE = 64


@dataclass(frozen=True)
class Survey:
    """Of the first `frames` frames of a snapshot. The result is the same however they were batched."""

    frames: int = 0
    setting: Hashable = None
    finder: SkinFinder | None = None
    """For the newest frame's `setting`: its picture area and pixel size."""
    sampled: frozenset[bytes] = frozenset()
    """The rounded poses of the frames whose pictures were read, and the rounded places and forces that were taken."""
    middles_mm: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    """Where the middle of the face was in those pictures."""
    patches: Patches = field(default_factory=Patches)
    presses: Presses = field(default_factory=Presses)

    def continued(self, snapshot: Snapshot) -> "Survey":
        """With the further frames of a snapshot that extends the one surveyed."""
        known, finder, sampled = self.setting, self.finder, set[bytes]()
        evidence, middles_mm, presses = [NO_EVIDENCE], [self.middles_mm], []
        for setting, segment, start, stop in _runs_of_one_setting(snapshot, self.frames):
            if finder is None or setting != known:
                known = setting
                finder = SkinFinder(Face.of(segment, snapshot.image_to_world[start]), segment.shape, segment.mask)
            poses = probe_to_world(snapshot.image_to_world[start:stop], segment.probe.face_px)
            places_mm, turns = poses[:, :3, 3], poses[:, :3, :2].reshape(-1, 6)
            read = self._firsts(np.column_stack([places_mm / SAMPLE_STEP_MM, turns / _SAMPLE_STEP_RAD]), sampled)
            middles_mm.append(places_mm[read])
            for first in range(0, len(read), _FRAMES_AT_ONCE):
                some = read[first : first + _FRAMES_AT_ONCE]
                evidence.append(finder.evidence((snapshot.frame(start + index) for index in some), poses[some]))
            if FORCE_N in snapshot.values:
                force_n = snapshot.values[FORCE_N][start:stop]
                pressed = np.flatnonzero((force_n > _LEAST_FORCE_N) & (force_n < _MOST_FORCE_N))
                steps = np.column_stack([places_mm / _PRESS_STEP_MM, force_n / _PRESS_STEP_N])
                taken = pressed[self._firsts(steps[pressed], sampled)]
                presses.append(new_presses(in_world(poses[taken], finder.face.points_mm), force_n[taken]))
        caught_up = replace(self, frames=len(snapshot), setting=known, finder=finder)
        if not sampled:
            return caught_up
        found = Evidence(*map(np.concatenate, zip(*evidence, strict=True)))
        patches = self.patches.with_evidence(found)
        return replace(
            caught_up,
            sampled=self.sampled | sampled,
            middles_mm=np.concatenate(middles_mm),
            patches=patches,
            presses=self.presses.with_more(presses, patches, found.points_mm),
        )

    def _firsts(self, steps: Floats, sampled: set[bytes]) -> Array:
        """The rows that round to what no earlier one did. They are added to `sampled`."""
        firsts = []
        for index, key in enumerate(map(bytes, np.rint(steps).astype(np.int32))):
            if key not in self.sampled and key not in sampled:
                sampled.add(key)
                firsts.append(index)
        return np.array(firsts, np.intp)


def _runs_of_one_setting(snapshot: Snapshot, first: int) -> Iterator[tuple[Hashable, Segment, int, int]]:
    """`snapshot.runs`, cut further where the pixel size changes."""
    for segment, start, stop in snapshot.runs(first):
        sizes = np.rint(np.log(pixel_size_mm(snapshot.image_to_world[start:stop])) / _PIXEL_STEP)
        cuts = [0, *(np.flatnonzero(np.diff(sizes, axis=0).any(axis=1)) + 1).tolist(), stop - start]
        for begin, end in pairwise(cuts):
            yield (segment.look, *sizes[begin].tolist()), segment, start + begin, start + end
