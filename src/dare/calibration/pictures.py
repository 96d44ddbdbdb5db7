"""The pictures by which a user judges a calibration."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dare.calibration.probe import ProbeCalibration, Sightings
from dare.calibration.time_offset import TimeCalibration


def draw_probe(path: Path, result: ProbeCalibration, validation: Sightings | None) -> None:
    sightings = result.sightings
    figure = Figure(figsize=(14, 4.4), layout="constrained")
    found, spread, errors = figure.subplots(1, 3)

    found.imshow(sightings.example, cmap="gray", vmin=0, vmax=255)
    spots = sightings.pixels[0].reshape(-1, 2)
    found.scatter(*spots.T, s=220, facecolors="none", edgecolors="gold")
    for number, spot in enumerate(spots, 1):
        found.annotate(str(number), spot, (8, 8), textcoords="offset points", color="gold")
    found.set_title("The wires, in the config's order")

    dots = spread.scatter(*sightings.middle_pixels.T, c=result.errors_mm.ravel(), s=12, vmin=0)
    spread.set(xlim=found.get_xlim(), ylim=found.get_ylim(), aspect="equal", title="Where the middle wires were seen")
    figure.colorbar(dots, label="Error (mm)", shrink=0.7)

    for name, seen in (("calibration", sightings), ("validation", validation)):
        if seen is not None:
            errors_mm = seen.errors_mm(result.image_to_probe)
            label = f"{name}: mean {errors_mm.mean():.2f} mm"
            errors.plot(np.repeat(seen.indices, len(seen.wires)), errors_mm.ravel(), ".", markersize=4, label=label)
    errors.set(xlabel="Tracked frame", ylabel="Error (mm)", ylim=(0, None), title="3D error of each middle wire")
    errors.legend()
    figure.savefig(path, dpi=100)


def draw_time(path: Path, result: TimeCalibration) -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    signals, misfit = figure.subplots(1, 2, width_ratios=(2.5, 1))
    elapsed_s = result.times_s - result.times_s[0]
    signals.plot(elapsed_s, result.floor_rows, ".", label="in the images")
    signals.plot(elapsed_s, result.predicted_rows, linewidth=1, label="from the tracker, after the shift")
    signals.set(xlabel="Time (s)", ylabel="Row", title="The tank's floor")
    signals.invert_yaxis()
    figure.legend(loc="outside lower left", ncols=2)
    misfit.plot(result.offsets_s, result.misfits_px)
    misfit.axvline(result.time_offset_s, color="C1")
    misfit.set(xlabel="Offset (s)", ylabel="Misfit (pixels)", ylim=(0, None), title=f"{result.time_offset_s:+.3f} s")
    figure.savefig(path, dpi=100)
