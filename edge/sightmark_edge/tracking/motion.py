"""Predicting where an object will be in the next frame."""

import math

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

_IDENTITY = np.eye(3)
_MEMORY = 0.9
_GYRO_SLACK = 4.0**2  # squared pixels that a biased gyro may cost without losing trust
_NOISE = 0.6**2
_AT_REST = 4.0**2
_MAX_DRIFT_NS = 100_000_000
_DRIFT_KEPT = 0.85  # a hand's motion changes too quickly to carry all of it forward


class Motion:
    """The gyro's rotation, if it has been of help, followed by what it left unexplained."""

    def __init__(self) -> None:
        self._drift: Array | None = None  # per nanosecond, in object coordinates
        self._error_with_gyro = 0.0
        self._error_without_gyro = 0.0

    @property
    def trusts_gyro(self) -> bool:
        """False for wrong axes, and for an object that turns along with the camera, as on a bus."""
        return self._error_with_gyro <= self._error_without_gyro + _GYRO_SLACK

    @property
    def stands_still(self) -> bool:
        """Whether the camera's rotation has explained all of the object's motion."""
        return self.trusts_gyro and self._error_with_gyro < _AT_REST

    def predict(self, before: Array, turned: Array | None, span_ns: int) -> Array:
        guess = turned @ before if turned is not None and self.trusts_gyro else before
        if self._drift is None:
            return guess
        return guess @ (_IDENTITY + self._drift * min(span_ns, _MAX_DRIFT_NS))

    def observe(
        self, before: Array, after: Array, turned: Array | None, span_ns: int, is_certain: bool
    ) -> None:
        if turned is not None:
            rotated = turned @ before
            if is_certain:
                self._error_with_gyro = _blend(self._error_with_gyro, rotated, after)
                self._error_without_gyro = _blend(self._error_without_gyro, before, after)
            if self.trusts_gyro:
                before = rotated
        change = geometry.invert(before) @ after
        change /= math.cbrt(cv2.determinant(change))
        change -= _IDENTITY
        # Carrying mere noise forward would make a still outline wander.
        moved = (cv2.norm(change) * geometry.local_scale(after, 0.5, 0.5)) ** 2
        self._drift = change * (_DRIFT_KEPT * moved / (moved + _NOISE) / span_ns)

    def forget_drift(self) -> None:
        self._drift = None

    def forget_gyro_record(self) -> None:
        """The gyro was calibrated anew, so its past errors say nothing."""
        self._error_with_gyro = min(self._error_with_gyro, self._error_without_gyro)


def _blend(error: float, predicted: Array, actual: Array) -> float:
    miss = math.dist(geometry.centre(predicted), geometry.centre(actual)) ** 2
    return _MEMORY * error + (1 - _MEMORY) * miss
