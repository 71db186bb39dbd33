"""The IMU's orientation, from gyro, accelerometer and, if there is one, magnetometer.

The structure is that of the VQF filter. The gyro alone gives a slowly drifting frame. In that
frame the hand's accelerations average out and gravity remains, which fixes the inclination; the
drift of that fix gives the gyro's bias; and the magnetometer only ever turns the heading.
Corrections are slow, so they run on blocks of samples and each sample costs little.
"""

import math

import numpy as np

from sightmark_edge.events import SECOND, ImuSample, Quaternion, Vector
from sightmark_edge.fusion import quaternions
from sightmark_edge.fusion.heading import Heading
from sightmark_protocol.geometry import Array

_BLOCK_S = 0.2
_MAX_GAP_S = 0.5
_GRAVITY_TAU_S = 3.0
_DEGREE = math.pi / 180
_MAX_BIAS = 6 * _DEGREE
_BIAS_WANDER = (0.1 * _DEGREE) ** 2 / 100  # variance a second
_REST_NOISE = (0.022 * _DEGREE) ** 4 / _BIAS_WANDER / _BLOCK_S
_MOTION_NOISE = (0.075 * _DEGREE) ** 4 / _BIAS_WANDER / _BLOCK_S
_REST_S = 1.5
_REST_GYRO_SPREAD = 0.5 * _DEGREE
_REST_ACCELERATION_SPREAD = 0.15
_NO_FIELD = (0.0, 0.0, 0.0)


