"""What is known about the camera and how the IMU sits beside it."""

from dataclasses import dataclass, field

import numpy as np

from sightmark_protocol.geometry import Array, Size

_USUAL_FOCAL_LENGTH = 0.8  # of the long side: a field of view of 64 degrees


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera, in the pixels of the frames given."""

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        if not (self.fx > 0 and self.fy > 0 and np.isfinite(self.matrix()).all()):
            raise ValueError("intrinsics must be finite, with positive focal lengths")

    @classmethod
    def usual(cls, size: Size) -> "Intrinsics":
        focal_length = _USUAL_FOCAL_LENGTH * max(size)
        return cls(focal_length, focal_length, (size[0] - 1) / 2, (size[1] - 1) / 2)

    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])


@dataclass(frozen=True, eq=False)
class Calibration:
    intrinsics: Intrinsics | None = None  # default: `Intrinsics.usual`
    cam_from_imu: Array = field(default_factory=lambda: np.eye(3))
    imu_offset_ns: int = 0  # IMU time minus camera time

    def __post_init__(self) -> None:
        rotation = np.asarray(self.cam_from_imu)
        if rotation.shape != (3, 3) or not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02):
            raise ValueError("cam_from_imu must be a 3 x 3 rotation matrix")
