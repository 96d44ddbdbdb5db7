"""How fast the site may send. TCP would fill every buffer on the way, and the live image would wait behind them.

So the site sends a little below the link's rate, which it works out from when its messages arrive. Nothing here
touches the network or reads a clock.
"""

import math
from collections import deque
from dataclasses import dataclass

BEAT_S = 0.1
"""The site sends a small message this often, so that the empty link is always being timed."""
PADDING_BYTES = 10_000
"""With the greeting, it fits in the packets that a new TCP connection may send at once."""

_MBIT = 1e6 / 8
_FIRST_GUESS, _FIRST_RATES, _RATES = 1 * _MBIT, (0.3 * _MBIT, 6 * _MBIT), (0.05 * _MBIT, 200 * _MBIT)
_USED_SHARE = 0.9
_SMALL_BYTES = 400
"""A message below this takes no time to speak of, and its trip is the link's own delay."""
_TIMED_TRIPS = 60
"""The delay is the least of this many trips. They outlast any stall that the connection survives."""
_CLOCK_DRIFT = 1e-4
_QUEUE_S, _LASTING_S = 0.05, 0.2
"""A queue this long that lasts this long means that the rate is too high. One that clears was a lost packet."""
_ROUND_S = 0.25
"""The rate is raised at most this often, and at most once a round trip."""
_GROWTH, _CREEP = 2.0, 1.04
"""The largest step up, and the step that is taken even if no room was seen."""
_WARY_GROWTH, _WARY_S = 1.25, 10.0
"""The largest step up for this long after a step down."""
_DEEPEST_CUT = 0.5
"""Of one step down. While the queue lasts, more follow."""
_TIMER_S = 0.002
"""No time is measured more finely than this."""


@dataclass(slots=True)
class _Sent:
    at_s: float
    size: int
    through_s: float
    """When it should have passed the bottleneck."""


@dataclass(slots=True)
class _Tally:
    """What has arrived since some moment."""

    since_s: float
    size: int = 0
    busy_s: float = 0.0
    """How long the link worked on it."""

    def add(self, size: int, busy_s: float) -> None:
        self.size, self.busy_s = self.size + size, self.busy_s + busy_s

    @property
    def bytes_per_s(self) -> float:
        return self.size / (self.busy_s + _TIMER_S)


class Clocks:
    """The link's delay, and the offset between the two ends' monotonic clocks, as NTP finds it."""

    def __init__(self) -> None:
        self.round_trip_s = math.inf
        self.outward_s = math.inf
        """The least that a message's time of arrival there exceeds its time of sending here."""
        self.offset_s = 0.0
        """Their clock minus ours, from the quickest trip. It is off by half the difference of the two directions."""
        self._trips: deque[tuple[float, float]] = deque(maxlen=_TIMED_TRIPS)
        self._best_trip_s, self._best_at_s = math.inf, 0.0

    def add_trip(self, sent_s: float, arrived_s: float, back_s: float) -> None:
        trip_s = back_s - sent_s
        self._trips.append((trip_s, arrived_s - sent_s))
        self.round_trip_s, self.outward_s = map(min, zip(*self._trips, strict=True))
        if trip_s <= self._best_trip_s + _CLOCK_DRIFT * (back_s - self._best_at_s):
            self._best_trip_s, self._best_at_s = trip_s, back_s
            self.offset_s = arrived_s - sent_s - trip_s / 2


