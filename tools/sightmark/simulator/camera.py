"""Rendering a scene through a moving rolling-shutter camera."""

import cv2
import numpy as np

from sightmark.simulator.scene import Panel, Scene
from sightmark.simulator.trajectory import Trajectory
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.pictures import Pyramid

_GRID_STEP = 8  # rays are traced this many pixels apart, and interpolated between
_BLUR_STEP = 1.5  # pixels between the exposures that are averaged
_MAX_EXPOSURES = 16
_FAR_OUTSIDE = -30_000.0


class Camera:
    def __init__(
        self,
        scene: Scene,
        trajectory: Trajectory,
        size: Size,
        pixel_from_cam: Array,
        exposure_s: float,
        readout_s: float,
    ) -> None:
        self._trajectory, self._size, self._pixel_from_cam = trajectory, size, pixel_from_cam
        self._exposure_s, self._readout_s = exposure_s, readout_s
        self._layers = [(panel, Pyramid(panel.picture)) for panel in (scene.wall, *scene.panels)]
        x, y = ((np.arange(-1, side // _GRID_STEP + 2) + 0.5) * _GRID_STEP - 0.5 for side in size)
        self._rows = y
        self._grid = np.stack([*np.meshgrid(x, y), np.ones((len(y), len(x)))], axis=-1)

    def render(self, t_s: float) -> Array:
        """A float BGR frame whose middle row is halfway through its exposure at `t_s`."""
        ends = self._trajectory.poses(t_s + np.array([-0.5, 0.5]) * self._exposure_s)[0]
        smear = self._pixel_from_cam[0, 0] * np.linalg.norm(ends[0] - ends[1]) / np.sqrt(2)
        count = int(np.clip(np.ceil(smear / _BLUR_STEP), 1, _MAX_EXPOSURES))
        total = np.zeros((self._size[1], self._size[0], 3), np.float32)
        for share in (np.arange(count) + 0.5) / count - 0.5:
            cv2.accumulate(self._instant(t_s + share * self._exposure_s), total)
        return total / count

    def project(self, panel: Panel, points: Array, t_s: float) -> Array | None:
        """Where points in object coordinates appear, or None if any is behind the camera."""
        points = np.column_stack([points, np.ones(len(points))])
        rows = np.full(len(points), self._size[1] / 2)
        for _ in range(8):  # the row fixes the time, and the time the row
            poses = self._trajectory.poses(self._row_times(t_s, rows.clip(0, self._size[1] - 1)))
            places = np.einsum("nij,nj->ni", self._frame_from_object(panel, *poses), points)
            if (places[:, 2] <= 0).any():
                return None
            rows = places[:, 1] / places[:, 2]
        return places[:, :2] / places[:, 2:]

    def _row_times(self, t_s: float, rows: Array) -> Array:
        return t_s + self._readout_s * ((rows + 0.5) / self._size[1] - 0.5)

    def _frame_from_object(self, panel: Panel, rotations: Array, positions: Array) -> Array:
        relative = np.tile(panel.world_from_object, (len(positions), 1, 1))
        relative[:, :, 2] -= positions
        return self._pixel_from_cam @ rotations.transpose(0, 2, 1) @ relative

    def _instant(self, t_s: float) -> Array:
        width, height = self._size
        frame = np.zeros((height, width, 3), np.uint8)
        poses = self._trajectory.poses(self._row_times(t_s, self._rows))
        for depth, (panel, pyramid) in enumerate(self._layers):
            if not panel.shown_s[0] <= t_s < panel.shown_s[1]:
                continue
            picture_from_frame = geometry.picture_from_object(pyramid.size) @ np.linalg.inv(
                self._frame_from_object(panel, *poses)
            )
            middle = picture_from_frame[len(self._rows) // 2]
            x, y, w = np.linalg.inv(middle) @ [pyramid.size[0] / 2, pyramid.size[1] / 2, 1]
            near = np.clip([x / w, y / w], 0, self._size) if depth else np.divide(self._size, 2)
            level, level_from_picture = pyramid.level_for(geometry.local_scale(middle, *near))
            rays = self._grid @ (level_from_picture @ picture_from_frame).transpose(0, 2, 1)
            places = (rays[..., :2] / np.maximum(rays[..., 2:], 1e-9)).clip(
                _FAR_OUTSIDE, -_FAR_OUTSIDE
            )
            dense = cv2.resize(places.astype(np.float32), None, fx=_GRID_STEP, fy=_GRID_STEP)
            dense = dense[_GRID_STEP : _GRID_STEP + height, _GRID_STEP : _GRID_STEP + width]
            border = cv2.BORDER_TRANSPARENT if depth else cv2.BORDER_WRAP
            cv2.remap(level, dense, None, cv2.INTER_LINEAR, frame, border)
        return frame