class OrientationFilter:
    """The world's z axis points up and, with a magnetometer, its y axis to magnetic north."""

    def __init__(self) -> None:
        self.bias: Vector = (0.0, 0.0, 0.0)
        self.has_rested = False  # after which the bias is known about all three axes
        self._bias_covariance = np.eye(3) * (0.5 * _DEGREE) ** 2
        self._drifting_from_imu = quaternions.IDENTITY
        self._level_from_drifting = quaternions.IDENTITY
        self._world_from_drifting: Quaternion | None = None
        self._heading = Heading()
        self._slow = _LowPass(_GRAVITY_TAU_S)
        self._block: list[tuple[float, ...]] = []
        self._block_s = 0.0
        self._last_ns: int | None = None
        self._resting: Array = np.zeros(6)  # mean gyro and acceleration while still
        self._rest_s = 0.0

    @property
    def world_from_imu(self) -> Quaternion | None:
        if self._world_from_drifting is None:
            return None
        return quaternions.product(self._world_from_drifting, self._drifting_from_imu)

    @property
    def is_field_disturbed(self) -> bool:
        return self._heading.is_disturbed

    def add(self, sample: ImuSample) -> None:
        """Samples must be finite and in order."""
        last_ns, self._last_ns = self._last_ns, sample.t_ns
        span_s = 0.0 if last_ns is None else (sample.t_ns - last_ns) / SECOND
        if not 0 <= span_s <= _MAX_GAP_S:
            self._slow, self._heading, span_s = _LowPass(_GRAVITY_TAU_S), Heading(), 0.0
        (x, y, z), (bias_x, bias_y, bias_z) = sample.gyro, self.bias
        turn = quaternions.from_turn(
            (x - bias_x) * span_s, (y - bias_y) * span_s, (z - bias_z) * span_s
        )
        self._drifting_from_imu = quaternions.product(self._drifting_from_imu, turn)
        if sample.acceleration is None:
            return
        self._block.append(
            quaternions.matrix_entries(self._drifting_from_imu)
            + sample.gyro
            + sample.acceleration
            + (sample.magnetic or _NO_FIELD)
        )
        self._block_s += span_s
        if self._block_s >= _BLOCK_S or self._world_from_drifting is None:
            self._correct(np.array(self._block), max(self._block_s, 1e-3))
            self._block, self._block_s = [], 0.0

    def _correct(self, block: Array, span_s: float) -> None:
        self._drifting_from_imu = quaternions.normalised(self._drifting_from_imu)
        rotations, count = block[:, :9].reshape(-1, 3, 3), len(block)
        force, field = (
            (rotations @ block[:, 12:].reshape(-1, 2, 3).transpose(0, 2, 1)).sum(axis=0).T
        )
        means = block.sum(axis=0) / count
        level_from_drifting = quaternions.to_matrix(self._level_from_drifting)
        level_from_imu = level_from_drifting @ means[:9].reshape(3, 3)
        slow = self._slow.step(
            np.concatenate([force / count, level_from_imu.ravel(), level_from_imu @ self.bias]),
            span_s,
        )

        x, y, z = (level_from_drifting @ slow[:3]).tolist()
        gain = math.atan2(math.hypot(x, y), z) / max(math.hypot(x, y), 1e-12)
        tilt = (gain * y, -gain * x, 0.0) if x or y else (math.pi * (z < 0), 0.0, 0.0)
        self._level_from_drifting = quaternions.normalised(
            quaternions.product(quaternions.from_turn(*tilt), self._level_from_drifting)
        )

        if self._is_resting(means[9:15], span_s):
            self.has_rested = True
            self._update_bias(np.eye(3), self._resting[:3], [_REST_NOISE] * 3, span_s)
        elif self._slow.is_settled:
            # The tilt that had to be undone is what the bias error did, seen through the filter.
            drift = slow[12:] - np.divide(tilt, span_s)
            self._update_bias(slow[3:12].reshape(3, 3)[:2], drift[:2], [_MOTION_NOISE] * 2, span_s)

        if measured := np.count_nonzero(block[:, 15:].any(axis=1)):
            is_turning = math.hypot(*means[9:12]) > 20 * _DEGREE
            level_field = quaternions.to_matrix(self._level_from_drifting) @ field / measured
            self._heading.observe(level_field, span_s, is_turning)
        self._world_from_drifting = quaternions.product(
            quaternions.from_turn(0, 0, self._heading.angle), self._level_from_drifting
        )

    def _is_resting(self, means: Array, span_s: float) -> bool:
        change = (means - self._resting).tolist()
        is_still = (
            math.hypot(*change[:3]) < _REST_GYRO_SPREAD
            and math.hypot(*change[3:]) < _REST_ACCELERATION_SPREAD
            and math.hypot(*means[:3]) < _MAX_BIAS
        )
        self._rest_s = self._rest_s + span_s if is_still else 0.0
        self._resting += (means - self._resting) * span_s / (min(self._rest_s, 1.0) + span_s)
        return self._rest_s >= _REST_S

    def _update_bias(
        self, model: Array, measured: Array, noise: list[float], span_s: float
    ) -> None:
        """One Kalman step, for measured = model @ bias."""
        covariance = self._bias_covariance + np.eye(3) * _BIAS_WANDER * span_s
        gain = np.linalg.solve(model @ covariance @ model.T + np.diag(noise), model @ covariance).T
        limit = _MAX_BIAS if len(noise) == 3 else 2 * _DEGREE
        bias = self.bias + gain @ (measured - model @ self.bias).clip(-limit, limit)
        self.bias = tuple(bias.clip(-_MAX_BIAS, _MAX_BIAS).tolist())
        self._bias_covariance = covariance - gain @ model @ covariance


class _LowPass:
    """Second-order Butterworth. It starts as a plain mean, which settles at once."""

    def __init__(self, tau_s: float) -> None:
        self._tau_s = tau_s
        self._age_s = 0.0
        self._value: Array = np.zeros(1)
        self._slope: Array = np.zeros(1)

    @property
    def is_settled(self) -> bool:
        return self._age_s > self._tau_s

    def step(self, value: Array, span_s: float) -> Array:
        self._age_s += span_s
        if not self.is_settled:
            self._value = self._value + (value - self._value) * (span_s / self._age_s)
            return self._value
        rate = 2 / self._tau_s
        self._slope = self._slope + span_s * rate * (
            (value - self._value) / self._tau_s - self._slope
        )
        self._value = self._value + span_s * self._slope
        return self._value
