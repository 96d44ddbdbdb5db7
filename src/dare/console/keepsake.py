"""The page's pose, marks and settings, kept for its next window and its next run."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dare.errors import DareError
from dare.output import new_file


class Keepsake:
    """Text that only the page reads. With no `path` it lasts for this run alone."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.text = ""
        if path:
            with suppress(OSError):  # The first run has none.
                self.text = path.read_text("utf-8", errors="replace")

    @classmethod
    def of(cls, inputs: Sequence[Path], folder: Path) -> "Keepsake":
        """The file's name gives away nothing of the inputs' names, which may be a patient's."""
        name = hashlib.sha256(b"\0".join(bytes(path.resolve()) for path in inputs)).hexdigest()[:32]
        return cls(folder / f"{name}.json" if inputs else None)

    def keep(self, text: str) -> None:
        self.text = text
        if self._path:
            try:
                with new_file(self._path, overwrite=True) as draft:
                    draft.write_text(text, "utf-8", errors="replace")
            except DareError as error:
                logging.getLogger(__name__).warning("The pose and settings will not outlast this run. %s", error)
                self._path = None
