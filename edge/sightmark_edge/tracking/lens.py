"""From the ideal pinhole picture, in which tracking works, to the pixels that the camera gave."""

import functools

import cv2
import numpy as np

from sightmark_edge.calibration import Intrinsics
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size

_GRID_STEP = 8
_GRID_MARGIN = 0.5  # of the frame, on each side: barrel distortion shows more than the ideal frame


class Lens:
    def __init__(self, intrinsics: Intrinsics, size: Size) -> None:
        self.intrinsics, self.size = intrinsics, size
        self.pixel_from_cam = intrinsics.matrix()
        self.cam_from_pixel = geometry.invert(self.pixel_from_cam)
        self.is_ideal = not (intrinsics.is_fisheye or any(intrinsics.distortion))
        self._origin = (-_GRID_MARGIN * np.array(size)).astype(np.float32)

    def distort(self, places: Array) -> Array:
        """`places` is float32, rows x columns x 2."""
        if self.intrinsics.is_fisheye:
            return self._through_fisheye(places)
        cells = (places - self._origin) / np.float32(_GRID_STEP)
        return places + cv2.remap(
            self._shifts, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    def _through_fisheye(self, places: Array) -> Array:
        """By formula, as a wide lens sees further than any grid of the ideal picture reaches."""
        lens = self.intrinsics
        x, y = (places[..., 0] - lens.cx) / lens.fx, (places[..., 1] - lens.cy) / lens.fy
        radius = cv2.magnitude(x, y) + np.float32(1e-9)
        angle = np.minimum(np.arctan(radius), self._widest_angle)
        gain = _fisheye_radius(angle, lens.distortion) / radius
        return cv2.merge([x * gain * lens.fx + lens.cx, y * gain * lens.fy + lens.cy])

    @functools.cached_property
    def _widest_angle(self) -> float:
        """Past the angles that were calibrated, the polynomial may turn back into the frame."""
        angles = np.linspace(0, np.pi / 2, 200)
        is_rising = np.diff(_fisheye_radius(angles, self.intrinsics.distortion)) > 0
        return float(angles[-1 if is_rising.all() else is_rising.argmin()])

    @functools.cached_property
    def _shifts(self) -> Array:
        columns, rows = (int(side * (1 + 2 * _GRID_MARGIN)) // _GRID_STEP + 2 for side in self.size)
        ideal = (
            np.indices((rows, columns))[::-1].reshape(2, -1).T * float(_GRID_STEP) + self._origin
        )
        rays = geometry.project(self.cam_from_pixel, ideal)
        # The polynomial means nothing past the frame's corners, so the shift is held from there.
        distortion = np.array(self.intrinsics.distortion)
        corners = cv2.undistortPoints(
            geometry.picture_outline(self.size)[None], self.pixel_from_cam, distortion
        )
        reach = 1.05 * np.linalg.norm(corners, axis=-1).max()
        rays *= np.minimum(reach / np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-9), 1)
        points = np.column_stack([rays, np.ones(len(rays))])
        real = cv2.projectPoints(points, np.zeros(3), np.zeros(3), self.pixel_from_cam, distortion)[
            0
        ]
        shifts = real[:, 0] - geometry.project(self.pixel_from_cam, rays)
        return shifts.reshape(rows, columns, 2).astype(np.float32)


def _fisheye_radius(angle: Array, distortion: tuple[float, ...]) -> Array:
    (k1, k2, k3, k4), square = distortion, angle * angle
    return angle * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4))))


class Exposure:
    """One frame's lens distortion and rolling shutter, as a `Pyramid`'s `bend`."""

    def __init__(self, lens: Lens, readout_turn: Array | None) -> None:
        """`readout_turn` is the camera's rotation vector from the top row to the bottom one."""
        self._lens = lens
        self._bottom_from_middle = None
        if readout_turn is not None:
            rotation = cv2.Rodrigues(-readout_turn / 2)[0]
            self._bottom_from_middle = lens.pixel_from_cam @ rotation @ lens.cam_from_pixel

    def __call__(self, places: Array) -> Array:
        if self._bottom_from_middle is not None:
            half = np.float32(self._lens.size[1] / 2)
            lateness = (places[..., 1:] / half - 1).clip(-1, 1)
            places = places + lateness * (
                cv2.perspectiveTransform(places, self._bottom_from_middle) - places
            )
        return places if self._lens.is_ideal else self._lens.distort(places)
