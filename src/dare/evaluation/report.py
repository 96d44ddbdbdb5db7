"""A comparison's files: report.html, results.json, frames.csv and comparison.png."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dare.arrays import Floats, Pixels
from dare.evaluation.axes import Axis
from dare.evaluation.baselines import MEAN_FRAME
from dare.evaluation.compare import LEAST_COMMON, RANKED, Comparison
from dare.evaluation.pages import png_url, write_page
from dare.evaluation.standings import SIGNIFICANT, TITLES, Standings, formatted
from dare.evaluation.summary import Figures, summarise, write_frame_table
from dare.evaluation.trial import METRICS
from dare.evaluation.tuning import LARGEST_MM

_PANEL_PX, _CAPTION_PX, _GAP_PX = 300, 46, 8


@dataclass(frozen=True)
class _ShownImage:
    name: str
    image: Pixels
    caption: str = ""


def write_report(folder: Path, comparison: Comparison) -> Figures:
    """Write all files straight into `folder`, and return the figures."""
    figures = summarise(comparison)
    (folder / "results.json").write_text(json.dumps(figures, indent=2, allow_nan=False))
    write_frame_table(folder / "frames.csv", comparison)

    standings = Standings(figures)
    contenders = standings.best_of_each_method("anatomy")
    anatomy = {run.entry.name: run.scores[:, METRICS.index("anatomy")].tolist() for run in comparison.runs}
    order = np.argsort(anatomy[contenders[0]], kind="stable").tolist()
    examples = {"Median": order[len(order) // 2], "Best": order[-1], "Worst": order[0]}
    write_page(
        folder / "report.html",
        "report.html",
        **figures,
        standings=standings,
        contenders=contenders,
        pairs=list(itertools.combinations(contenders, 2)),
        examples={title: _example(comparison, frame, standings.leading) for title, frame in examples.items()},
        anatomy_by_frame={name: anatomy[name] for name in contenders},
        titles=TITLES,
        ranked=RANKED,
        least_common=LEAST_COMMON,
        largest_mm=LARGEST_MM,
        significant=SIGNIFICANT,
        Axis=Axis,
        formatted=formatted,
        png_url=png_url,
    )
    median = examples["Median"]
    shown = _shown(comparison, median, standings.leading)
    _side_by_side(shown, comparison.trial.aspect(median)).save(folder / "comparison.png")
    return figures


def _example(comparison: Comparison, frame: int, names: list[str]) -> Figures:
    trial = comparison.trial
    return {
        "sweep": trial.truth.segment(frame).name,
        "number": trial.numbers[frame],
        "aspect": trial.aspect(frame),
        "shown": _shown(comparison, frame, names),
    }


def _shown(comparison: Comparison, frame: int, names: list[str]) -> list[_ShownImage]:
    """The truth, the previews of the runs that are named, and the mean frame."""
    trial = comparison.trial
    previews = [
        _ShownImage(run.entry.name, comparison.preview(run, frame)[0], _caption(run.scores[frame]))
        for run in comparison.runs
        if run.entry.name in names
    ]
    mean_frame = np.rint(trial.baselines.mean_frame(frame)).astype(np.uint8)
    baseline = _ShownImage(MEAN_FRAME, mean_frame, _caption(comparison.baselines[MEAN_FRAME][frame]))
    return [_ShownImage("ground truth", trial.truth.frame(frame)), *previews, baseline]


def _caption(scores: Floats) -> str:
    shown = ("anatomy", "ncc", "sharpness")
    return ", ".join(f"{TITLES[metric]} {scores[METRICS.index(metric)]:.2f}" for metric in shown)


def _side_by_side(panels: list[_ShownImage], aspect: float) -> Image.Image:
    rows = 1 if len(panels) <= 5 else 2
    columns, size = -(-len(panels) // rows), (_PANEL_PX, round(np.clip(_PANEL_PX / aspect, 1, 4 * _PANEL_PX)))
    across_px, down_px = size[0] + _GAP_PX, size[1] + _CAPTION_PX + _GAP_PX
    sheet = Image.new("L", (columns * across_px + _GAP_PX, rows * down_px), 24)
    pen = ImageDraw.Draw(sheet)
    for index, panel in enumerate(panels):
        left, top = _GAP_PX + index % columns * across_px, index // columns * down_px
        sheet.paste(Image.fromarray(panel.image).resize(size, Image.Resampling.BICUBIC), (left, top + _CAPTION_PX))
        pen.text((left, top + 4), panel.name, 255, ImageFont.load_default(18))
        pen.text((left, top + 26), panel.caption, 190, ImageFont.load_default(13))
    return sheet
