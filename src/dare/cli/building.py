"""What a method asks of the way that its recordings are read."""

from typing import Any

from dare.cli.inputs import Reading
from dare.cli.options import parse_settings


def reading_and_options(
    method: str | None, reading: Reading, settings: list[str] | None
) -> tuple[Reading, dict[str, Any]]:
    """With a config, method plus is PLUS: it takes the config's settings, and its clip and fan as the only mask."""
    options = parse_settings(settings)
    if method == "plus" and "config" in reading:
        return {"mask": "config"} | reading, {"config": reading["config"]} | options
    return reading, options
