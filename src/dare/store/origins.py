"""Frames that another site recorded. They may come in any order, and more than once."""

from bisect import bisect_right
from dataclasses import dataclass, field
from numbers import Integral

from dare.errors import DareError

MAX_NUMBER = 2**31 - 1
"""Of a frame or a pass."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A frame's identity at the site that recorded it."""

    source: str
    """Names the site's exam."""
    pass_number: int
    number: int
    """It rises from frame to frame, through all passes."""

    def __post_init__(self) -> None:
        for name in ("pass_number", "number"):
            object.__setattr__(self, name, checked_number(getattr(self, name), name))
        if not isinstance(self.source, str):
            raise DareError(f"A frame's source must be text, not {self.source!r}.")


def checked_number(number: object, name: str) -> int:
    if not (isinstance(number, Integral) and 0 <= int(number) <= MAX_NUMBER):
        raise DareError(f"{name} must be a whole number from 0 to {MAX_NUMBER:,}, not {number!r}.")
    return int(number)


@dataclass
class Receipts:
    """What has come from one source, and which of the exam's passes its frames belong in."""

    lossy: dict[int, float] = field(default_factory=dict)
    """For each frame's number, the `LOSSY` value of its best copy."""
    _newest_number: int = -1
    _newest_pass: int = 0
    _offsets: list[tuple[int, int]] = field(default_factory=list)
    """(number, offset): from that frame on, the exam's pass is the source's plus the offset."""

    def wants(self, origin: Origin, lossy: float) -> bool:
        return origin.number not in self.lossy or lossy < self.lossy[origin.number]

    def pass_for(self, origin: Origin, open_pass: int | None, free_pass: int) -> int:
        """`open_pass` is the exam's last, unless that was dropped, and `free_pass` is the first that is unused.

        Passes that the source skips keep their numbers free, as their frames may still come.
        """
        index = bisect_right(self._offsets, origin.number, key=lambda entry: entry[0]) - 1
        is_late = origin.number <= self._newest_number
        if self._offsets and (is_late or self._newest_pass + self._offsets[-1][1] == open_pass):
            pass_id = origin.pass_number + self._offsets[index][1]
        else:
            pass_id = free_pass + origin.pass_number - self._newest_pass
        if origin.pass_number > self._newest_pass if is_late else origin.pass_number < self._newest_pass:
            raise DareError(f"Frame {origin.number} cannot be in pass {origin.pass_number}: passes follow each other.")
        return checked_number(pass_id, "A pass's number")

    def note(self, origin: Origin, pass_id: int, lossy: float) -> None:
        self.lossy[origin.number] = lossy
        if origin.number > self._newest_number:
            offset = pass_id - origin.pass_number
            if not self._offsets or self._offsets[-1][1] != offset:
                self._offsets.append((self._newest_number + 1, offset))
            self._newest_number, self._newest_pass = origin.number, origin.pass_number
