"""Examining recordings and exams without holding their frames."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dare import progress
from dare.alignment.breathing import Tracer
from dare.alignment.passes import find_misfits
from dare.arrays import Mask, Pixels, Shape
from dare.checks import findings
from dare.checks.figures import beams, measure, picture_corners_mm, spread_deg
from dare.checks.findings import GRADES, Finding
from dare.errors import DareError
from dare.io.given import config_of
from dare.io.masking import choose_picture
from dare.io.options import ReadOptions
from dare.io.readers import open_footage
from dare.io.recording import READ_AT_ONCE_BYTES, read_recording
from dare.methods import METHODS, model_of
from dare.methods.adaptive.model import AdaptiveModel, AdaptiveSettings
from dare.picture.area import SAMPLE_FRAMES
from dare.picture.judge import count_unusable
from dare.probe import Probe
from dare.store.exam import Exam, is_exam
from dare.store.frames import FrameStore
from dare.store.snapshot import Segment, Snapshot
from dare.sweep import Sweep
from dare.tracking.transforms import name_of


class MaskSample(NamedTuple):
    """A picture area, and a few frames to draw it on."""

    name: str
    shape: Shape
    mask: Mask | None
    probe: Probe
    frames: Callable[[], Pixels]


@dataclass
class Diagnosis:
    sweeps: list[Sweep] = field(default_factory=list)
    """Streamed: their frames are still on disk."""
    masks: list[MaskSample] = field(default_factory=list)
    """Also of the recordings whose frames could not be placed."""
    passes: list[dict[str, Any]] = field(default_factory=list)
    totals: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return {**self.totals, "passes": self.passes, "findings": [asdict(finding) for finding in self.findings]}


def examine(inputs: list[Path], readings: list[ReadOptions]) -> Diagnosis:
    """An input that cannot be used becomes a finding of the grade "error", beside what can be told of it."""
    diagnosis = Diagnosis()
    for path, options in zip(inputs, readings, strict=True):
        try:
            if is_exam(path):
                _add_exam(diagnosis, path)
            else:
                _add_recording(diagnosis, path, options)
        except DareError as error:
            problem, _, fix = str(error).rpartition("\n")
            diagnosis.findings.append(Finding("error", path.name, problem or fix, fix if problem else ""))
            with suppress(DareError):
                _add_unplaced(diagnosis, path, options)
    if diagnosis.sweeps:
        _add_totals(diagnosis)
        if (snapshot := _with_frames(diagnosis, inputs)) is None:
            diagnosis.findings.append(findings.TOO_LARGE_TO_COMPARE)
        else:
            _add_patient(diagnosis, snapshot)
    diagnosis.findings.sort(key=lambda finding: GRADES.index(finding.grade))
    return diagnosis


def _add_pass(diagnosis: Diagnosis, sweep: Sweep, name: str, **facts: Any) -> None:
    figures, unusable = measure(sweep), count_unusable(sweep)
    diagnosis.sweeps.append(sweep)
    diagnosis.masks.append(MaskSample(name, sweep.shape, sweep.mask, sweep.probe, lambda: next(sweep.chunks())[1]))
    diagnosis.passes.append({"name": name, **facts, **asdict(figures), "unusable_frames": unusable})
    diagnosis.findings += findings.of_unusable(name, unusable, len(sweep))
    diagnosis.findings += findings.of_geometry(name, figures)


def _add_exam(diagnosis: Diagnosis, path: Path) -> None:
    snapshot = Exam.open(path).snapshot.as_recorded
    if not len(snapshot):
        raise DareError(f"{path.name} holds no frame.\nRecord or reconstruct it again.")
    for _, first, frames in snapshot.blocks():  # Reading a frame checks it.
        progress.report("Checking frames", first + len(frames), len(snapshot))
    for (segment, _, _), sweep in zip(snapshot.runs(), snapshot.sweeps(), strict=True):
        picture = "whole image" if sweep.mask is None else "saved mask"
        _add_pass(diagnosis, sweep, f"{path.name}, pass {segment.pass_id}", format="exam", picture=picture)


def _add_recording(diagnosis: Diagnosis, path: Path, options: ReadOptions) -> None:
    recording = read_recording(path, options, at_once_bytes=0, quiet=True)
    name = path.resolve().name
    facts = {
        "format": recording.footage.kind,
        "picture": recording.picture.kind,
        "chain": str(recording.chain),
        "poses_joined_by": recording.joined_by,
    }
    passes = recording.sweep.split()
    for number, sweep in enumerate(passes):
        # A frame without a pose is of no pass, so the first counts them all.
        left_out = {} if number else recording.left_out
        label = f"{name}, pass {number}" if len(passes) > 1 else name
        _add_pass(diagnosis, sweep, label, **facts, invalid_frames=sum(left_out.values()), invalid_reasons=left_out)
    diagnosis.findings += findings.of_reading(name, recording)


def _add_unplaced(diagnosis: Diagnosis, path: Path, options: ReadOptions) -> None:
    footage = open_footage(path, options)
    facts: dict[str, Any] = {"name": path.resolve().name, "format": footage.kind}
    facts["transforms"] = {name_of(link): int(track.valid.sum()) for link, track in footage.transforms.items()}
    if footage.frames is not None:
        frames = footage.frames
        picture = choose_picture(frames, footage, config_of(options), options.mask_choice)
        sample = frames.sample(SAMPLE_FRAMES).read
        diagnosis.masks.append(MaskSample(facts["name"], frames.shape[1:], picture.mask, picture.probe, sample))
        text = " in a screen grab with burnt-in text" if picture.has_text else ""
        facts |= {"frames": footage.count, "shape": footage.frames.shape[1:], "picture": picture.kind + text}
    diagnosis.passes.append(facts)


def _add_totals(diagnosis: Diagnosis) -> None:
    sweeps = diagnosis.sweeps
    snapshot = _without_frames(sweeps)
    beside_frames = {method: _estimate_bytes(method, snapshot) for method in METHODS}
    corners = np.concatenate([picture_corners_mm(sweep).reshape(-1, 3) for sweep in sweeps])
    diagnosis.totals = {
        "frames": len(snapshot),
        "extent_mm": np.ptp(corners, axis=0).tolist(),
        "beam_spread_deg": spread_deg(np.concatenate([beams(sweep) for sweep in sweeps])),
        "frame_bytes": sum(len(sweep) * math.prod(sweep.shape) for sweep in sweeps),
        "method_bytes": beside_frames,
    }
    diagnosis.findings += findings.of_exam(diagnosis.totals["beam_spread_deg"], beside_frames)


def _with_frames(diagnosis: Diagnosis, inputs: list[Path]) -> Snapshot | None:
    """The inputs as one exam, unless that would take too much memory."""
    if len(inputs) == 1 and is_exam(inputs[0]):
        return Exam.open(inputs[0]).snapshot
    if diagnosis.totals["frame_bytes"] > READ_AT_ONCE_BYTES:
        return None
    exam = Exam()
    for sweep in diagnosis.sweeps:
        exam.append(sweep)
    return exam.snapshot


def _add_patient(diagnosis: Diagnosis, snapshot: Snapshot) -> None:
    """Whether the patient moved between passes or within one, how she breathed, and how soft she is."""
    diagnosis.findings += findings.of_misfits(find_misfits(snapshot))
    tracer = Tracer()
    breathing = tracer.breathing(snapshot)
    longest_s = 0.0
    for segment, start, stop in snapshot.runs():
        longest_s = max(longest_s, float(np.nan_to_num(np.ptp(snapshot.timestamps_s[start:stop]))))
        if breathing is None or np.isnan(breathing.phases[start:stop]).all():
            diagnosis.findings += findings.of_unclear_breathing(
                segment.pass_id, tracer.wander_mm(snapshot, start, stop)
            )
    figures = breathing and {name: getattr(breathing, name) for name in ("per_minute", "size_mm", "wall_mm")}
    softness = AdaptiveModel(snapshot, AdaptiveSettings(), "cpu", None).tissue.softness
    diagnosis.totals |= {"breathing": figures, "longest_pass_s": longest_s, "softness": softness}


def _estimate_bytes(method: str, snapshot: Snapshot) -> int | None:
    model = model_of(method)
    try:
        return int(model.estimate_bytes(snapshot, model.DEFAULTS))
    except DareError:
        return None


def _without_frames(sweeps: list[Sweep]) -> Snapshot:
    """The exam that these sweeps would make, as far as poses tell."""
    counts = [len(sweep) for sweep in sweeps]
    return Snapshot(
        segments=tuple(Segment.of(sweep, index) for index, sweep in enumerate(sweeps)),
        image_to_world=np.concatenate([sweep.image_to_world for sweep in sweeps]),
        timestamps_s=np.full(sum(counts), np.nan),
        segment_of=np.repeat(np.arange(len(sweeps), dtype=np.int32), counts),
        stored_as=np.arange(sum(counts), dtype=np.int32),
        store=FrameStore(0),
        lineage=object(),
    )
