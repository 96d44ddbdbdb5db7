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
from dare.evaluation.compare import RANKED, Comparison, MethodRun
from dare.evaluation.trial import METRICS
from dare.store.snapshot import Snapshot
from dare.workers import thread_count

Figures = dict[str, Any]
"""Plain values, as JSON holds them."""
_TESTED = (*RANKED, "filled_ncc")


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
    """Scores are given for two regions: the truth's `whole` picture, and the `common` part that all methods cover."""
    trial, runs = comparison.trial, comparison.runs
    built_from = trial.exam.snapshot
    whole = {run.entry.name: run.scores for run in runs} | comparison.baselines
    common = {run.entry.name: comparison.common_scores[:, index] for index, run in enumerate(runs)}
    of_methods = list(itertools.combinations(common, 2))
    against_baselines = list(itertools.product(common, comparison.baselines))
    return {
        "version": dare.__version__,
        "machine": {"system": platform.system(), "processor": platform.machine(), "threads": thread_count()},
        "protocol": trial.protocol,
        "options": {
            f"{entry.method}.{name}": value for entry in comparison.entries for name, value in entry.given.items()
        },
        "built_from": _sweeps(built_from),
        "truth": _sweeps(trial.truth),
        "frames_mb": int(built_from.store.sizes()[built_from.stored_as].sum()) / 1e6,
        "frames": len(trial.truth),
        "common_frames": int((~np.isnan(comparison.common_scores[:, 0, 0])).sum()),
        "methods": {run.entry.name: _method(run, common[run.entry.name]) for run in runs},
        "baselines": {name: {"whole": _spreads(scores)} for name, scores in comparison.baselines.items()},
        "not_run": comparison.not_run,
        "tests": _tests(of_methods + against_baselines, "whole", whole) + _tests(of_methods, "common", common),
    }


def _tests(pairs: list[tuple[str, str]], region: str, scores: dict[str, Floats]) -> list[Figures]:
    return [
        {"first": first, "second": second, "region": region, "metric": metric}
        | paired_test(*(scores[name][:, METRICS.index(metric)] for name in (first, second)))
        for (first, second), metric in itertools.product(pairs, _TESTED)
    ]


def _spreads(scores: Floats) -> Figures:
    return {metric: spread(values) for metric, values in zip(METRICS, scores.T, strict=True)}


def _sweeps(snapshot: Snapshot) -> list[Figures]:
    return [
        {"name": segment.name or f"pass {segment.pass_id}", "frames": stop - start, "shape": segment.shape}
        for segment, start, stop in snapshot.runs()
    ]


def _method(run: MethodRun, common_scores: Floats) -> Figures:
    return {
        "method": run.entry.method,
        "settings": asdict(run.settings),
        "device": run.device,
        "whole": _spreads(run.scores),
        "common": _spreads(common_scores),
        "build_s": run.build_s,
        "model_mb": run.model_bytes / 1e6,
        "reslice_ms": spread(run.reslice_ms),
        "reslice_ms_by_radius": {f"{radius:g}": spread(times) for radius, times in run.reslice_ms_by_radius.items()},
    }


def write_frame_table(path: Path, comparison: Comparison) -> None:
    """A row for each truth frame and each method or baseline. Cells of the common region are empty if it has none."""
    trial = comparison.trial
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["sweep", "frame", "method", *METRICS, *(f"common_{metric}" for metric in METRICS)])
        for frame, common_scores in enumerate(comparison.common_scores):
            sweep = trial.truth.segment(frame).name
            # A spreadsheet would run a name that starts like a formula.
            sweep = f"'{sweep}" if sweep.lstrip().startswith(tuple("=+-@")) else sweep
            runs = zip(comparison.runs, common_scores, strict=True)
            rows = {run.entry.name: [*run.scores[frame], *common] for run, common in runs}
            rows |= {name: [*scores[frame], *[np.nan] * len(METRICS)] for name, scores in comparison.baselines.items()}
            for name, row in rows.items():
                cells = ["" if np.isnan(score) else f"{score:.6f}" for score in row]
                writer.writerow([sweep, trial.numbers[frame], name, *cells])
