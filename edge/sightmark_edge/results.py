"""What the edge says about each frame."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from sightmark_edge.events import Quaternion, Vector
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Corners, Point

State = Literal["visual", "inertial", "offscreen"]
ImuState = Literal["none", "ok", "late", "missing", "disordered"]
STATE_COLOURS: dict[str, tuple[int, int, int]] = {  # BGR
    "visual": (90, 230, 60),
    "inertial": (40, 190, 255),
    "offscreen": (255, 200, 90),
}


@dataclass(frozen=True)
class Pose:
    """`cam_from_object`. The object's origin is its centre, with x right, y down and z into it."""

    rotation_wxyz: Quaternion
    translation: Vector
    is_metric: bool  # metres if the object's width is known; otherwise widths of the object


@dataclass(frozen=True)
class TrackedObject:
    track: int  # numbers each physical copy
    id: str
    title: str
    state: State
    corners: Corners | None  # None once part of the object is behind the camera
    bearing: Vector  # unit vector to the object's centre, in camera axes
    anchor: Point | None = None  # the centre in pixels: where a label belongs
    pose: Pose | None = None  # flat objects in view

    def as_json(self) -> dict[str, Any]:
        pose = self.pose and {
            "rotation_wxyz": _rounded(self.pose.rotation_wxyz, 6),
            "translation": _rounded(self.pose.translation, 5),
            "is_metric": self.pose.is_metric,
        }
        return {
            **vars(self),
            "corners": self.corners and [_rounded(corner, 3) for corner in self.corners],
            "bearing": _rounded(self.bearing, 5),
            "anchor": self.anchor and _rounded(self.anchor, 3),
            "pose": pose,
        }


@dataclass(frozen=True)
class ImuStatus:
    state: ImuState = "none"
    offset_ns: int = 0  # IMU time minus camera time, as now used
    is_on_other_epoch: bool = False  # the clocks were seconds or more apart, and were aligned
    is_field_disturbed: bool = False  # the magnetometer is being ignored
    is_calibrated: bool = False  # vision has confirmed the offset and found the fields below
    cam_from_imu: tuple[tuple[float, ...], ...] | None = None
    gyro_bias: Vector | None = None
    focal_gain: float = 1.0  # the focal length over 0.8 of the frame's long side, if none was given


@dataclass(frozen=True)
class FrameResult:
    frame: int
    t_ns: int
    track_ms: float
    objects: tuple[TrackedObject, ...]
    server_problem: str | None  # why the latest request failed; None while all is well
    imu: ImuStatus
    world_from_cam_wxyz: Quaternion | None  # the world's z is up; with a magnetometer, y is north
    sent_bytes: int  # of the JPEG that this frame sent to the server or the gate, if it did
    replies: int = 0  # how many answers the session has had so far
    selected: int | None = None  # the track that the view has dwelt on

    def as_json(self) -> dict[str, Any]:
        orientation = self.world_from_cam_wxyz
        return {
            "frame": self.frame,
            "t_ns": self.t_ns,
            "track_ms": round(self.track_ms, 3),
            "objects": [tracked.as_json() for tracked in self.objects],
            "imu": self.imu.state,
            "world_from_cam_wxyz": orientation and _rounded(orientation, 6),
            "selected": self.selected,
        }


def corner_distance(first: Corners | Array | None, second: Corners | Array | None) -> float:
    """The mean over the four, in pixels."""
    if first is None or second is None:
        return math.inf
    return sum(map(math.dist, first, second)) / 4


def _rounded(values: tuple[float, ...], digits: int) -> list[float]:
    return [round(value, digits) for value in values]
