"""What is wrong, how much it matters, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dare.alignment.passes import Misfit
from dare.checks.figures import DROPOUT_MM, Figures
from dare.io.recording import Recording
from dare.memory import available_bytes, describe_bytes

GRADES = ("error", "warning", "note")
_ONE_DIRECTION_DEG = 10.0
_WANDER_MM = 4.0


@dataclass(frozen=True)
class Finding:
    grade: Literal["error", "warning", "note"]
    """An error stops the work, a warning spoils previews, and a note is worth a look."""
    subject: str
    problem: str
    fix: str


def of_geometry(name: str, figures: Figures) -> Iterator[Finding]:
    if dropouts := figures.dropouts_after:
        where = ", ".join(map(str, dropouts[:5])) + ", ..." * (len(dropouts) > 5)
        yield Finding(
            "warning",
            name,
            f"Frames lie more than {DROPOUT_MM:g} mm apart, and up to {figures.largest_gap_mm:.1f} mm, after frame "
            f"{where}. Previews may be blank there.",
            "Sweep those places again, more slowly and with the probe in the tracker's view.",
        )
    if figures.median_gap_mm > 1:
        yield Finding(
            "warning",
            name,
            f"Frames lie {figures.median_gap_mm:.1f} mm apart, so previews across them will be blurred.",
            "Sweep more slowly, or record more frames a second. Below 0.5 mm is good.",
        )
    if figures.frames > 1 and figures.travel_mm < 10:
        yield Finding(
            "warning",
            name,
            f"The picture moves only {figures.travel_mm:.2f} mm in the whole sweep.",
            "If the probe moved further, the poses are in cm or inches (--length-unit), or of another tool (--tool).",
        )
    if abs(figures.axis_angle_deg - 90) > 5:
        yield Finding(
            "warning",
            name,
            f"The image's axes are {figures.axis_angle_deg:.1f} degrees apart, not 90, which shears every preview.",
            "Calibrate again, with `dare calibrate probe`.",
        )
    if max(figures.pixel_mm) > 1.25 * min(figures.pixel_mm) or max(figures.pixel_mm) >= 0.95:
        yield Finding(
            "warning",
            name,
            f"Pixels are {figures.pixel_mm[0]:.3g} x {figures.pixel_mm[1]:.3g} mm. Scanners make them nearly square, "
            "and below 1 mm.",
            "Check that the calibration carries the pixel size, for this depth setting.",
        )
    if figures.time_reversals:
        yield Finding(
            "note",
            name,
            f"The time fails to advance at {figures.time_reversals} of {figures.frames} frames.",
            "Export the times with more digits: a spreadsheet rounds long numbers.",
        )


def of_unusable(name: str, counts: dict[str, int], total: int) -> Iterator[Finding]:
    if counts:
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in counts.items())
        yield Finding(
            "warning",
            name,
            f"Of {total:,} frames, previews leave out {reasons}.",
            "If previews have a gap there, sweep it again, unfrozen, on the skin and in the tracker's view.",
        )


def of_reading(name: str, recording: Recording) -> Iterator[Finding]:
    if lost := sum(recording.left_out.values()):
        yield Finding(
            "warning" if lost > 0.05 * recording.footage.count else "note",
            name,
            f"Left out: {lost} of {recording.footage.count} frames.",
            "Keep the probe and the reference in the tracker's view, and record poses for as long as frames.",
        )
    if recording.picture.has_text:
        yield Finding(
            "note",
            name,
            "The frames are screen grabs with burnt-in text, which is masked.",
            "Check with --picture that no name is left, and if one is, pass your own --mask.",
        )
    for doubt in recording.doubts:
        problem, _, fix = doubt.partition(". If not")
        yield Finding("note", name, f"{problem}.", f"If not{fix}")


def of_misfits(misfits: list[Misfit]) -> Iterator[Finding]:
    for misfit in misfits:
        drop = f"--drop-pass {misfit.pass_id}"
        fixes = {
            "jump": "The patient or the reference marker moved. `dare reconstruct --align` corrects the shift.",
            "mirrored": "The scanner's left-right flip was changed, or the probe was turned round in its holder. "
            "`dare reconstruct --align` turns the pass back.",
            "moved": f"If the patient moved, reconstruct with --align or {drop}. If not, check the calibration "
            "(`dare calibrate probe`) and the time offset (`dare calibrate time`).",
            "differs": f"Check that it is of the same patient and place, or reconstruct with {drop}.",
        }
        yield Finding("warning", "exam", misfit.describe(), fixes[misfit.kind])


def of_unclear_breathing(pass_id: int, wander_mm: float) -> Iterator[Finding]:
    if wander_mm >= _WANDER_MM:
        yield Finding(
            "note",
            "exam",
            f"In pass {pass_id}, deep structures wander by {wander_mm:.0f} mm under the shallow ones. The sweep is too "
            "fast to tell breathing from anatomy, so if it was breathing, organs will look bent.",
            "Sweep steadily for three breaths or more, at up to 5 mm/s, or in one held breath.",
        )


TOO_LARGE_TO_COMPARE = Finding(
    "note",
    "exam",
    "The frames were not checked for a patient who moved or breathed, as that would hold them in memory.",
    "Run `dare reconstruct`, and then `dare info` on the exam.",
)


def of_exam(beam_spread_deg: float, memory_bytes: dict[str, int | None]) -> Iterator[Finding]:
    if beam_spread_deg < _ONE_DIRECTION_DEG:
        yield Finding(
            "note",
            "exam",
            f"All beams lie within {beam_spread_deg:.1f} degrees, so previews show tissue from one direction only.",
            "Add passes with the probe tilted by 15 to 20 degrees.",
        )
    free = available_bytes()
    for method, needed in memory_bytes.items():
        if needed is None or needed > 0.8 * free:
            amount = "more than it can index" if needed is None else describe_bytes(needed)
            yield Finding(
                "warning",
                "exam",
                f"The method {method} would need {amount}, and {describe_bytes(free)} of memory is free.",
                "Use the method adaptive, or larger voxels.",
            )
