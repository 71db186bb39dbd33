"""What is known about the camera and the IMU beside it. The rest is found while running."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.geometry import Array, Size

_USUAL_FOCAL_LENGTH = 0.8  # of the long side: a field of view of 64 degrees


def has_same_shape(first: Size, second: Size) -> bool:
    return abs(second[0] * first[1] / (second[1] * first[0]) - 1) <= 0.02


@dataclass(frozen=True)
class Intrinsics:
    """In the pixels of a calibration's `size`, or else of the first frame."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # OpenCV's k1, k2, p1, p2 and, optionally, k3 and the rest
    is_fisheye: bool = False  # then `distortion` is the equidistant model's k1 to k4

    def __post_init__(self) -> None:
        for name in ("fx", "fy", "cx", "cy"):
            object.__setattr__(self, name, float(getattr(self, name)))
        # OpenCV's calibration gives the coefficients as a 1 x N array.
        object.__setattr__(self, "distortion", tuple(np.ravel(self.distortion).tolist()))
        if not (
            self.fx > 0
            and self.fy > 0
            and np.isfinite([*self.matrix().flat, *self.distortion]).all()
        ):
            raise ArgumentError("intrinsics must be finite, with positive focal lengths")
        if self.is_fisheye and len(self.distortion) != 4:
            raise ArgumentError("a fisheye's distortion needs 4 coefficients")
        if len(self.distortion) not in (0, 4, 5, 8, 12, 14):
            raise ArgumentError("distortion needs 4, 5, 8, 12 or 14 coefficients")

    @classmethod
    def usual(cls, size: Size, focal_gain: float = 1.0) -> "Intrinsics":
        focal_length = focal_gain * _USUAL_FOCAL_LENGTH * max(size)
        return cls(focal_length, focal_length, (size[0] - 1) / 2, (size[1] - 1) / 2)

    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def for_size(self, old: Size, new: Size) -> "Intrinsics":
        """For resized frames. Of turned or cropped ones, only the focal length is known."""
        if not has_same_shape(old, new):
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
    size: Size | None = None  # of the frames that the intrinsics were measured on

    def __post_init__(self) -> None:
        if not isinstance(self.intrinsics, Intrinsics | None):
            raise ArgumentError("intrinsics must be given as Intrinsics(fx, fy, cx, cy)")
        rotation = np.eye(3) if self.cam_from_imu is None else np.asarray(self.cam_from_imu)
        if rotation.shape != (3, 3) or not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02):
            raise ArgumentError("cam_from_imu must be a 3 x 3 rotation matrix")
        if self.size is not None and not (len(self.size) == 2 and min(self.size) > 0):
            raise ArgumentError("size must be a width and a height")

    def over(self, other: "Calibration") -> "Calibration":
        """This one, with what it lacks taken from another."""
        lens = other if self.intrinsics is None else self
        return Calibration(
            lens.intrinsics,
            other.cam_from_imu if self.cam_from_imu is None else self.cam_from_imu,
            other.imu_offset_ns if self.imu_offset_ns is None else self.imu_offset_ns,
            self.readout_ns or other.readout_ns,
            lens.size,
        )

    def as_json(self) -> dict[str, Any]:
        lens, axes = self.intrinsics, self.cam_from_imu
        return {
            "intrinsics": lens and {**asdict(lens), "distortion": list(lens.distortion)},
            "cam_from_imu": None if axes is None else np.asarray(axes, float).tolist(),
            "imu_offset_ns": self.imu_offset_ns and int(self.imu_offset_ns),
            "readout_ns": int(self.readout_ns),
            "size": self.size and list(map(int, self.size)),
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Calibration":
        lens, axes, size = fields["intrinsics"], fields["cam_from_imu"], fields["size"]
        return cls(
            lens and Intrinsics(**lens), axes and np.array(axes, float), fields["imu_offset_ns"],
            fields["readout_ns"], size and tuple(size),
        )  # fmt: skip
