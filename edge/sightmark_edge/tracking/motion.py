"""Predicting where an object will be in the next frame."""

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

_IDENTITY = np.eye(3)
_CENTRE = np.array([0.5, 0.5, 1.0])
_MEMORY = 0.9
_GYRO_SLACK = 4.0**2  # squared pixels that a biased gyro may cost without losing trust


class Motion:
    """The gyro's rotation, if it has been of help, followed by what it left unexplained."""

    def __init__(self) -> None:
        self._drift: Array | None = None  # per nanosecond, in object coordinates
        self._error_with_gyro = 0.0
        self._error_without_gyro = 0.0

    @property
    def trusts_gyro(self) -> bool:
        """False for wrong axes, and for an object that moves along with the camera."""
        return self._error_with_gyro <= self._error_without_gyro + _GYRO_SLACK

    def predict(self, before: Array, turned: Array | None, span_ns: int) -> Array:
        guess = turned @ before if turned is not None and self.trusts_gyro else before
        if self._drift is None:
            return guess
        return guess @ (_IDENTITY + self._drift * min(span_ns, 100_000_000))

    def observe(self, before: Array, after: Array, turned: Array | None, span_ns: int) -> None:
        if turned is not None:
            rotated = turned @ before
            self._error_with_gyro = _blend(self._error_with_gyro, rotated, after)
            self._error_without_gyro = _blend(self._error_without_gyro, before, after)
            if self.trusts_gyro:
                before = rotated
        change = geometry.invert(before) @ after
        self._drift = (change / np.cbrt(cv2.determinant(change)) - _IDENTITY) / span_ns

    def forget_drift(self) -> None:
        self._drift = None


def _blend(error: float, predicted: Array, actual: Array) -> float:
    (x0, y0, w0), (x1, y1, w1) = (predicted @ _CENTRE).tolist(), (actual @ _CENTRE).tolist()
    miss = (x0 / w0 - x1 / w1) ** 2 + (y0 / w0 - y1 / w1) ** 2
    return _MEMORY * error + (1 - _MEMORY) * miss
