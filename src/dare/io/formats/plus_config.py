"""Moved to dare.plus_config. This goes once its last importers have followed."""

from pathlib import Path
from xml.etree import ElementTree

from dare.plus_config import ConfigElement, PlusConfig, read_config

__all__ = ["PlusConfig", "numbers", "read_config"]


def numbers(path: Path, element: ElementTree.Element, name: str, count: int) -> list[float] | None:
    return ConfigElement(path, element).numbers(name, count, []) or None
