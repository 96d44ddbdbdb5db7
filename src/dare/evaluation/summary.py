"""A comparison's figures: medians, paired tests, and the table of frames."""

import csv
import itertools
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import dare
from dare.arrays import Floats
from dare.evaluation.compare import METRICS, REGIONS, Comparison, Run
from dare.store.snapshot import Snapshot
from dare.workers import thread_count

Figures = dict[str, Any]
"""Plain values, as JSON holds them."""
TESTED = ("ncc", "ssim")


def spread(values: Floats) -> Figures | None:
    """The median, the quartiles, and the 5th, 95th and 99th percentiles; None if there is no value."""
    known = values[~np.isnan(values)]
    if not known.size:
        return None
    percentiles = np.percentile(known, [50, 25, 75, 5, 95, 99]).tolist()
    return dict(zip(("median", "q1", "q3", "p5", "p95", "p99"), percentiles, strict=True))


def paired_test(first: Floats, second: Floats) -> Figures:
    """Wilcoxon's two-sided signed-rank test on the frames that have both scores."""
    from scipy.stats import rankdata, wilcoxon

    gains = (first - second)[~np.isnan(first - second)]
    ranks = rankdata(np.abs(gains[gains != 0]))
    return {
        "frames": len(gains),
        "higher": int((gains > 0).sum()),
        "lower": int((gains < 0).sum()),
        "median_difference": float(np.median(gains)) if gains.size else 0.0,
        "rank_biserial": float(np.sign(gains[gains != 0]) @ ranks / ranks.sum()) if gains.any() else 0.0,
        "p": float(wilcoxon(gains).pvalue) if gains.any() else 1.0,
    }


def summarise(comparison: Comparison) -> Figures:
    trial, runs, scores = comparison.trial, comparison.runs, comparison.scores
    built_from = trial.exam.snapshot
    tests = [
        {"first": runs[a].entry.name, "second": runs[b].entry.name, "region": region, "metric": metric}
        | paired_test(*scores[:, [a, b], REGIONS.index(region), METRICS.index(metric)].T)
        for (a, b), region, metric in itertools.product(itertools.combinations(range(len(runs)), 2), REGIONS, TESTED)
    ]
    return {
        "version": dare.__version__,
        "machine": {"system": platform.system(), "processor": platform.machine(), "threads": thread_count()},
        "protocol": trial.protocol,
        "built_from": _sweeps(built_from),
        "truth": _sweeps(trial.truth),
        "frames_mb": int(built_from.store.sizes()[built_from.stored_as].sum()) / 1e6,
        "frames": len(scores),
        "common_frames": int((~np.isnan(scores[:, 0, 1, 0])).sum()),
        "methods": {run.entry.name: _method(run, scores[:, index]) for index, run in enumerate(runs)},
        "not_run": comparison.not_run,
        "tests": tests,
    }


def _sweeps(snapshot: Snapshot) -> list[Figures]:
    return [
        {"name": segment.name or f"pass {segment.pass_id}", "frames": stop - start, "shape": segment.shape}
        for segment, start, stop in snapshot.runs()
    ]


def _method(run: Run, scores: Floats) -> Figures:
    return {
        "method": run.entry.method,
        "settings": asdict(run.settings),
        "device": run.device,
        **{
            region: {metric: spread(scores[:, r, m]) for m, metric in enumerate(METRICS)}
            for r, region in enumerate(REGIONS)
        },
        "build_s": run.build_s,
        "model_mb": run.model_bytes / 1e6,
        "reslice_ms": spread(run.reslice_ms),
        "reslice_ms_by_radius": {f"{radius:g}": spread(times) for radius, times in run.reslice_ms_by_radius.items()},
    }


def write_frame_table(path: Path, comparison: Comparison) -> None:
    """A row for each truth frame and method. The common region's cells are empty where it is too small."""
    trial = comparison.trial
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["sweep", "frame", "method", *METRICS, *(f"common_{metric}" for metric in METRICS)])
        for frame, by_run in enumerate(comparison.scores):
            name = trial.truth.segment(frame).name
            # A spreadsheet would run a name that starts like a formula.
            name = f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name
            for run, scores in zip(comparison.runs, by_run, strict=True):
                cells = ["" if np.isnan(score) else f"{score:.6f}" for score in scores.flat]
                writer.writerow([name, trial.numbers[frame], run.entry.name, *cells])


def as_text(figures: Figures) -> str:
    """The medians over the whole image, for a terminal."""
    built = sum(sweep["frames"] for sweep in figures["built_from"])
    lines = [
        f"Built from {built} frames and scored on {figures['frames']} others ({figures['protocol']}). Medians:",
        "",
        f"{'method':<14}{'NCC':>7}{'SSIM':>7}{'sharpness':>11}{'covered':>9}{'reslice':>12}{'build':>10}{'model':>12}",
    ]
    for name, method in figures["methods"].items():
        ncc, ssim, sharpness, coverage = (method["whole"][metric]["median"] for metric in METRICS)
        cost = f"{method['reslice_ms']['median']:9.2f} ms{method['build_s']:8.2f} s{method['model_mb']:9.1f} MB"
        lines.append(f"{name:<14}{ncc:7.3f}{ssim:7.3f}{sharpness:11.2f}{coverage:9.0%}{cost}")
    lines += [f"\n{name} was not run. {reason}" for name, reason in figures["not_run"].items()]
    return "\n".join(lines)
