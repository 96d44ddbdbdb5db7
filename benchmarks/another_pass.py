"""A whole pass predicted from others, by `adaptive`, by `plus` at its best, and by the baselines that ignore the pose.

It is the first part of the topic `quality`, and runs alone as `python -m benchmarks another_pass`.
"""

import numpy as np

import dare
from benchmarks.table import Row
from dare.evaluation.entries import entries
from dare.evaluation.trial import Trial, medians
from dare.evaluation.tuning import best_plus
from dare.io.formats.image_folder import image_names
from dare.simulation import (
    LIMB_LINEAR,
    LIVER_CURVED,
    LIVER_LINEAR,
    Hand,
    Scanner,
    Tissue,
    Tracker,
    limb,
    liver,
    scan,
    simulate,
)
from tests.conftest import DATA

SCORED_FRAMES = 12
"""Evenly spread over a pass for which held_out.txt lists none."""
TARGETS = {
    "leg, pass 1": {"filled_ncc": 0.82, "anatomy": 0.33},
    "leg2, pass 1": {"filled_ncc": 0.84, "anatomy": 0.53},
}
SHARPNESS = 0.78, 1.05


def recorded_trials(name):
    folders = [DATA / name / f"pass{number}" for number in range(3)]
    passes, listed = list(map(dare.read_sweep, folders)), (DATA / name / "held_out.txt").read_text().split()
    for number in (1, 0, 2):
        others, truth, folder = passes[:number] + passes[number + 1 :], passes[number], folders[number]
        held_out = [f"{folder.name}/{image}" in listed for image in image_names(folder)]
        if any(held_out):
            yield f"{name}, pass {number}", Trial.second_sweep(others, truth.select(held_out))
        else:
            yield f"{name}, pass {number}", Trial.second_sweep(others, truth).thinned(SCORED_FRAMES)


def simulated_trials():
    gelatin = simulate(0)
    yield "Simulated gelatin", Trial.second_sweep(gelatin.sweep, gelatin.truth).thinned(SCORED_FRAMES)
    # Each pass is (its rock in degrees, its place across the skin in mm). The last is the one to predict.
    yield "Simulated ribs, linear", body_trial(liver(), LIVER_LINEAR, [(-13, 0), (13, 0), (0, 0)])
    yield "Simulated ribs, curved", body_trial(liver(), LIVER_CURVED, [(0, 0), (13, 0)])
    yield "Simulated limb", body_trial(limb(), LIMB_LINEAR, [(0, -12), (0, 12), (0, 0)])
    yield "Simulated limb, bone 5 mm deep", body_trial(limb(5), LIMB_LINEAR, [(0, -6), (0, 6), (5, 0)])


def body_trial(body, transducer, passes):
    scanner, rng = Scanner(phantom=body, transducer=transducer, tissue=Tissue(pressure=True)), np.random.default_rng(0)

    def stroke(rock_deg, across_mm, frames, length_mm):
        hand = Hand.on(body, length_mm=length_mm, tilt_deg=(0, 0, rock_deg), sunk_mm=2, wobble_deg=2)
        return scan(scanner, hand.stroke(frames, rng, across_mm), tracker=Tracker(), rng=rng)

    *recorded, predicted = passes
    return Trial.second_sweep([stroke(*each, 60, 30) for each in recorded], stroke(*predicted, SCORED_FRAMES, 20))


def scored(name, scores, **target):
    note = f"NCC {scores['filled_ncc']:.3f}, sharpness {scores['sharpness']:.2f}, covered {scores['coverage']:.0%}"
    return Row(name, scores["anatomy"], "anatomy", note=note, **target)


def trial_rows(name, trial):
    plus, plus_scores = best_plus(trial, *entries(trial, ["plus"]))
    scores, target = trial.median_scores(dare.Volume(trial.exam)), TARGETS.get(name, {})
    to_beat = round(max(plus_scores["anatomy"], target.get("anatomy", 0)), 3)
    yield scored(f"{name}: `adaptive`", scores, at_least=to_beat)
    if target:
        yield Row(f"{name}: `adaptive`", scores["filled_ncc"], "NCC", at_least=target["filled_ncc"])
        yield Row(f"{name}: `adaptive`", scores["sharpness"], "sharpness", at_least=SHARPNESS[0])
        yield Row(f"{name}: `adaptive`", scores["sharpness"], "sharpness", at_most=SHARPNESS[1])
    yield scored(f"{name}: `plus`, {plus.options['voxel_mm']:g} mm", plus_scores)
    for baseline in trial.baselines.names:
        by_frame = [trial.baseline_scores(baseline, frame) for frame in range(len(trial.truth))]
        yield scored(f"{name}: {baseline}", medians(by_frame))


def rows():
    for trials in (recorded_trials("leg"), recorded_trials("leg2"), simulated_trials()):
        for name, trial in trials:
            yield from trial_rows(name, trial)
