"""A comparison's files: report.html, results.json, frames.csv and comparison.png."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dare.evaluation.compare import LEAST_COMMON, METRICS, RADII_MM, Comparison
from dare.evaluation.pages import png_url, write_page
from dare.evaluation.summary import Figures, summarise, write_frame_table

SIGNIFICANT = 0.05
_PANEL_PX, _CAPTION_PX, _GAP_PX = 300, 46, 8


def write_report(folder: Path, comparison: Comparison) -> Figures:
    """Write all files straight into `folder`, and return the figures."""
    figures = summarise(comparison)
    (folder / "results.json").write_text(json.dumps(figures, indent=2, allow_nan=False))
    write_frame_table(folder / "frames.csv", comparison)
    ncc = comparison.scores[:, :, 0, METRICS.index("ncc")]
    order = np.argsort(ncc[:, 0], kind="stable").tolist()
    examples = {"Median": order[len(order) // 2], "Best": order[-1], "Worst": order[0]}
    baseline = _best_baseline(figures)
    write_page(
        folder / "report.html",
        "report.html",
        **figures,
        baseline=baseline,
        pairs=_pairs(figures, baseline),
        examples={title: _example(comparison, frame) for title, frame in examples.items()},
        ncc_by_frame={
            run.entry.name: values
            for run, values in zip(comparison.runs, ncc.T.tolist(), strict=True)
            if run.entry.name in (run.entry.method, baseline)
        },
        radii=[f"{radius:g}" for radius in RADII_MM],
        least_common=LEAST_COMMON,
        significant=SIGNIFICANT,
    )
    _side_by_side(comparison, examples["Median"], baseline).save(folder / "comparison.png")
    return figures


def _best_baseline(figures: Figures) -> str | None:
    """The voxel size at which `plus` has its highest NCC."""
    nccs = {name: run["whole"]["ncc"]["median"] for name, run in figures["methods"].items() if run["method"] == "plus"}
    return max(nccs, key=nccs.__getitem__, default=None)


def _pairs(figures: Figures, baseline: str | None) -> list[dict[str, Any]]:
    """The tests worth showing, by pair of methods, with `plus` always second. results.json has them all."""
    methods = figures["methods"]
    pairs: dict[tuple[str, str], dict[str, Any]] = {}
    for test in figures["tests"]:
        names = test["first"], test["second"]
        is_plus = [methods[name]["method"] == "plus" for name in names]
        if not all(is_plus) and all(name in (methods[name]["method"], baseline) for name in names):
            if is_plus[0]:
                names = names[::-1]
                test = test | {"higher": test["lower"], "lower": test["higher"]}
                test |= {name: -test[name] for name in ("median_difference", "rank_biserial")}
            pairs.setdefault(names, {"first": names[0], "second": names[1]})[f"{test['region']}_{test['metric']}"] = (
                test
            )
    return list(pairs.values())


def _example(comparison: Comparison, frame: int) -> dict[str, Any]:
    trial = comparison.trial
    return {
        "sweep": trial.truth.segment(frame).name,
        "number": trial.numbers[frame],
        "aspect": trial.aspect(frame),
        "truth": png_url(trial.truth.frame(frame)),
        "previews": [
            {"name": run.entry.name, "url": png_url(comparison.preview(run, frame)[0])}
            | dict(zip(METRICS, scores[0], strict=True))
            for run, scores in zip(comparison.runs, comparison.scores[frame], strict=True)
        ],
    }


def _side_by_side(comparison: Comparison, frame: int, baseline: str | None) -> Image.Image:
    panels = [("ground truth", "", comparison.trial.truth.frame(frame))]
    for run, (ncc, ssim, sharpness, _) in zip(comparison.runs, comparison.scores[frame, :, 0], strict=True):
        if run.entry.name in (run.entry.method, baseline):
            caption = f"NCC {ncc:.2f}   SSIM {ssim:.2f}   sharpness {sharpness:.2f}"
            panels.append((run.entry.name, caption, comparison.preview(run, frame)[0]))
    size = _PANEL_PX, round(np.clip(_PANEL_PX / comparison.trial.aspect(frame), 1, 4 * _PANEL_PX))
    sheet = Image.new("L", (len(panels) * (_PANEL_PX + _GAP_PX) + _GAP_PX, size[1] + _CAPTION_PX + _GAP_PX), 24)
    pen = ImageDraw.Draw(sheet)
    for index, (title, caption, image) in enumerate(panels):
        left = _GAP_PX + index * (_PANEL_PX + _GAP_PX)
        sheet.paste(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC), (left, _CAPTION_PX))
        pen.text((left, 4), title, 255, ImageFont.load_default(18))
        pen.text((left, 26), caption, 190, ImageFont.load_default(13))
    return sheet
