"""The IMU's clock offset and axes, and the focal length, from vision while running.

The image of an object also moves when the camera or the object travels. But that motion is
smooth, and a hand's tremor is nearly pure rotation, so the fit uses only how the image's motion
changes from one frame to the next.
"""

import itertools
from collections import deque
from dataclasses import dataclass

import numpy as np

from sightmark_edge.events import SECOND
from sightmark_edge.fusion.gyro import GyroLog
from sightmark_protocol.geometry import Array

WINDOW_NS = 5 * SECOND
_MIN_PAIRS = 14
_WIDE_SEARCH_S = np.linspace(-0.2, 0.2, 41)
_NARROW_SEARCH_S = np.linspace(-0.012, 0.012, 7)
_MIN_EXPLAINED = 0.7
_CLEAR_PEAK = 0.9
_MANY_PAIRS = 60
_MIN_EXPLAINED_OF_MANY = 0.45  # chance explains about 3 / pairs
_MIN_SECOND_AXIS = 0.01  # of the first's energy; turning about one axis fixes no rotation
_SQUARE_MOUNTS = np.array(
    [
        mount
        for order in itertools.permutations(np.eye(3))
        for signs in itertools.product((1, -1), repeat=3)
        if np.linalg.det(mount := np.array(order) * signs + 0.0) > 0
    ]
)


@dataclass(frozen=True)
class Estimate:
    offset_ns: int  # IMU time minus camera time
    cam_from_imu: Array
    focal_gain: float  # the true focal length over the one that the observations assumed
    explained: float  # the share of the image's shaking that the gyro accounts for
    pairs: int


class SelfCalibration:
    def __init__(self) -> None:
        self._spans: deque[tuple[int, int, float, float, float]] = deque(maxlen=120)

    def observe(self, start_ns: int, end_ns: int, turn: tuple[float, float, float]) -> None:
        """`turn` is the camera's rotation vector between two frames, as the image suggests it."""
        self._spans.append((start_ns, end_ns, *turn))

    def estimate(self, gyro: GyroLog, offset_ns: int, is_near: bool) -> Estimate | None:
        """`offset_ns` is the best guess so far, and `is_near` says that it is nearly right."""
        if len(self._spans) < _MIN_PAIRS or not gyro.times:
            return None
        origin_ns = self._spans[-1][1]
        spans = np.array(
            [
                ((a - origin_ns) / SECOND, (b - origin_ns) / SECOND, *turn)
                for a, b, *turn in self._spans
            ]
        )
        spans = spans[spans[:, 0] > -WINDOW_NS / SECOND]
        shifts = _NARROW_SEARCH_S if is_near else _WIDE_SEARCH_S
        angles = gyro.integrals(origin_ns + offset_ns, spans[:, :2] + shifts[:, None, None])
        felt, seen = angles[:, :, 1] - angles[:, :, 0], spans[:, 2:]

        felt_change, seen_change = np.diff(felt, axis=1), np.diff(seen, axis=0)
        usable = (spans[1:, 0] == spans[:-1, 1]) & np.isfinite(felt_change).all(axis=(0, 2))
        if usable.sum() < _MIN_PAIRS - 1:
            return None
        felt_change, seen_change = felt_change[:, usable], seen_change[usable]
        weights = evening_weights(seen_change)
        felt_change, seen_change = felt_change * weights, seen_change * weights

        covariance = seen_change.T @ felt_change
        strengths = np.linalg.svd(covariance, compute_uv=False)
        energies = np.square(felt_change).sum(axis=(1, 2)) * np.square(seen_change).sum()
        explained = strengths.sum(axis=1) ** 2 / (energies + 1e-30)
        best = int(explained.argmax())
        needed = _MIN_EXPLAINED if usable.sum() < _MANY_PAIRS else _MIN_EXPLAINED_OF_MANY
        if explained[best] < needed or strengths[best, 1] < _MIN_SECOND_AXIS * strengths[best, 0]:
            return None
        # Smooth travel can fit the gyro at some far time by chance, but makes no clear peak.
        if not is_near and explained[[0, -1]].max() > _CLEAR_PEAK * explained[best]:
            return None
        shift_s = shifts[best]
        if 0 < best < len(shifts) - 1:
            before, at, after = explained[best - 1 : best + 2]
            shift_s += (
                (shifts[1] - shifts[0])
                * 0.5
                * (after - before)
                / max(2 * at - before - after, 1e-12)
            )

        cam_from_imu = likely_mount(covariance[best], noise=1 - explained[best])
        # Only turns across the view move the image by the focal length; a roll does not.
        expected = (felt_change[best] @ cam_from_imu.T)[:, :2]
        gain = float((expected * seen_change[:, :2]).sum() / (np.square(expected).sum() + 1e-30))
        if not 0.2 < gain < 5:
            return None
        return Estimate(
            offset_ns + round(shift_s * SECOND), cam_from_imu, gain,
            float(explained[best]), int(usable.sum()),
        )  # fmt: skip


def evening_weights(changes: Array) -> Array:
    """A few violent frames, which are blurred as well, must not outweigh all the rest."""
    sizes = np.linalg.norm(changes, axis=1, keepdims=True)
    return 1 / np.maximum(sizes, 3 * np.median(sizes) + 1e-9)


def likely_mount(covariance: Array, noise: float) -> Array:
    """The best rotation or, as boards are nearly always mounted square, the best square one if
    the noise can account for the difference."""
    left, _, right = np.linalg.svd(covariance)
    free = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    scores = (_SQUARE_MOUNTS * covariance).sum(axis=(1, 2)) / (free * covariance).sum()
    return _SQUARE_MOUNTS[scores.argmax()] if 1 - scores.max() < 0.002 + 0.1 * noise else free
