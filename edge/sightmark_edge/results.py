"""What the edge says about each frame."""

from dataclasses import dataclass
from typing import Any, Literal

from sightmark_edge.events import Vector
from sightmark_protocol.messages import Corners

State = Literal["visual", "inertial", "offscreen"]


@dataclass(frozen=True)
class TrackedObject:
    track: int  # numbers each physical copy
    id: str
    title: str
    state: State
    corners: Corners | None  # None once part of the object is behind the camera
    bearing: Vector  # unit vector to the object's centre, in camera axes

    def as_json(self) -> dict[str, Any]:
        corners = self.corners and [[round(x, 3), round(y, 3)] for x, y in self.corners]
        bearing = [round(value, 5) for value in self.bearing]
        return {**vars(self), "corners": corners, "bearing": bearing, "pose": None}


@dataclass(frozen=True)
class FrameResult:
    frame: int
    t_ns: int
    track_ms: float
    objects: tuple[TrackedObject, ...]
    server_problem: str | None  # why the latest request failed; None while all is well

    def as_json(self) -> dict[str, Any]:
        return {
            "frame": self.frame,
            "t_ns": self.t_ns,
            "track_ms": round(self.track_ms, 3),
            "objects": [tracked.as_json() for tracked in self.objects],
        }
