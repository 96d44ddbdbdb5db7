"""What an exam's frames say of the skin, gathered as they arrive."""

from dataclasses import dataclass, field, replace

import numpy as np

from dare.arrays import Array, Floats
from dare.geometry import probe_to_world
from dare.skin.face import MIDDLE, Face, in_world
from dare.skin.patches import Patches
from dare.skin.pictures import Evidence, SkinFinder
from dare.skin.stiffness import Presses
from dare.store.snapshot import Segment, Snapshot
from dare.sweep import FORCE_N

SAMPLE_STEP_MM = 1.5
"""One frame is read for each step of the face's place, so a slow or resting probe costs no more than a quick one."""
_SAMPLE_STEP_RAD = 0.2
_SAMPLE_STEP_N = 0.25
_FRAMES_AT_ONCE = 64


@dataclass(frozen=True)
class Survey:
    """Of the first `frames` frames of a snapshot. The result is the same however they were batched."""

    frames: int = 0
    segment: Segment | None = None
    finder: SkinFinder | None = None
    """For the newest frame's `segment`."""
    sampled: frozenset[bytes] = frozenset()
    """The rounded poses and forces of the frames that were read."""
    middles_mm: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    """Where the middle of the face was in those frames."""
    patches: Patches = field(default_factory=Patches)
    presses: Presses = field(default_factory=Presses)

    def continued(self, snapshot: Snapshot) -> "Survey":
        """With the further frames of a snapshot that extends the one surveyed."""
        known, finder, sampled = self.segment, self.finder, set[bytes]()
        evidence: list[Evidence] = []
        faces_mm: list[Floats] = []
        forces_n: list[Floats] = []
        for segment, start, stop in snapshot.runs(self.frames):
            if finder is None or segment is not known:
                known = segment
                finder = SkinFinder(Face.of(segment, snapshot.image_to_world[start]), segment.shape, segment.mask)
            poses = probe_to_world(snapshot.image_to_world[start:stop], segment.probe.face_px)
            force_n = snapshot.values[FORCE_N][start:stop] if FORCE_N in snapshot.values else np.zeros(len(poses))
            chosen = self._choose(poses, force_n, sampled)
            for first in range(0, len(chosen), _FRAMES_AT_ONCE):
                some = chosen[first : first + _FRAMES_AT_ONCE]
                evidence.append(finder.evidence((snapshot.frame(start + index) for index in some), poses[some]))
                faces_mm.append(in_world(poses[some], finder.face.points_mm))
                forces_n.append(force_n[some])
        caught_up = replace(self, frames=len(snapshot), segment=known, finder=finder)
        if not sampled:
            return caught_up
        found, faces = Evidence(*map(np.concatenate, zip(*evidence, strict=True))), np.concatenate(faces_mm)
        patches = self.patches.with_evidence(found)
        return replace(
            caught_up,
            sampled=self.sampled | sampled,
            middles_mm=np.concatenate([self.middles_mm, faces[:, MIDDLE]]),
            patches=patches,
            presses=self.presses.with_frames(patches, found.points_mm, faces, np.concatenate(forces_n)),
        )

    def _choose(self, poses: Floats, force_n: Floats, sampled: set[bytes]) -> Array:
        """The frames that are the first with their rounded pose and force, which are added to `sampled`."""
        turns = poses[:, :3, :2].reshape(-1, 6) / _SAMPLE_STEP_RAD
        steps = np.column_stack([poses[:, :3, 3] / SAMPLE_STEP_MM, turns, np.nan_to_num(force_n) / _SAMPLE_STEP_N])
        chosen = []
        for index, key in enumerate(map(bytes, np.rint(steps).astype(np.int32))):
            if key not in self.sampled and key not in sampled:
                sampled.add(key)
                chosen.append(index)
        return np.array(chosen, np.intp)
