"""What is known about the camera and the IMU beside it. The rest is found while running."""

from dataclasses import dataclass, replace

import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.geometry import Array, Size

_USUAL_FOCAL_LENGTH = 0.8  # of the long side: a field of view of 64 degrees


@dataclass(frozen=True)
class Intrinsics:
    """In the pixels of the first frame given."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # OpenCV's k1, k2, p1, p2 and, optionally, k3 to k6

    def __post_init__(self) -> None:
        # OpenCV's calibration gives the coefficients as a 1 x N array.
        object.__setattr__(self, "distortion", tuple(np.ravel(self.distortion).tolist()))
        if not (
            self.fx > 0
            and self.fy > 0
            and np.isfinite([*self.matrix().flat, *self.distortion]).all()
        ):
            raise ArgumentError("intrinsics must be finite, with positive focal lengths")
        if len(self.distortion) not in (0, 4, 5, 8):
            raise ArgumentError("distortion needs 4, 5 or 8 coefficients")

    @classmethod
    def usual(cls, size: Size, focal_gain: float = 1.0) -> "Intrinsics":
        focal_length = focal_gain * _USUAL_FOCAL_LENGTH * max(size)
        return cls(focal_length, focal_length, (size[0] - 1) / 2, (size[1] - 1) / 2)

    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def for_size(self, old: Size, new: Size) -> "Intrinsics":
        """For resized frames. Of turned or cropped ones, only the focal length is known."""
        if abs(new[0] * old[1] / (new[1] * old[0]) - 1) > 0.02:
            return Intrinsics.usual(new, self.fx / Intrinsics.usual(old).fx)
        (fx, _, cx), (_, fy, cy), _ = (geometry.resizing(old, new) @ self.matrix()).tolist()
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Whatever is left as None is estimated from tracking."""

    intrinsics: Intrinsics | None = None
    cam_from_imu: Array | None = None  # a 3 x 3 rotation
    imu_offset_ns: int | None = None  # IMU time minus camera time
    readout_ns: int = 0  # of a rolling shutter, from the top row to the bottom

    def __post_init__(self) -> None:
        if not isinstance(self.intrinsics, Intrinsics | None):
            raise ArgumentError("intrinsics must be given as Intrinsics(fx, fy, cx, cy)")
        rotation = np.eye(3) if self.cam_from_imu is None else np.asarray(self.cam_from_imu)
        if rotation.shape != (3, 3) or not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02):
            raise ArgumentError("cam_from_imu must be a 3 x 3 rotation matrix")
