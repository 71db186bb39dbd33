"""A flat object's pose from its corners, without flips."""

import math

import cv2
import numpy as np

from sightmark_edge.fusion import quaternions
from sightmark_edge.results import Pose
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

_ONE_STEP = (cv2.TERM_CRITERIA_COUNT, 1, 0.0)
_MANY_STEPS = (cv2.TERM_CRITERIA_COUNT, 8, 0.0)
_REVIEW_EVERY = 20  # frames
_JUMP = 0.06  # of the diagonal; one step does not follow corners that move further
_CLEARLY_BETTER = 0.4  # of the error, for the mirror pose to take over
_NOISE_PIXELS = 0.15

_Estimate = tuple[Array, Array]  # OpenCV's rotation and translation vectors


class PoseFollower:
    """A distant plane looks the same tilted either way. So each frame only refines the last pose,
    and now and then the mirror pose gets the chance to prove itself clearly better."""

    def __init__(self, aspect: float, width_m: float | None) -> None:
        width = width_m or 1.0
        self._model = np.zeros((4, 3))
        self._model[:, :2] = (geometry.UNIT_SQUARE - 0.5) * [width, width / aspect]
        self._is_metric = width_m is not None
        self._last: _Estimate | None = None
        self._corners = np.zeros((4, 2))
        self._frames = 0

    def update(self, corners: Array, pixel_from_cam: Array) -> Pose | None:
        self._frames += 1
        moved, self._corners = cv2.norm(corners, self._corners, cv2.NORM_INF), corners
        has_jumped = moved > _JUMP * math.dist(corners[0], corners[2])
        if self._last is None or has_jumped or self._frames % _REVIEW_EVERY == 0:
            self._last = self._reviewed(corners, pixel_from_cam)
        else:
            self._last = self._refined(self._last, corners, pixel_from_cam, _ONE_STEP)
        pose = self._as_pose(self._last)
        if pose is None:
            self._last = None
        return pose

    def peek(self, corners: Array, pixel_from_cam: Array) -> Pose | None:
        """The pose for nearby corners, which is not remembered."""
        return self._last and self._as_pose(
            self._refined(self._last, corners, pixel_from_cam, _MANY_STEPS)
        )

    def _reviewed(self, corners: Array, lens: Array) -> _Estimate | None:
        def error(estimate: _Estimate) -> float:
            return cv2.norm(cv2.projectPoints(self._model, *estimate, lens, None)[0][:, 0], corners)

        _, turns, shifts, _ = cv2.solvePnPGeneric(
            self._model, corners, lens, None, flags=cv2.SOLVEPNP_IPPE
        )
        fresh = (
            self._refined(pair, corners, lens, _MANY_STEPS)
            for pair in zip(turns, shifts, strict=True)
        )
        best = min(fresh, key=error, default=None)
        if self._last is None:
            return best
        kept = self._refined(self._last, corners, lens, _MANY_STEPS)
        return (
            best if best and error(best) + _NOISE_PIXELS < _CLEARLY_BETTER * error(kept) else kept
        )

    def _refined(
        self, start: _Estimate, corners: Array, lens: Array, steps: tuple[int, int, float]
    ) -> _Estimate:
        return cv2.solvePnPRefineVVS(
            self._model, corners, lens, None, start[0].copy(), start[1].copy(), steps
        )

    def _as_pose(self, estimate: _Estimate | None) -> Pose | None:
        if estimate is None:
            return None
        turn, (x, y, z) = estimate[0].ravel().tolist(), estimate[1].ravel().tolist()
        if not (z > 0 and math.isfinite(x + y + z + sum(turn))):
            return None
        return Pose(quaternions.from_turn(*turn), (x, y, z), self._is_metric)
