"""The paper's blinded reader study: a page for the readers, and a key that stays with whoever runs it."""

import json
import secrets
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from dare.arrays import Mask, Pixels
from dare.errors import DareError
from dare.evaluation.compare import Entry
from dare.evaluation.metrics import coverage
from dare.evaluation.pages import png_url, write_page
from dare.evaluation.trial import Trial

RADII_MM = (0.125, 0.25)
PAGE, KEY = Path("for-readers", "study.html"), Path("key.json")
MAX_CASES = 200
_LEAST_SEEN_GREY = 0.1

Previews = list[tuple[Pixels, Mask]]


def write_study(
    folder: Path,
    trial: Trial,
    pair: Sequence[Entry],
    *,
    cases: int = 17,
    radius_cases: int = 9,
    seed: int | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Write the page and the key straight into `folder`, and return the key.

    Part one compares the two methods. Part two compares two radii of the first that has a radius, unless they look
    the same. Without a seed one is drawn, since a known seed would give the order away.
    """
    if not (1 <= cases <= MAX_CASES and 0 <= radius_cases <= MAX_CASES):
        raise DareError(f"A study has 1 to {MAX_CASES} cases in part one, and 0 to {MAX_CASES} in part two.")
    seed = secrets.randbits(48) if seed is None else seed
    rng = np.random.default_rng(seed)
    frames = [_spread_over(len(trial.truth), count, rng) for count in (cases, radius_cases)]
    parts: list[dict[str, Previews]] = [{}, {}]
    for entry in pair:
        volume = entry.build(trial.exam, device)
        parts[0][entry.name] = [trial.preview(volume, frame) for frame in frames[0]]
        if radius_cases and not parts[1] and "radius_mm" in volume.settings.PER_RESLICE:
            for radius_mm in RADII_MM:
                previews = [trial.preview(volume, frame, radius_mm=radius_mm) for frame in frames[1]]
                parts[1][f"{entry.name}, radius {radius_mm:g} mm"] = previews
        del volume
    if parts[1] and _mostly_alike(*parts[1].values()):
        parts[1] = {}

    shown, key_parts = [], []
    for part, part_frames in zip(parts, frames, strict=True):
        page_cases, key_cases = _blinded(trial, part, part_frames, rng) if part else ([], [])
        shown.append(page_cases)
        key_parts.append({"choices": list(part), "cases": key_cases})
    study = sha256(json.dumps(shown).encode()).hexdigest()[:12]
    key = {"study": study, "seed": seed, "parts": key_parts, "coverage": _coverage(trial, parts[0], frames[0])}
    (folder / KEY).write_text(json.dumps(key, indent=2))
    (folder / PAGE).parent.mkdir()
    write_page(folder / PAGE, "study.html", study={"id": study, "parts": shown})
    return key


def _mostly_alike(first: Previews, second: Previews) -> bool:
    """Whether no reader could tell most pairs apart, as where frames lie further apart than either radius."""
    differences = [np.abs(one.astype(int) - other).mean() for (one, _), (other, _) in zip(first, second, strict=True)]
    return bool(np.median(differences) < _LEAST_SEEN_GREY)


def _spread_over(frames: int, count: int, rng: np.random.Generator) -> list[int]:
    """One random frame from each of `count` equal stretches, shuffled. No score has a say."""
    stretches = np.array_split(np.arange(frames), min(count, frames)) if count else []
    return [int(frame) for frame in rng.permutation([rng.choice(stretch) for stretch in stretches])]


def _blinded(
    trial: Trial, part: dict[str, Previews], frames: list[int], rng: np.random.Generator
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """What the reader sees of each case, and what the key says. Each choice is A in half of them."""
    shown, key = [], []
    swaps = (rng.permutation(len(frames)) + rng.integers(2)) % 2
    for case, (frame, swapped) in enumerate(zip(frames, swaps, strict=True)):
        sides = dict(zip("BA" if swapped else "AB", part, strict=True))
        images = {side: png_url(part[sides[side]][case][0]) for side in "AB"}
        shown.append({"truth": png_url(trial.truth.frame(frame)), "aspect": trial.aspect(frame), **images})
        key.append({"sweep": trial.truth.segment(frame).name, "frame": int(trial.numbers[frame]), **sides})
    return shown, key


def _coverage(trial: Trial, part: dict[str, Previews], frames: list[int]) -> dict[str, float]:
    masks = [trial.truth.segment(frame).mask for frame in frames]
    return {
        name: float(np.median([coverage(covered, mask) for (_, covered), mask in zip(previews, masks, strict=True)]))
        for name, previews in part.items()
    }
