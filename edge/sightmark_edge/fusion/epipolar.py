"""Refining the IMU's axes and offset by a fit that the camera's travel does not mislead.

With the gyro's turn taken out, every corner moves towards or away from one point, whatever its
distance. The fit makes that as true as it can be in each pair of frames.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from sightmark_edge.events import SECOND
from sightmark_edge.fusion.gyro import GyroLog
from sightmark_protocol.geometry import Array

Flow = tuple[int, int, Array, Array]  # two frames' times, and corners in each, as x / z and y / z

_STEPS = 8
_NUDGE = 1e-4
_DAMPING = 1e-9 * np.eye(7)


def refine(flows: Sequence[Flow], gyro: GyroLog, axes: Array, offset_ns: int) -> tuple[Array, int]:
    """The gyro's bias is fitted along with them."""
    origin_ns = flows[0][0]
    spans = (np.array([flow[:2] for flow in flows]) - origin_ns) / SECOND
    rays = np.zeros((2, len(flows), max(len(flow[2]) for flow in flows), 3))  # unused ones stay 0
    for number, (_, _, *points) in enumerate(flows):
        own = np.dstack([points, np.ones((2, len(points[0])))])
        rays[:, number, : own.shape[1]] = own / np.linalg.norm(own, axis=2, keepdims=True)

    def misses(change: Array, weights: Array, like: Array | None) -> tuple[Array, Array]:
        angles = gyro.integrals(origin_ns + offset_ns, spans + change[6] / 10, len(gyro.times))
        felt = angles[:, 1] - angles[:, 0] - change[3:6] * np.diff(spans)
        turns = np.nan_to_num(felt) @ (cv2.Rodrigues(change[:3])[0] @ axes).T
        turned = rays[0] @ np.array([cv2.Rodrigues(turn)[0] for turn in turns])
        normals = np.cross(rays[1], turned) * np.isfinite(felt[:, :1, None])
        weighted = normals * weights[..., None]
        travel = np.linalg.eigh(weighted.transpose(0, 2, 1) @ weighted)[1][..., :1]
        if like is not None:  # an eigenvector's sign is arbitrary
            travel *= np.sign((travel * like).sum(axis=1, keepdims=True))
        return (normals @ travel)[..., 0], travel

    change, weights = np.zeros(7), np.ones(rays.shape[1:3])
    for _ in range(_STEPS):
        now, travel = misses(change, weights, None)
        slopes = [
            (misses(change + step, weights, travel)[0] - now) * weights
            for step in _NUDGE * np.eye(7)
        ]
        jacobian = np.reshape(slopes, (7, -1)) / _NUDGE
        change -= np.linalg.solve(
            jacobian @ jacobian.T + _DAMPING, jacobian @ (now * weights).ravel()
        )
        weights = 1 / np.hypot(1, now / (3 * np.median(abs(now[now != 0]))))
    return cv2.Rodrigues(change[:3])[0] @ axes, offset_ns + round(change[6] / 10 * SECOND)
