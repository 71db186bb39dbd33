"""The heading from a magnetometer, ignoring fields that are not the Earth's."""

import math
from dataclasses import dataclass

from sightmark_protocol.geometry import Array

_TAU_S = 9.0
_MAX_STRENGTH_CHANGE = 0.1
_MAX_DIP_CHANGE = math.radians(10)
_CALM_S = 0.5  # after a disturbance
# A field that stays the same while the device turns is not that of a magnet fixed to the device.
_TURNING_TO_ADOPT_S = 20.0


@dataclass
class _Field:
    strength: float
    dip: float
    turning_s: float = 0.0

    def absorbs(self, strength: float, dip: float, span_s: float) -> bool:
        """Whether a reading is this field, which then follows it slowly."""
        if abs(strength - self.strength) > _MAX_STRENGTH_CHANGE * self.strength:
            return False
        if abs(dip - self.dip) > _MAX_DIP_CHANGE:
            return False
        self.strength += (strength - self.strength) * span_s / 20
        self.dip += (dip - self.dip) * span_s / 20
        return True


class Heading:
    def __init__(self) -> None:
        self.angle = 0.0  # about the vertical, that brings the field onto the y axis
        self._earth: _Field | None = None
        self._candidate: _Field | None = None
        self._calm_s = _CALM_S
        self._averaged_s = 0.0

    @property
    def is_disturbed(self) -> bool:
        return self._calm_s < _CALM_S

    def observe(self, level_field: Array, span_s: float, is_turning: bool) -> None:
        x, y, z = level_field.tolist()
        strength, dip = math.hypot(x, y, z), math.atan2(-z, math.hypot(x, y))
        self._earth = self._earth or _Field(strength, dip)
        self._calm_s = self._calm_s + span_s if self._earth.absorbs(strength, dip, span_s) else 0.0
        if self._candidate is None or not self._candidate.absorbs(strength, dip, span_s):
            self._candidate = _Field(strength, dip)
        self._candidate.turning_s += span_s * is_turning
        if self.is_disturbed and self._candidate.turning_s > _TURNING_TO_ADOPT_S:
            self._earth, self._candidate, self._calm_s = self._candidate, None, _CALM_S
        if not self.is_disturbed:
            self._averaged_s = min(self._averaged_s + span_s, _TAU_S)
            error = math.remainder(math.atan2(x, y) - self.angle, math.tau)
            self.angle += error * span_s / self._averaged_s