class Pacer:
    """For one connection. Tell it of each message as it is sent, and of each receipt."""

    def __init__(self) -> None:
        self.clocks = Clocks()
        self.free_s = -math.inf
        """When all that has been sent will have passed the bottleneck."""
        self._capacity = _FIRST_GUESS
        self._in_flight: deque[_Sent] = deque()
        self._last_arrival_s = -math.inf
        self._round: _Tally | None = None
        self._queued: list[tuple[float, int]] = []
        """(time that the link worked on it, size) of each message since the last that was on time."""
        self._unanswered_bytes = 0
        self._slowed_s = -math.inf

    @property
    def bytes_per_s(self) -> float:
        """What may be sent."""
        return _USED_SHARE * self._capacity

    @property
    def unanswered(self) -> int:
        return len(self._in_flight)

    def overdue_s(self, now_s: float) -> float:
        """How late the next receipt is. Negative if it is not due yet."""
        return now_s - self._in_flight[0].through_s - self.clocks.round_trip_s if self._in_flight else -math.inf

    def sent(self, size: int, now_s: float) -> None:
        self.free_s = max(self.free_s, now_s) + size / self.bytes_per_s
        self._in_flight.append(_Sent(now_s, size, self.free_s))
        self._unanswered_bytes += size

    def answered(self, arrived_s: float, now_s: float) -> None:
        """`arrived_s` is by the other end's clock."""
        message = self._in_flight.popleft()
        self._unanswered_bytes -= message.size
        if message.size < _SMALL_BYTES or self.clocks.round_trip_s == math.inf:
            self.clocks.add_trip(message.at_s, arrived_s, now_s)
        earliest_s = message.at_s + self.clocks.outward_s
        busy_s = max(0.0, arrived_s - max(earliest_s, self._last_arrival_s))
        self._last_arrival_s = arrived_s
        if self._round is None:
            if message.size >= _SMALL_BYTES:
                self._capacity = _within(message.size / (busy_s + _TIMER_S), _FIRST_RATES)
                self._round = _Tally(now_s)
        elif arrived_s - earliest_s - message.size / self._capacity > _QUEUE_S:
            self._queued.append((busy_s, message.size))
            self._slow_down(now_s)
        else:
            self._queued.clear()
            if message.size >= _SMALL_BYTES:
                self._round.add(message.size, busy_s)
                self._speed_up(self._round, now_s)
        self.free_s = min(self.free_s, now_s + self._unanswered_bytes / self.bytes_per_s)

    def _slow_down(self, now_s: float) -> None:
        # The slowest message may have waited for a lost packet, which says nothing of the rate.
        others = sorted(self._queued)[:-1]
        busy_s, size = sum(busy_s for busy_s, _ in others), sum(size for _, size in others)
        # If only small messages are late, the delay has grown, and no queue of ours is to blame.
        if busy_s >= _LASTING_S and any(size >= _SMALL_BYTES for _, size in self._queued):
            # With a queue before it, the link delivers at its full rate.
            self._approach(size / busy_s, _DEEPEST_CUT, 1)
            self.free_s = now_s - self.clocks.round_trip_s
            for sent in self._in_flight:
                sent.through_s = self.free_s = self.free_s + sent.size / self._capacity
            self._round, self._slowed_s = _Tally(now_s), now_s
            self._queued.clear()

    def _speed_up(self, tally: _Tally, now_s: float) -> None:
        lasted_s = now_s - tally.since_s
        if lasted_s < max(_ROUND_S, self.clocks.round_trip_s):
            return
        used = tally.size / lasted_s / self.bytes_per_s
        # A burst may pass faster than the link could keep up, so the rate grows by steps, and only while it is used.
        if used > 0.4:
            most = _WARY_GROWTH if now_s < self._slowed_s + _WARY_S else _GROWTH
            # TCP paces by what it has seen delivered, so it finds more room only if it is offered more.
            least = _CREEP if used > 0.9 else 1.0
            self._approach(tally.bytes_per_s, least, most)
        self._round = _Tally(now_s)

    def _approach(self, measured: float, least_factor: float, most_factor: float) -> None:
        self._capacity = _within(
            self._capacity * _within(measured / self._capacity, (least_factor, most_factor)), _RATES
        )


def _within(value: float, bounds: tuple[float, float]) -> float:
    return min(max(value, bounds[0]), bounds[1])
