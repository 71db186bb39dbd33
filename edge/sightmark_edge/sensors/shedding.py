"""Deciding how much work to leave out, so that a busy or hot device keeps its camera's rate."""

from sightmark_edge.events import Shed
from sightmark_edge.sensors.system import temperature_c

USUAL_HOT_C = 75.0  # a Raspberry Pi slows itself from 80
_WINDOW_S = 1.0
_BUSY, _IDLE = 0.85, 0.45  # shares of the time
_CALM_S, _MAX_CALM_S = 3.0, 60.0
_STEP_C, _MARGIN_C = 5.0, 3.0


class Governor:
    def __init__(self, hot_c: float, now_s: float) -> None:
        self._hot_c = hot_c
        self._level = self._for_load = self._for_heat = 0
        self._busy_s, self._since_s, self._frames = 0.0, now_s, 0
        self._calm_s, self._needed_calm_s = 0.0, _CALM_S

    def note_frame(self, busy_s: float, now_s: float) -> Shed | None:
        """`busy_s` is all that the frame took. Returns a change, if there is one."""
        self._busy_s, self._frames = self._busy_s + busy_s, self._frames + 1
        if (span_s := now_s - self._since_s) < _WINDOW_S or self._frames < 3:
            return None
        self._follow_load(self._busy_s / span_s, span_s)
        self._busy_s, self._since_s, self._frames = 0.0, now_s, 0
        if (celsius := temperature_c()) is not None:
            reached = sum(celsius >= self._hot_c + n * _STEP_C for n in (0, 1))
            not_left = sum(celsius > self._hot_c + n * _STEP_C - _MARGIN_C for n in (0, 1))
            self._for_heat = max(reached, min(self._for_heat, not_left))
        if (level := max(self._for_load, self._for_heat)) == self._level:
            return None
        self._level = level
        return Shed(level, "" if not level else "heat" if level == self._for_heat else "load")

    def _follow_load(self, load: float, span_s: float) -> None:
        self._calm_s = self._calm_s + span_s if load < _IDLE else 0.0
        if load > _BUSY:
            self._for_load = min(self._for_load + 1, 2)
        elif self._for_load and self._calm_s >= self._needed_calm_s:
            self._for_load, self._calm_s = self._for_load - 1, 0.0
            # If the full work is always too much, it is tried less and less often.
            self._needed_calm_s = min(2 * self._needed_calm_s, _MAX_CALM_S)
        elif self._calm_s > _MAX_CALM_S:
            self._needed_calm_s = _CALM_S
