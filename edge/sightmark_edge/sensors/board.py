"""A camera's intrinsics, from views of a printed chessboard."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_protocol import geometry, pictures
from sightmark_protocol.errors import ArgumentError, SourceError
from sightmark_protocol.geometry import Array, Size

USUAL_CORNERS = (9, 6)  # where four squares meet, across and down
_LEAST_VIEWS = 5
_SEARCH_PIXELS = 1000 * 750
_NEW_VIEW = 0.04  # of the frame's width, as the corners' mean distance from every kept view's
_MAX_ERROR = 0.002  # of the frame's width
_MIN_TILT_SPREAD = np.radians(12)
_CRITERIA = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 60, 1e-6)


@dataclass(frozen=True)
class LensFit:
    calibration: Calibration
    views: int
    error_px: float  # RMS
    covered: float  # the share of the frame within the corners seen


def save_board(path: Path, corners: Size = USUAL_CORNERS) -> None:
    """It fits A4 and Letter paper; its scale does not matter."""
    from PIL import Image

    side = min(2500 // (corners[0] + 1), 1750 // (corners[1] + 1))
    squares = np.indices((corners[1] + 1, corners[0] + 1)).sum(axis=0) % 2 == 1
    ink = np.kron(squares, np.ones((side, side), bool))
    margins = [
        ((whole - part) // 2,) * 2 for whole, part in zip((2100, 2970), ink.shape, strict=True)
    ]
    Image.fromarray(np.pad(ink, margins, constant_values=True)).save(path, resolution=254)


class BoardViews:
    def __init__(self, corners: Size = USUAL_CORNERS) -> None:
        self._corners = corners
        self._size: Size | None = None
        self.views: list[Array] = []

    def add(self, frame: Array) -> bool:
        """Whether it shows the whole board from a new place."""
        grey = pictures.grey_copy(frame)
        size = self._size = self._size or geometry.size_of(grey)
        if geometry.size_of(grey) != size:
            raise SourceError("the pictures differ in size, or some are turned")
        small = pictures.resize(grey, pictures.size_within(size, _SEARCH_PIXELS))
        flags = (
            cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        )
        is_found, found = cv2.findChessboardCorners(small, self._corners, flags=flags)
        if not is_found:
            return False
        found = geometry.project(
            geometry.resizing(geometry.size_of(small), size), found.reshape(-1, 2)
        )
        for view in self.views:
            apart = min(np.linalg.norm(found - same, axis=1).mean() for same in (view, view[::-1]))
            if apart < _NEW_VIEW * size[0]:
                return False
        grid = found.reshape(*self._corners[::-1], 2)
        spacing = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
        window = (max(int(spacing * 0.4), 2),) * 2
        self.views.append(
            cv2.cornerSubPix(
                grey, found.reshape(-1, 1, 2).copy(), window, (-1, -1), _CRITERIA
            ).reshape(-1, 2)
        )
        return True

    def fit(self, is_fisheye: bool) -> LensFit:
        if self._size is None or len(self.views) < _LEAST_VIEWS:
            across, down = self._corners
            raise SourceError(
                f"a board of {across} x {down} inner corners showed whole in {len(self.views)} "
                f"different views; {_LEAST_VIEWS} are needed, and 20 are good"
            )
        lens, errors, turns = self._fit(self.views, is_fisheye)
        # Views that were blurred, or bent by the rolling shutter, fit worse than the rest.
        views = [v for v, e in zip(self.views, errors, strict=True) if e < 2 * np.median(errors)]
        if _LEAST_VIEWS <= len(views) < len(self.views):
            lens, errors, turns = self._fit(views, is_fisheye)
        error = float(np.sqrt(np.square(errors).mean()))
        if not error < _MAX_ERROR * self._size[0]:
            wide = "" if is_fisheye else "; for a very wide lens, add --fisheye"
            raise SourceError(
                f"the views fit only to {error:.1f} px; keep the board flat and still{wide}"
            )
        normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
        if np.arccos(min(np.abs(normals @ normals.T).min(), 1)) < _MIN_TILT_SPREAD:
            raise SourceError(
                "the board always faces one way, which leaves the focal length open; tilt it"
            )
        hull = cv2.convexHull(np.vstack(self.views))
        covered = cv2.contourArea(hull) / (self._size[0] * self._size[1])
        return LensFit(Calibration(lens, size=self._size), len(errors), error, covered)

    def _fit(
        self, views: list[Array], is_fisheye: bool
    ) -> tuple[Intrinsics, list[float], list[Array]]:
        assert self._size is not None
        model = np.zeros((1, len(views[0]), 3), float if is_fisheye else np.float32)
        model[0, :, :2] = np.indices(self._corners).T.reshape(-1, 2)
        models, seen = [model] * len(views), [view[None].astype(model.dtype) for view in views]
        try:
            if is_fisheye:
                names = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2  # 4 or 5
                flags = names.CALIB_RECOMPUTE_EXTRINSIC | names.CALIB_FIX_SKEW | names.CALIB_FIX_K4
                fitted = cv2.fisheye.calibrate(
                    models, seen, self._size, None, None, flags=flags, criteria=_CRITERIA
                )
            else:
                fitted = cv2.calibrateCamera(
                    models, seen, self._size, None, None, flags=cv2.CALIB_FIX_K3
                )
            _, matrix, distortion, turns, shifts = fitted
            fx, fy, cx, cy = matrix.ravel()[[0, 4, 2, 5]]
            lens = Intrinsics(fx, fy, cx, cy, distortion.ravel()[:4], is_fisheye)
        except (cv2.error, ArgumentError):
            raise SourceError(
                "no lens fits these views; take more, with the board tilted"
            ) from None
        project = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
        errors = [
            float(
                np.linalg.norm(
                    project(model, turn, shift, matrix, distortion)[0].reshape(-1, 2) - view
                )
            )
            / len(view) ** 0.5
            for view, turn, shift in zip(views, turns, shifts, strict=True)
        ]
        return lens, errors, list(turns)
