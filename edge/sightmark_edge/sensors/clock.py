"""Putting a device's stamps, or just its count of samples, on this machine's monotonic clock."""

import statistics
from collections import deque

from sightmark_edge.events import MILLISECOND, SECOND

_BLOCK_NS = 400 * MILLISECOND
_BLOCKS = 40
_JUMP_NS = 100 * MILLISECOND  # a larger error is not worked off gradually
_LEAST_STEP_NS = 1000


class Clock:
    """A reading can arrive late but never early, so the earliest arrivals show the true line.

    The line's slope is learnt, since a microcontroller's clock can be half a percent out, and
    `tick_ns` is None where not even its rough value is known. Stamps always rise.
    """

    def __init__(self, tick_ns: float | None = 1.0, may_be_ours: bool = False) -> None:
        self._nominal = self._rate = tick_ns
        self._may_be_ours = may_be_ours
        self._last: tuple[float, int, int] | None = None  # its ticks, stamp and arrival
        self._block_ns = 0
        self._best: tuple[float, float, int] | None = None  # lateness, ticks and arrival
        self._earlier: tuple[float, int] | None = None  # the best of the block before
        self._slopes: deque[float] = deque(maxlen=_BLOCKS)
        self._owed_ns = 0.0

    def stamp(self, ticks: float, arrival_ns: int) -> int:
        if self._may_be_ours and 0 <= arrival_ns - ticks < SECOND:
            return int(ticks)
        if self._last is None:
            self._last, self._block_ns = (ticks, arrival_ns, arrival_ns), arrival_ns
            return arrival_ns
        if arrival_ns - self._block_ns > _BLOCK_NS:
            self._end_block(arrival_ns)
        last_ticks, last_ns, last_arrival_ns = self._last
        if ticks < last_ticks:  # it was restarted, or its counter wrapped
            self._best = self._earlier = None
        if ticks < last_ticks or self._rate is None:
            step_ns = float(arrival_ns - last_arrival_ns)
        else:
            step_ns = (ticks - last_ticks) * self._rate
        paid_ns = self._owed_ns * (1 if self._owed_ns > _JUMP_NS else min(step_ns / _BLOCK_NS, 1))
        self._owed_ns -= paid_ns
        expected_ns = last_ns + round(min(step_ns + paid_ns, 1e18))
        if expected_ns > arrival_ns:
            self._owed_ns = 0.0
        t_ns = max(min(expected_ns, arrival_ns), last_ns + _LEAST_STEP_NS)
        lateness = arrival_ns - t_ns - self._owed_ns
        if self._best is None or lateness <= self._best[0]:
            self._best = lateness, ticks, arrival_ns
        self._last = ticks, t_ns, arrival_ns
        return t_ns

    def _end_block(self, now_ns: int) -> None:
        best, self._best, self._block_ns = self._best, None, now_ns
        if best is None:
            return
        lateness, ticks, arrival_ns = best
        self._owed_ns = max(self._owed_ns + lateness, 0)
        if self._earlier is None or arrival_ns - self._earlier[1] > _BLOCK_NS / 2:
            if self._earlier is not None and ticks > self._earlier[0]:
                self._slopes.append((arrival_ns - self._earlier[1]) / (ticks - self._earlier[0]))
            self._earlier = ticks, arrival_ns
        if self._slopes and self._nominal is None:
            self._rate = statistics.median(self._slopes)
        elif self._nominal is not None:
            self._rate = statistics.median([*self._slopes, *[self._nominal] * 4])
