"""Calibrations as OpenCV, ROS, Kalibr and EuRoC save them. We write Kalibr's, which holds most."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sightmark_edge import settings_files
from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import SECOND
from sightmark_protocol import durable
from sightmark_protocol.errors import SettingsError
from sightmark_protocol.geometry import Array

_MAX_BYTES = 4 * 2**20
_FISHEYE = ("equidistant", "equi", "fisheye", "kannala_brandt")
_PLAIN = ("radtan", "radial-tangential", "plumb_bob", "rational_polynomial", "none", "")
_MATRIX_NAMES = ("cameramatrix", "k", "m1", "mtx", "intrinsicmatrix")
_DISTORTION_NAMES = (
    "distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "dist", "d", "d1",
)  # fmt: skip


def read_calibration(path: str | Path) -> Calibration:
    """Of a file's first camera."""
    fields = read_fields(Path(path))
    try:
        fields = _by_plain_name(fields.get("cam0", fields))
        if fields.get("cameramodel", "pinhole") != "pinhole":
            raise ValueError(
                f"the camera model {fields['cameramodel']} is not supported; use pinhole"
            )
        size = fields.get("resolution") or [
            fields.get("imagewidth", fields.get("width")),
            fields.get("imageheight", fields.get("height")),
        ]
        shift_s = fields.get("timeshiftcamimu")
        found = Calibration(
            _lens(fields),
            _cam_from_imu(fields),
            None if shift_s is None else round(float(shift_s) * SECOND),
            round(float(fields.get("readouts", 0)) * SECOND),
            (int(size[0]), int(size[1])) if all(size) else None,
        )
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError) as error:
        raise SettingsError(f"{path}: not a usable calibration: {error}") from None
    if found.intrinsics is None and found.cam_from_imu is None:
        raise SettingsError(f"{path}: it has no camera_matrix, intrinsics or T_cam_imu")
    return found


def read_fields(path: Path) -> dict[str, Any]:
    import yaml

    text = settings_files.read_text(path, _MAX_BYTES)
    try:
        if text.lstrip().startswith("<"):
            storage = cv2.FileStorage(text.lstrip(), cv2.FILE_STORAGE_MEMORY)  # owns its nodes
            fields = _from_storage(storage.root())
        else:
            # OpenCV's directive and tags are not YAML's.
            text = re.sub(r"^%YAML.*|!!opencv-[\w-]+", "", text, flags=re.MULTILINE)
            if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
                raise SettingsError(f"{path}: YAML aliases are not supported")
            fields = yaml.safe_load(text.replace("\t", " "))
    except (yaml.YAMLError, cv2.error, SystemError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise SettingsError(f"{path}: not YAML, JSON or OpenCV's XML: {cause}") from None
    if not isinstance(fields, dict):
        raise SettingsError(f"{path}: not a calibration in YAML, JSON or OpenCV's XML")
    return fields


def write_calibration(path: Path, calibration: Calibration) -> None:
    import yaml

    camera: dict[str, Any] = {}
    if (lens := calibration.intrinsics) is not None:
        camera |= {
            "camera_model": "pinhole",
            "intrinsics": [lens.fx, lens.fy, lens.cx, lens.cy],
            "distortion_model": "equidistant" if lens.is_fisheye else "radtan",
            "distortion_coeffs": list(lens.distortion or [0.0] * 4),
        }
    if calibration.size is not None:
        camera["resolution"] = list(calibration.size)
    if calibration.cam_from_imu is not None:
        transform = np.eye(4)
        transform[:3, :3] = calibration.cam_from_imu
        camera["T_cam_imu"] = transform.round(8).tolist()
    if calibration.imu_offset_ns is not None:
        camera["timeshift_cam_imu"] = calibration.imu_offset_ns / SECOND
    if calibration.readout_ns:
        camera["readout_s"] = calibration.readout_ns / SECOND
    text = yaml.safe_dump({"cam0": camera}, default_flow_style=None)
    durable.replace_text(path, text, 0o644)  # a service's user has to read it


def rotation_in(transform: Any) -> Array:
    return _numbers(transform).reshape(4, 4)[:3, :3]


def _lens(fields: dict[str, Any]) -> Intrinsics | None:
    if matrix := _first(fields, _MATRIX_NAMES):
        (fx, _, cx), (_, fy, cy), _ = _numbers(matrix).reshape(3, 3).tolist()
    elif "intrinsics" in fields:
        fx, fy, cx, cy = _numbers(fields["intrinsics"]).tolist()
    else:
        return None
    model = str(fields.get("distortionmodel", "")).lower()
    if model not in _FISHEYE + _PLAIN:
        raise ValueError(f"the distortion model {model} is not supported")
    is_fisheye = model in _FISHEYE or bool(fields.get("fisheyemodel"))
    distortion = _numbers(_first(fields, _DISTORTION_NAMES) or [])
    if is_fisheye:
        return Intrinsics(
            fx, fy, cx, cy, tuple(distortion if distortion[4:].any() else distortion[:4]), True
        )
    return Intrinsics(fx, fy, cx, cy, tuple(distortion) if distortion.any() else ())


def _cam_from_imu(fields: dict[str, Any]) -> Array | None:
    if "tcamimu" in fields:
        return rotation_in(fields["tcamimu"])
    imu_from_cam = _first(fields, ("timucam", "tbs"))
    return rotation_in(imu_from_cam).T if imu_from_cam else None


def _numbers(value: Any) -> Array:
    return np.array(value["data"] if isinstance(value, dict) else value, float).ravel()


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if name in fields), None)


def _by_plain_name(fields: dict[str, Any]) -> dict[str, Any]:
    return {re.sub(r"[\W_]", "", str(name).lower()): value for name, value in fields.items()}


def _from_storage(node: Any) -> Any:
    if node.isMap():
        return {name: _from_storage(node.getNode(name)) for name in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_from_storage(node.at(place)) for place in range(min(node.size(), 16))]
    return node.string() if node.isString() else node.real()
