"""How the options for reading recordings bear on a method, and on exams."""

from collections.abc import Collection
from dataclasses import replace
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
    if method != "plus" or reading.config is None:
        refuse_unread(inputs, reading)
        return reading, options
    refuse_unread(inputs, reading, used_otherwise=["config"])
    mask = "config" if reading.mask is None else reading.mask
    return replace(reading, mask=mask), {"config": reading.config} | options


def refuse_unread(inputs: list[Path], reading: Reading, used_otherwise: Collection[str] = ()) -> None:
    """Refuse options that would be ignored, or a user would believe an exam to be masked or calibrated anew."""
    from dare.io.options import flag
    from dare.store.exam import is_exam

    unread = [flag(name) for name in reading.given if name not in used_otherwise]
    if unread and not inputs:
        raise DareError(f"{unread[0]} says how to read a recording, and none is named.\nLeave it out, or name one.")
    if unread and all(map(is_exam, inputs)):
        raise DareError(
            f"{unread[0]} says how to read a recording, and {inputs[0]} is an exam, whose masks and poses are "
            "settled.\nLeave it out, or give the recording that the exam was made from."
        )
