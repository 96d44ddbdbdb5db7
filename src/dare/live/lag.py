"""Telling that frames queue on their way, without trusting the sender's clock."""

import math

from dare.live.receiver import Frame

_CLOCK_DRIFT = 1e-3
"""Two clocks may run this much apart in rate without it being taken for a growing queue."""


class Lag:
    """How much longer a frame took than the quickest so far. The offset between the two clocks cancels."""

    def __init__(self) -> None:
        self._least_s = math.inf
        self._last: Frame | None = None
        self._connection = 0

    def of(self, frame: Frame, connection: int) -> float:
        """`connection` counts the connections so far. The next may be to a server with another clock."""
        lag_s, last = frame.arrived_s - frame.timestamp_s, self._last
        if last is None or (
            frame.new_pass and (connection != self._connection or frame.timestamp_s < last.timestamp_s)
        ):
            self._least_s, self._connection = lag_s, connection
        else:
            self._least_s = min(lag_s, self._least_s + _CLOCK_DRIFT * (frame.arrived_s - last.arrived_s))
        self._last = frame
        return lag_s - self._least_s
