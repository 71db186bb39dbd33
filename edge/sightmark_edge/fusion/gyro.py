"""Integrating the gyro between frames."""

import math
from collections import deque

import cv2
import numpy as np

from sightmark_edge.calibration import Calibration
from sightmark_edge.events import MILLISECOND, SECOND, ImuSample, Vector
from sightmark_protocol.geometry import Array

_MAX_GAP_NS = 150 * MILLISECOND  # a rate is not trusted further than this from its sample
_MAX_SAMPLES = 200_000


class Gyro:
    def __init__(self, calibration: Calibration) -> None:
        self._cam_from_imu = np.asarray(calibration.cam_from_imu, float)
        self._offset_ns = calibration.imu_offset_ns
        self._samples: deque[tuple[int, Vector]] = deque(maxlen=_MAX_SAMPLES)

    def add(self, sample: ImuSample) -> None:
        t_ns = sample.t_ns - self._offset_ns
        if math.isfinite(sum(sample.gyro)) and (not self._samples or t_ns > self._samples[-1][0]):
            self._samples.append((t_ns, sample.gyro))

    def end_from_start(self, start_ns: int, end_ns: int) -> Array | None:
        """The rotation between the camera's axes at two times, or None without samples for it.

        Samples from before `start_ns` are forgotten.
        """
        samples = self._samples
        while len(samples) > 1 and samples[1][0] <= start_ns:
            samples.popleft()
        if not samples or end_ns <= start_ns:
            return None
        knots = []
        for sample in samples:
            knots.append(sample)
            if sample[0] >= end_ns:
                break
        times = np.array([t_ns - start_ns for t_ns, _ in knots])
        span = end_ns - start_ns
        if max(times[0], span - times[-1], *np.diff(times)) > _MAX_GAP_NS:
            return None
        steps = np.concatenate([[0], times[(times > 0) & (times < span)], [span]])
        middles, seconds = (steps[1:] + steps[:-1]) / 2, np.diff(steps) / SECOND
        rates = np.array([rate for _, rate in knots]).T
        turn = np.array([np.interp(middles, times, axis) @ seconds for axis in rates])
        return cv2.Rodrigues(-self._cam_from_imu @ turn)[0]
