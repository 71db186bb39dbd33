"""The gyro's bias, from how its rotation parts from the one that a flat object's pose shows.

Unlike the motion of the object's image, the pose tells turning from travelling.
"""

import cv2
import numpy as np

from sightmark_edge.events import SECOND, Quaternion
from sightmark_edge.fusion import quaternions
from sightmark_protocol.geometry import Array

_WINDOW_NS = 3 * SECOND // 2
_MAX_BIAS = 0.15  # rad/s; more is the object turning


class VisualBias:
    def __init__(self) -> None:
        self._start: tuple[object, int, Array] | None = None
        self._last: Array | None = None

    def observe(
        self,
        key: object,
        t_ns: int,
        cam_from_object: Quaternion,
        cam_from_world: Array,
        used: Array,
    ) -> Array | None:
        """The bias in camera axes, once two windows in a row agree on it.

        `key` must change when the object, the gyro's run or the `used` bias is no longer the same.
        """
        start = self._start
        if start is not None and start[0] == key and 0 <= t_ns - start[1] < _WINDOW_NS:
            return None
        world_from_object = cam_from_world.T @ quaternions.to_matrix(cam_from_object)
        self._start = key, t_ns, world_from_object
        last, self._last = self._last, None
        if start is None or start[0] != key or t_ns < start[1]:
            return None
        drift = cam_from_world @ cv2.Rodrigues(world_from_object @ start[2].T)[0].ravel()
        self._last = bias = used + drift * SECOND / (t_ns - start[1])
        size = np.linalg.norm(bias)
        if last is None or size > _MAX_BIAS or np.linalg.norm(bias - last) > 0.003 + 0.1 * size:
            return None
        return (bias + last) / 2
