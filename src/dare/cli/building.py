"""How the options for reading recordings bear on a method, and on exams."""

from pathlib import Path
from typing import Any

from dare.cli.inputs import Reading
from dare.cli.options import parse_settings
from dare.errors import DareError


def reading_and_options(
    inputs: list[Path], method: str | None, reading: Reading, settings: list[str] | None
) -> tuple[Reading, dict[str, Any]]:
    """With a config, method plus is PLUS: it takes the config's settings, and its clip and fan as the only mask."""
    options = parse_settings(settings)
    is_plus = method == "plus" and "config" in reading
    refuse_unread(inputs, {name: value for name, value in reading.items() if not (is_plus and name == "config")})
    if is_plus:
        return {"mask": "config"} | reading, {"config": reading["config"]} | options
    return reading, options


def refuse_unread(inputs: list[Path], reading: Reading) -> None:
    """Refuse options that would be ignored, or a user would believe an exam to be masked or calibrated anew."""
    from dare.store.exam import is_exam

    if reading and all(map(is_exam, inputs)):
        raise DareError(
            f"--{next(iter(reading)).replace('_', '-')} says how to read a recording, and {inputs[0]} is an exam, "
            "whose masks and poses are settled.\nLeave it out, or give the recording that the exam was made from."
        )
