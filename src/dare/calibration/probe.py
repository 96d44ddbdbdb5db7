"""N-wire calibration. Each N in a frame gives a pixel whose place on the phantom, and so on the probe, is known."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dare import progress
from dare.arrays import Floats, Mask, Pixels
from dare.calibration.nwires import NWires
from dare.calibration.spots import find_wires
from dare.errors import DareError
from dare.geometry import pixel_size_mm, to_world, unit, with_normal

MIN_FRAMES = 10
MAX_ERROR_MM = 2.5
MAX_SKEW_DEG = 10.0
_OUTLIER_MEDIANS = 5.0
"""A point this many times further off than the median one is a fault of tracking or of finding, and not noise."""
_MIN_SPREAD_MM = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Sightings:
    """The frames of a recording in which every wire was found."""

    wires: NWires
    pixels: Floats
    """(N, Ns, 3, 2)"""
    phantom_to_probe: Floats
    """(N, 4, 4)"""
    indices: list[int]
    searched: int
    """How many frames were looked at."""
    example: Pixels
    """The first of the frames."""

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def middle_pixels(self) -> Floats:
        return self.pixels[:, :, 1].reshape(-1, 2)

    @property
    def middle_points_mm(self) -> Floats:
        """Where the phantom and the tracker put each of `middle_pixels`, in the probe's frame."""
        turned = self.wires.middle_points_mm(self.pixels) @ np.swapaxes(self.phantom_to_probe[:, :3, :3], 1, 2)
        return (turned + self.phantom_to_probe[:, None, :3, 3]).reshape(-1, 3)

    def errors_mm(self, image_to_probe: Floats) -> Floats:
        """(N, Ns): the 3D distance between each middle wire and where a calibration puts it."""
        misses = to_world(image_to_probe, self.middle_pixels) - self.middle_points_mm
        errors: Floats = np.linalg.norm(misses, axis=-1).reshape(len(self), -1)
        return errors

    def labellings(self) -> list["Sightings"]:
        """These, and the same spots mirrored, as a probe that was held the other way round would show them."""
        pixels = self.pixels
        return [replace(self, pixels=p) for p in (pixels, pixels[:, :, ::-1], pixels[:, ::-1], pixels[:, ::-1, ::-1])]

    def labelled_for(self, image_to_probe: Floats) -> "Sightings":
        """Only tracking can tell which way round a symmetric phantom was seen."""
        return min(self.labellings(), key=lambda sightings: float(np.median(sightings.errors_mm(image_to_probe))))


@dataclass(frozen=True, kw_only=True, eq=False)
class ProbeCalibration:
    image_to_probe: Floats
    sightings: Sightings
    outliers: Mask
    """(N, Ns): the points that had no say in the result. They still count in `errors_mm`."""

    @property
    def errors_mm(self) -> Floats:
        return self.sightings.errors_mm(self.image_to_probe)

    @property
    def skew_deg(self) -> float:
        """How far the image's axes are from a right angle. The fit is free to skew them, so this tests it."""
        across, down = unit(self.image_to_probe[:3, :2].T)
        return float(np.degrees(np.arcsin(min(abs(across @ down), 1))))


def sight_wires(frames: Iterable[Pixels], phantom_to_probe: Floats, wires: NWires) -> Sightings:
    """Look for the wires in each frame. `phantom_to_probe` is (N, 4, 4), from the tracker."""
    found: dict[int, Floats] = {}
    example = None
    for index, frame in enumerate(progress.track(frames, "Finding wires", len(phantom_to_probe))):
        if (pixels := find_wires(frame, wires)) is not None:
            found[index] = pixels
            example = frame.copy() if example is None else example
    if example is None or len(found) < MIN_FRAMES:
        raise DareError(
            f"All {3 * len(wires)} wires were found in {len(found)} of {len(phantom_to_probe)} tracked frames, and "
            f"{MIN_FRAMES} are needed.\nEach wire must show as a spot of its own. Check depth and gain, and that the "
            "config describes this phantom's wiring."
        )
    return Sightings(
        wires=wires,
        pixels=np.array(list(found.values())),
        phantom_to_probe=phantom_to_probe[list(found)],
        indices=list(found),
        searched=len(phantom_to_probe),
        example=example,
    )


def calibrate_probe(sightings: Sightings) -> ProbeCalibration:
    """The ImageToProbe that brings the middle wires closest to their places. One that cannot be right is refused."""
    _require_spread(sightings)
    result = min(map(_fit, sightings.labellings()), key=lambda fit: float(np.median(fit.errors_mm)))
    error_mm = float(np.median(result.errors_mm))
    if not (error_mm <= MAX_ERROR_MM and result.skew_deg <= MAX_SKEW_DEG):
        across_mm, down_mm = pixel_size_mm(result.image_to_probe)
        raise DareError(
            f"No calibration fits: the best leaves a median error of {error_mm:.1f} mm, with pixels of "
            f"{across_mm:.3f} x {down_mm:.3f} mm that are skewed by {result.skew_deg:.1f} degrees.\n"
            "Check that the config has this phantom's wiring and its present registration (PhantomToReference), "
            "and that images and tracker agree in time (dare calibrate time)."
        )
    return result


def _require_spread(sightings: Sightings) -> None:
    """Points along one line would leave the image free to turn about it, with no error to show for it."""
    width_px = np.linalg.norm(sightings.pixels[:, :, 2] - sightings.pixels[:, :, 0], axis=-1)
    pixel_mm = np.median(sightings.wires.widths_mm / width_px)
    least_variance = np.linalg.eigvalsh(np.cov(sightings.middle_pixels.T))[0]
    if least_variance * pixel_mm**2 < _MIN_SPREAD_MM**2:
        raise DareError(
            "The middle wires stay on one line of the image, which does not fix the calibration.\n"
            "Record again, moving the probe along the wires, sideways and in depth."
        )


def _fit(sightings: Sightings) -> ProbeCalibration:
    """Least distances, which outliers cannot pull far, to find them; then least squares on the rest."""
    points = sightings.middle_points_mm
    pixels = np.column_stack([sightings.middle_pixels, np.ones(len(points))])

    def solve(weights: Floats) -> tuple[Floats, Floats]:
        root = np.sqrt(weights)[:, None]
        solution = np.linalg.lstsq(pixels * root, points * root)[0]
        return solution, np.maximum(np.linalg.norm(pixels @ solution - points, axis=1), 0.01)

    errors_mm = np.ones(len(points))
    for _ in range(30):
        _, errors_mm = solve(1 / errors_mm)
    outliers = errors_mm > _OUTLIER_MEDIANS * np.median(errors_mm)
    matrix = np.eye(4)
    matrix[:3, [0, 1, 3]] = solve(np.where(outliers, 0.0, 1.0))[0].T
    return ProbeCalibration(
        image_to_probe=with_normal(matrix), sightings=sightings, outliers=outliers.reshape(len(sightings), -1)
    )
