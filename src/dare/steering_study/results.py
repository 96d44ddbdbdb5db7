"""Medians and paired tests of the steering study's logs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.evaluation.summary import Figures, paired_test
from dare.steering_study.log import LOG_PATTERN, SCRIPTED, RoundResult, SteeringLog
from dare.steering_study.plan import CONDITIONS, ROUND_TRIPS_S, rounds_of

MEASURES = {
    "time_s": "Time, s",
    "path_mm": "Path, mm",
    "turned_deg": "Turned, degrees",
    "error_mm": "Final error, mm",
    "error_deg": "Final error, degrees",
    "mean_force_n": "Mean force, N",
    "peak_force_n": "Peak force, N",
}


def tally_steering(paths: Sequence[Path]) -> Figures:
    """Each participant gives one median for each condition, and the tests pair those. Practice does not count."""
    logs, left_out = _logs(paths)
    if not logs:
        reasons = "".join(f"\n{path}: {reason}" for path, reason in left_out.items())
        raise DareError(f"There is no finished log of `dare study steer` in {', '.join(map(str, paths))}.{reasons}")
    first, *_ = finished = list(logs.values())
    return {
        "operator": first.operator,
        "participants": len(logs),
        "balanced": bool(
            np.ptp(np.bincount([log.participant % len(CONDITIONS) for log in finished], minlength=len(CONDITIONS))) == 0
        ),
        "timed_out": sum(result.timed_out and not result.practice for log in finished for result in log.rounds),
        "measures": {measure: _compare(finished, measure) for measure in MEASURES},
        "counted": [{"participant": log.participant, "file": str(path)} for path, log in logs.items()],
        "left_out": [{"file": str(path), "reason": reason} for path, reason in left_out.items()],
    }


def _logs(paths: Sequence[Path]) -> tuple[dict[Path, SteeringLog], dict[Path, str]]:
    """The finished logs, and why each other file is left out. One that could skew the result is refused."""
    logs: dict[Path, SteeringLog] = {}
    left_out = {}
    for path in paths:
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            if file != path and not file.match(LOG_PATTERN):
                left_out[file] = f"not named {LOG_PATTERN}"
                continue
            log = SteeringLog.read(file)
            if len(log.rounds) != (planned := len(rounds_of(log.participant, log.seed, log.repeats))):
                left_out[file] = f"only {len(log.rounds)} of {planned} rounds are done"
                continue
            for other_file, other in logs.items():
                if other.design != log.design:
                    raise DareError(f"{other_file} is from {other.design}, and {file} from {log.design}.")
                if other.participant == log.participant and other_file != file:
                    raise DareError(f"{other_file} and {file} are both from participant {log.participant}.\nGive one.")
            logs[file] = log
    return logs, left_out


def _compare(logs: list[SteeringLog], measure: str) -> list[Figures]:
    """For each round trip, with the preview against without it."""

    def medians(round_trip_s: float, preview: bool) -> Floats:
        def counts(result: RoundResult) -> bool:
            return not result.practice and (result.round_trip_s, result.preview) == (round_trip_s, preview)

        return np.array([np.median([getattr(each, measure) for each in filter(counts, log.rounds)]) for log in logs])

    rows = []
    for round_trip_s in ROUND_TRIPS_S:
        shown, hidden = medians(round_trip_s, True), medians(round_trip_s, False)
        test = paired_test(shown, hidden)
        rows.append(
            {"round_trip_s": round_trip_s, "with_preview": np.median(shown).item(), "without": np.median(hidden).item()}
            | {name: test[name] for name in ("median_difference", "rank_biserial", "p")}
        )
    corrected = 0.0
    for rank, row in enumerate(sorted(rows, key=lambda row: row["p"])):
        row["p_holm"] = corrected = min(1.0, max(corrected, (len(rows) - rank) * row["p"]))
    return rows


def steering_text(figures: Figures) -> str:
    lines = [f"Participants: {figures['participants']}. Rounds that ran out of time: {figures['timed_out']}."]
    if figures["operator"] == SCRIPTED:
        lines.insert(0, "These logs are a scripted operator's. They test the study, and say nothing about people.")
    if not figures["balanced"]:
        lines.append(f"The order is balanced only over whole sets of {len(CONDITIONS)} consecutive participants.")
    lines += [
        "",
        f"{'Medians':<22}{'Round trip':>10}{'Preview':>10}{'None':>10}{'Difference':>12}{'p':>8}{'p, Holm':>9}",
    ]
    for measure, rows in figures["measures"].items():
        for row in rows:
            title = MEASURES[measure] if row is rows[0] else ""
            lines.append(
                f"{title:<22}{row['round_trip_s']:>8g} s{row['with_preview']:>10.2f}"
                f"{row['without']:>10.2f}{row['median_difference']:>+12.2f}{row['p']:>8.3f}{row['p_holm']:>9.3f}"
            )
    lines += ["", *(f"Counted participant {log['participant']} from {log['file']}" for log in figures["counted"])]
    return "\n".join(lines + [f"Left out {file['file']}: {file['reason']}" for file in figures["left_out"]])
