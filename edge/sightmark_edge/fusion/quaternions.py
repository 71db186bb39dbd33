"""Rotations as w, x, y, z tuples. For one rotation at a time, plain floats beat numpy."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from sightmark_edge.events import Quaternion, Vector
from sightmark_protocol.geometry import Array

IDENTITY: Quaternion = (1.0, 0.0, 0.0, 0.0)


def product(a: Quaternion, b: Quaternion) -> Quaternion:
    aw, ax, ay, az = a
    bw, bx, by, bz = b
    return (
        aw * bw - ax * bx - ay * by - az * bz,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
    )


def inverse(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


def normalised(q: Sequence[float]) -> Quaternion:
    length = math.hypot(*q)
    return q[0] / length, q[1] / length, q[2] / length, q[3] / length


def from_turn(x: float, y: float, z: float) -> Quaternion:
    """From a rotation vector."""
    angle = math.hypot(x, y, z)
    gain = math.sin(angle / 2) / angle if angle else 0.5
    return math.cos(angle / 2), gain * x, gain * y, gain * z


def to_turn(q: Quaternion) -> Vector:
    w, x, y, z = q
    sine = math.hypot(x, y, z)
    gain = math.copysign(2 * math.atan2(sine, abs(w)) / sine, w) if sine else 2.0
    return gain * x, gain * y, gain * z


def from_matrix(rotation: Array) -> Quaternion:
    return from_turn(*cv2.Rodrigues(rotation)[0].ravel().tolist())


def matrix_entries(q: Quaternion) -> tuple[float, ...]:
    """The rotation matrix, row by row."""
    w, x, y, z = q
    return (
        1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y),
        2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x),
        2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y),
    )  # fmt: skip


def to_matrix(q: Quaternion) -> Array:
    return np.array(matrix_entries(q)).reshape(3, 3)
