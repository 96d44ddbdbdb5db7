"""What methods derive from an exam and would rather not derive again. Whatever is missing or damaged is made anew."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from dare.arrays import Array
from dare.errors import DareError

Arrays = Mapping[str, Array]
Loader = Callable[[], Arrays | None]
"""Gives cached arrays, or None if they are damaged."""


class DerivedData:
    """The cache of one exam. Any thread may use it.

    A `name` says what was derived, and its `key` all that this depends on. A name keeps only its last key.
    """

    def __init__(self) -> None:
        self.write: Callable[[str, str, Arrays], None] | None = None
        """While the exam is being recorded, this puts arrays in its file."""
        self._entries: dict[str, tuple[str, Loader]] = {}

    def get(self, name: str, key: str) -> Arrays | None:
        """Do not write to the arrays."""
        known_key, load = self._entries.get(name, (None, None))
        return load() if load and known_key == key else None

    def put(self, name: str, key: str, arrays: Arrays) -> None:
        """Keep arrays of numbers."""
        if write := self.write:
            with suppress(OSError, DareError):  # A full disk is reported with the next frame, which does matter.
                write(name, key, arrays)
        self.refer(name, key, lambda: arrays)

    def refer(self, name: str, key: str, load: Loader) -> None:
        """Note where some arrays can be had."""
        self._entries[name] = key, load

    def copy_to(self, other: "DerivedData") -> None:
        for name, (key, load) in self._entries.copy().items():
            if arrays := load():
                other.put(name, key, arrays)
