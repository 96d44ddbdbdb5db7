"""`neural` at checkpoints of one training, beside the other methods. It takes hours, so it runs only when asked for:

    python -m benchmarks.neural [--sets leg leg2] [--tasks held-out] [--minutes 1 5 20]

Minutes are CPU time on one thread, so they do not depend on what else the computer is doing.
"""

import argparse
import math
import time

import numpy as np
import torch

import dare
from benchmarks import another_pass
from benchmarks.table import Row
from dare.evaluation.entries import entries
from dare.evaluation.trial import Trial, medians
from dare.evaluation.tuning import try_coarser_voxels, wider_dare
from dare.io.formats.image_folder import image_names
from dare.methods.neural.beams import RecordedBeams
from dare.methods.neural.box import Box
from dare.methods.neural.trained import TrainedField, arrays_of
from dare.methods.neural.training import Training
from dare.simulation import LIMB_LINEAR, limb, simulate
from tests.conftest import DATA

SETS, TASKS, MINUTES = ("gelatin", "limb", "leg", "leg2"), ("held-out", "pass"), (1, 5, 20)
RANKED = ("anatomy", "filled_ncc", "ssim")
FRAMES = another_pass.SCORED_FRAMES


def trial_of(name, task):
    if name in ("leg", "leg2"):
        if task == "pass":
            return next(another_pass.recorded_trials(name))[1].thinned(FRAMES)
        folders, listed = [DATA / name / f"pass{n}" for n in range(3)], (DATA / name / "held_out.txt").read_text()
        images = [f"{folder.name}/{image}" for folder in folders for image in image_names(folder)]
        return Trial.held_out(map(dare.read_sweep, folders), map(images.index, listed.split())).thinned(FRAMES)
    if name == "gelatin":
        gelatin = simulate(0, truth_frames=FRAMES)
        trial = Trial.second_sweep(gelatin.sweep, gelatin.truth)
    else:
        trial = another_pass.body_trial(limb(), LIMB_LINEAR, [(0, -12), (0, 12), (0, 0)])
    if task == "pass":
        return trial
    return Trial.held_out(trial.exam, range(5, len(trial.exam.snapshot), 10)).thinned(FRAMES)


def scored(name, scores, note="", **target):
    shown = f"NCC {scores['filled_ncc']:.3f}, SSIM {scores['ssim']:.3f}, sharpness {scores['sharpness']:.2f}"
    return Row(name, scores["anatomy"], "anatomy", note=f"{shown}, covered {scores['coverage']:.0%}{note}", **target)


def plus_at_its_best(trial, plus):
    """Each ranked score at the voxel size where it is highest, and the rest where the anatomy is."""
    tried = []

    def ranked(entry):
        tried.append(trial.median_scores(entry.build(trial.exam, "cpu")))
        return [tried[-1][metric] for metric in RANKED]

    try_coarser_voxels(plus, ranked, ranked(plus))
    best = max(tried, key=lambda scores: scores["anatomy"])
    return best | {metric: max(scores[metric] for scores in tried) for metric in RANKED}


def trial_rows(title, trial, minutes, must_beat_plus):
    plus, paper, *others = entries(trial, ["plus", "dare", "adaptive", "tensor"])
    yield scored(f"{title}: `plus` at its best", best_plus := plus_at_its_best(trial, plus))
    for entry in (wider_dare(trial, paper, "cpu") or paper, *others):
        yield scored(f"{title}: `{entry.name}`", trial.median_scores(entry.build(trial.exam, "cpu")))
    for baseline in trial.baselines.names:
        yield scored(
            f"{title}: {baseline}", medians([trial.baseline_scores(baseline, n) for n in range(len(trial.truth))])
        )

    target = {"at_least": round(best_plus["anatomy"], 3)} if must_beat_plus else {}
    volume, box = dare.Volume(trial.exam, "neural", "cpu", steps=1), Box.around(trial.exam.snapshot)
    training = Training(RecordedBeams.of(trial.exam.snapshot, box), box, 0, "cpu")
    for checkpoint in np.unique(minutes):
        training.run(60 * checkpoint, math.inf, time.process_time)
        volume.model.field = TrainedField(arrays_of(training, box), box, "cpu")
        note = f", {training.steps} steps"
        yield scored(f"{title}: `neural`, {checkpoint:g} min", trial.median_scores(volume), note, **target)


def rows(sets=SETS, tasks=TASKS, minutes=MINUTES):
    torch.set_num_threads(1)
    for name in sets:
        for task in tasks:
            yield from trial_rows(f"{name}, {task}", trial_of(name, task), minutes, task == "held-out")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--minutes", nargs="+", type=float, default=MINUTES)
    for row in rows(**vars(parser.parse_args())):
        print(row, flush=True)
