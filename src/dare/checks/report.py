"""A diagnosis as text."""

from collections.abc import Iterable, Iterator
from typing import Any

from dare.checks.examine import Diagnosis
from dare.memory import describe_bytes

Line = tuple[str, str]
_TWO_BREATHS_S = 10.0


def as_text(diagnosis: Diagnosis) -> str:
    """Everything but the errors, which the command reports as it ends."""
    blocks = [_block(f"{facts['name']} ({facts['format']})", _pass_lines(facts)) for facts in diagnosis.passes]
    if diagnosis.totals:
        blocks.append(_block("As an exam", _total_lines(diagnosis.totals)))
    found = [finding for finding in diagnosis.findings if finding.grade != "error"]
    blocks += [f"{each.grade.upper()} ({each.subject}): {each.problem}\n  Fix: {each.fix}" for each in found]
    return "\n\n".join(blocks if diagnosis.findings else [*blocks, "No problem found."])


def _block(title: str, lines: Iterable[Line]) -> str:
    return "\n".join([title, *(f"  {name:<16}{text}" for name, text in lines)])


def _box(extent_mm: list[float]) -> str:
    return " x ".join(f"{side:.1f}" for side in extent_mm) + " mm"


def _pass_lines(facts: dict[str, Any]) -> Iterator[Line]:
    if "frames" in facts:
        yield "Frames", f"{facts['frames']:,} of {facts['shape'][1]} x {facts['shape'][0]} pixels"
    if "pixel_mm" not in facts:
        yield from [("Picture", facts["picture"])] if "picture" in facts else []
        yield from (("Transform", f"{name}, {valid:,} valid") for name, valid in facts["transforms"].items())
        return
    if "invalid_reasons" in facts:
        yield "Invalid frames", ", ".join(f"{n:,} with {why}" for why, n in facts["invalid_reasons"].items()) or "none"
    yield "Rate", f"{facts['rate_hz']:.1f} Hz, for {facts['duration_s']:.1f} s" if facts["rate_hz"] else "not known"
    yield "Pixel size", "{:.4g} x {:.4g} mm".format(*facts["pixel_mm"])
    bounds = "columns {left}-{right}, rows {top}-{bottom}".format(**facts["picture_bounds"])
    yield "Picture", f"{facts['picture']}, {bounds} ({facts['picture_share']:.0%} of the frame)"
    yield "Probe", facts["probe"]
    yield "Extent", _box(facts["extent_mm"])
    yield "Frame gaps", f"{facts['median_gap_mm']:.2f} mm median, {facts['largest_gap_mm']:.2f} mm largest"
    yield "Directions", f"beams span {facts['beam_spread_deg']:.1f} degrees, normals {facts['normal_spread_deg']:.1f}"
    if "chain" in facts:
        yield "Transform chain", facts["chain"]
    if facts.get("poses_joined_by"):
        yield "Poses joined by", facts["poses_joined_by"]


def _breathing(figures: dict[str, float] | None, longest_pass_s: float) -> str:
    if figures:
        return "{per_minute:.0f} a minute; organs slide {size_mm:.1f} mm, below {wall_mm:.0f} mm".format(**figures)
    if longest_pass_s < _TWO_BREATHS_S:
        return f"not known: no pass is timed to last {_TWO_BREATHS_S:g} s, which is too short to tell it from anatomy"
    return "none found"


def _total_lines(totals: dict[str, Any]) -> Iterator[Line]:
    yield "Frames", f"{totals['frames']:,}, which take {describe_bytes(totals['frame_bytes'])} in memory or on disk"
    yield "Extent", _box(totals["extent_mm"])
    yield "Directions", f"beams span {totals['beam_spread_deg']:.1f} degrees"
    if "breathing" in totals:
        yield "Breathing", _breathing(totals["breathing"], totals["longest_pass_s"])
        yield (
            "Softness",
            f"{totals['softness']:.2f}, where 0 is rigid or not known, and at 1 the skin follows the probe",
        )
    needs = {
        name: "too much" if size is None else describe_bytes(size) for name, size in totals["method_bytes"].items()
    }
    yield "Further memory", ", ".join(f"{name} {size}" for name, size in needs.items())
