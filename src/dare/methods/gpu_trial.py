"""Trying a method's own kernels on a GPU before `auto` trusts it with them."""

import logging
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from dare.geometry import moved
from dare.probe import Plane, Probe
from dare.store.exam import Exam
from dare.sweep import Sweep

if TYPE_CHECKING:
    from dare.methods.base import Model

_SHAPE = (48, 64)
_MOST_DIFFERENT = 0.01
"""The share of pixels that may differ by more than rounding, as some lie on the very edge of a frame."""


@cache
def gpu_agrees_with_cpu(model_type: "type[Model[Any]]") -> bool:
    """Whether a tiny exam gives the same preview on both. If not, the log says so, once."""
    exam, plane = _tiny_exam()
    settings = model_type.DEFAULTS
    expected = model_type(exam.snapshot, settings, "cpu", None).reslice(plane, settings)
    try:
        found = model_type(exam.snapshot, settings, "cuda", None).reslice(plane, settings)
        same = np.isclose(found.image, expected.image, rtol=0, atol=1)
        same &= np.isclose(found.confidence, expected.confidence, rtol=0, atol=0.01)
        fault = "it gave a wrong image in a trial" if (~same).mean() > _MOST_DIFFERENT else None
    except Exception as error:  # A compiler, a driver and a full card each raise an error of their own.
        fault = str(error).strip().partition("\n")[0] or type(error).__name__
    if fault:
        logging.getLogger("dare").warning("DARE uses the CPU and not the GPU: %s.", fault)
    return fault is None


def _tiny_exam() -> tuple[Exam, Plane]:
    """Two passes of speckle with a shadow, from two directions, and a plane between them."""
    rng, probe, exam = np.random.default_rng(0), Probe.linear(_SHAPE), Exam()
    first, mask = np.diag([0.2, 0.2, 0.2, 1.0]), ~np.eye(*_SHAPE, dtype=bool)
    for rock_deg in (-6, 6):
        frames = rng.integers(60, 200, (12, *_SHAPE), np.uint8)
        frames[:, 20:, 24:40] //= 8
        poses = [moved(first, probe.face_px, (0, 0, 0.1 * step), (0, 0, rock_deg)) for step in range(len(frames))]
        exam.append(Sweep(frames, poses, mask=mask, probe=probe))
    return exam, Plane(moved(first, probe.face_px, (0, 0.5, 0.52), (2, 1, 0)), _SHAPE, probe)
