"""The paper's blinded reader study: a page for the readers, and a key that stays with whoever runs it."""

import itertools
import json
import secrets
import shutil
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from dare.arrays import Mask, Pixels
from dare.errors import DareError
from dare.evaluation.entries import Contender
from dare.evaluation.metrics import coverage
from dare.evaluation.pages import png_url, write_page
from dare.evaluation.trial import Trial
from dare.evaluation.tuning import MOSTLY_BLANK, best_plus, wider_dare

RADII_MM = (0.125, 0.25)
PAGE, KEY = Path("for-readers", "study.html"), Path("key.json")
MAX_CASES = 200
WELL_COVERED = 0.9
"""A preview that covers less than this of the picture has holes that a reader would notice."""
_LEAST_SHOWN = 0.01
_LEAST_SEEN_GREY = 0.1
_TUNING_FRAMES = 20
_COARSEST_READABLE_MM = 2.0
"""Coarser voxels can still raise a score, but show a reader only a blur."""

Previews = list[tuple[Pixels, Mask]]


def at_their_best(trial: Trial, pair: Sequence[Contender], *, tune_plus: bool, device: str = "auto") -> list[Contender]:
    """A mostly blank `dare` gets a wider radius, and `plus` its best voxel size.

    Beside a `dare` that works as the paper sets it up, `plus` stays on their shared grid, as in the paper's study.
    """
    trial, chosen = trial.thinned(_TUNING_FRAMES), {entry.method: entry for entry in pair}
    dare = chosen.get("dare")
    if dare and trial.median_scores(dare.build(trial.exam, device))["coverage"] >= MOSTLY_BLANK:
        return list(pair)
    if dare and "radius_mm" not in dare.given:
        chosen["dare"] = wider_dare(trial, dare, device) or dare
    if "plus" in chosen and tune_plus:
        chosen["plus"], _ = best_plus(trial, chosen["plus"], _COARSEST_READABLE_MM)
    return list(chosen.values())


def keep_earlier_study(folder: Path, draft: Path) -> Path | None:
    """Copy the study in `folder` to a new subfolder of `draft`, and return that subfolder's name.

    Readers may be answering it still, and nothing can make its key again.
    """
    if not (folder / KEY).is_file():
        return None
    kept = next(name for number in itertools.count(1) if not (folder / (name := Path(f"earlier-{number}"))).exists())
    for file in (KEY, PAGE):
        if (folder / file).is_file():
            (draft / kept / file).parent.mkdir(exist_ok=True)
            shutil.copy2(folder / file, draft / kept / file)
    return kept


def write_study(
    folder: Path,
    trial: Trial,
    pair: Sequence[Contender],
    *,
    cases: int = 17,
    radius_cases: int = 9,
    seed: int | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Write the page and the key straight into `folder`, and return the key.

    Part one compares the two methods, on the pixels that both cover. Part two compares two radii of the first that has
    a radius, unless they look the same. Without a seed one is drawn, since a known seed would give the
    order away.
    """
    if not (1 <= cases <= MAX_CASES and 0 <= radius_cases <= MAX_CASES):
        raise DareError(f"A study has 1 to {MAX_CASES} cases in part one, and 0 to {MAX_CASES} in part two.")
    seed = secrets.randbits(48) if seed is None else seed
    rng = np.random.default_rng(seed)
    frames = [_spread_over(len(trial.truth), count, rng) for count in (cases, radius_cases)]
    parts: list[dict[str, Previews]] = [{}, {}]
    for entry in pair:
        volume = entry.build(trial.exam, device)
        parts[0][entry.method] = [trial.preview(volume, frame) for frame in frames[0]]
        if radius_cases and not parts[1] and "radius_mm" in volume.settings.PER_RESLICE:
            for radius_mm in RADII_MM:
                previews = [trial.preview(volume, frame, radius_mm=radius_mm) for frame in frames[1]]
                parts[1][f"{entry.method}, radius {radius_mm:g} mm"] = previews
        del volume
    if parts[1] and _mostly_alike(*parts[1].values()):
        parts[1] = {}
    covered = {name: _coverages(trial, previews, frames[0]) for name, previews in parts[0].items()}
    if blank := [name for name, shares in covered.items() if np.median(shares) < _LEAST_SHOWN]:
        raise DareError(
            f"Method {blank[0]} is blank in most cases, so readers would have nothing to compare.\n"
            "Choose other --methods, or a ground truth nearer to the sweep."
        )
    parts[0] = _with_the_same_holes(parts[0])

    shown, key_parts = [], []
    for part, part_frames in zip(parts, frames, strict=True):
        page_cases, key_cases = _blinded(trial, part, part_frames, rng) if part else ([], [])
        shown.append(page_cases)
        key_parts.append({"choices": list(part), "cases": key_cases})
    study = sha256(json.dumps(shown).encode()).hexdigest()[:12]
    key = {
        "study": study,
        "seed": seed,
        "parts": key_parts,
        "options": {entry.method: entry.options for entry in pair},
        "coverage": {name: float(np.median(shares)) for name, shares in covered.items()},
        "cases_with_holes": {name: sum(share < WELL_COVERED for share in shares) for name, shares in covered.items()},
    }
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


def _coverages(trial: Trial, previews: Previews, frames: list[int]) -> list[float]:
    return [coverage(covered, trial.picture(frame)) for (_, covered), frame in zip(previews, frames, strict=True)]


def _with_the_same_holes(part: dict[str, Previews]) -> dict[str, Previews]:
    """Holes that only one method has would tell readers which it is."""
    both_cover = [first & second for (_, first), (_, second) in zip(*part.values(), strict=True)]
    return {
        name: [(image * covered, covered) for (image, _), covered in zip(previews, both_cover, strict=True)]
        for name, previews in part.items()
    }
