"""The camera's pose at any time, and what a perfect IMU on it would read."""

import numpy as np

from sightmark.simulator.script import Curve, Script, value_at
from sightmark_protocol.geometry import Array

_GRAVITY = np.array([0, 9.81, 0])  # y points down
# A hand sways slowly and trembles at up to 10 Hz.
_TREMOR_HZ = np.array([0.3, 0.7, 1.3, 2.5, 5.0, 9.0])
_TREMOR_DEGREES = np.array([0.9, 0.5, 0.25, 0.1, 0.04, 0.02])
_TREMOR_M = np.array([6, 3, 1, 0.3, 0.1, 0.03]) / 1000
_DIFFERENCE_S = 2e-4


class Trajectory:
    def __init__(self, script: Script, seconds: float, seed: int) -> None:
        random = np.random.default_rng([seed, 2])
        self._script = script
        self._seconds = seconds
        self._hertz = _TREMOR_HZ * random.uniform(0.8, 1.2, (6, len(_TREMOR_HZ)))
        self._phases = random.uniform(0, 2 * np.pi, self._hertz.shape)
        self._depths = script.tremor * np.repeat([np.radians(_TREMOR_DEGREES), _TREMOR_M], 3, 0)

    def poses(self, times_s: Array) -> tuple[Array, Array]:
        """For each time, `world_from_cam` as a rotation and the camera's position."""
        script = self._script

        def value(curve: Curve) -> Array:
            return value_at(curve, times_s / self._seconds)

        waves = np.sin(2 * np.pi * self._hertz * times_s[:, None, None] + self._phases)
        tremor = (self._depths * waves).sum(axis=2)
        circling = _turns(1, np.radians(value(script.tilt_degrees))) @ _turns(
            0, np.radians(value(script.rise_degrees))
        )
        positions = tremor[:, 3:] - circling[:, :, 2] * value(script.distance_m)[:, None]
        positions[:, 0] += value(script.along_m)
        rotations = (
            circling
            @ _turns(1, np.radians(value(script.pan_degrees)) + tremor[:, 1])
            @ _turns(0, tremor[:, 0])
            @ _turns(2, np.radians(value(script.roll_degrees)) + tremor[:, 2])
        )
        return rotations, positions

    def inertial(self, times_s: Array) -> tuple[Array, Array]:
        """Angular rate and specific force, in camera axes."""
        (turned_before, before), (rotations, now), (turned_after, after) = (
            self.poses(times_s + shift) for shift in (-_DIFFERENCE_S, 0, _DIFFERENCE_S)
        )
        change = turned_before.transpose(0, 2, 1) @ turned_after
        skew = (change - change.transpose(0, 2, 1)) / (4 * _DIFFERENCE_S)
        force = (before - 2 * now + after) / _DIFFERENCE_S**2 - _GRAVITY
        return skew[:, [2, 0, 1], [1, 2, 0]], np.einsum("nji,nj->ni", rotations, force)


def _turns(axis: int, angles: Array) -> Array:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    rotations = np.tile(np.eye(3), (len(angles), 1, 1))
    rotations[:, first, first] = rotations[:, second, second] = np.cos(angles)
    rotations[:, second, first] = np.sin(angles)
    rotations[:, first, second] = -np.sin(angles)
    return rotations
