"""ROS 2 and ROS 1 bags: their topics and messages. `rosbags` does the decoding, so no ROS need be installed."""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from dare.arrays import Floats
from dare.errors import DareError
from dare.io.limits import MAX_FRAMES, readable


class Bag:
    def __init__(self, path: Path, reader: AnyReader) -> None:
        self.name, self._reader = path.resolve().name, reader
        self.unstamped: set[str] = set()
        """The topics whose headers had no time, so that the time of recording stood in."""

    def topics(self, *kinds: str) -> list[str]:
        """Those with messages of these types, such as "Image". With no type, all."""
        used = [each for each in self._reader.connections if each.msgcount]
        return sorted({each.topic for each in used if not kinds or each.msgtype.rpartition("/")[2] in kinds})

    def count(self, topic: str) -> int:
        return sum(each.msgcount for each in self._reader.connections if each.topic == topic)

    def choose(self, candidates: list[str], wanted: str | None, holding: str, flag: str) -> str | None:
        """The topic that the user names, or the only one. None if there is none and none was asked for."""
        named = [topic for topic in candidates if wanted is None or topic.strip("/") == wanted.strip("/")]
        if len(named) == 1 or not (named or wanted):
            return named[0] if named else None
        found = f"no topic {wanted} with {holding}" if wanted else f"{len(named)} topics with {holding}"
        advice = f"Choose with {flag}: {', '.join(candidates)}." if candidates else self.listing()
        raise DareError(f"{self.name} has {found}.\n{advice}")

    def listing(self) -> str:
        return f"Its topics are: {', '.join(self.topics()) or 'none'}."

    def raw(self, topics: Iterable[str], start_ns: int | None = None) -> Iterator[tuple[Any, int, bytes]]:
        """(connection, time of recording, bytes), in the order of recording."""
        wanted = set(topics)
        connections = [each for each in self._reader.connections if each.topic in wanted]
        return self._reader.messages(connections, start_ns) if connections else iter(())

    def decode(self, connection: Any, data: bytes) -> Any:
        return self._reader.deserialize(data, connection.msgtype)

    def messages(self, topics: Iterable[str]) -> Iterator[tuple[str, int, Any]]:
        """(topic, time of recording, message)"""
        return ((each.topic, recorded_ns, self.decode(each, data)) for each, recorded_ns, data in self.raw(topics))

    def time_s(self, topic: str, recorded_ns: int, message: Any) -> float:
        stamp = message.header.stamp
        if stamp.sec or stamp.nanosec:
            return float(stamp.sec + stamp.nanosec / 1e9)
        self.unstamped.add(topic)
        return recorded_ns / 1e9


class TimedRows:
    """Rows of a time and a few numbers, as they are read."""

    def __init__(self, what: str, width: int) -> None:
        self._what, self._width, self._numbers = what, 1 + width, array("d")

    def add(self, time_s: float, *numbers: float) -> None:
        if len(self._numbers) >= MAX_FRAMES * self._width:
            raise DareError(f"{self._what} has more than {MAX_FRAMES:,} messages, the limit.\nSplit the bag.")
        self._numbers.extend((time_s, *numbers))

    @property
    def table(self) -> Floats:
        return np.asarray(self._numbers).reshape(-1, self._width)


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    # On a damaged bag, rosbags passes on whatever SQLite, a decompressor or a wild length raises.
    # Bags from before ROS 2 Iron do not hold their messages' definitions.
    with readable(path, Exception), AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        yield Bag(path, reader)
