"""What a trace holds for viewers such as Lichtblick: its schemas, and messages to draw from."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from sightmark_edge.calibration import Intrinsics
from sightmark_edge.events import SECOND
from sightmark_edge.results import STATE_COLOURS
from sightmark_edge.traces.topics import FRAMES, IMAGE
from sightmark_protocol.geometry import Size
from sightmark_protocol.messages import Position

ANNOTATIONS, LENS, LOCATION = "/camera/annotations", "/camera/calibration", "/location"
_IMAGE_DEFINITION = f"""std_msgs/Header header
string format
uint8[] data
{"=" * 80}
MSG: std_msgs/Header
uint32 seq
time stamp
string frame_id
"""


def _schema(shape: Any) -> dict[str, Any]:
    """A JSON schema from a type, a list of one shape, or a dictionary of them."""
    if isinstance(shape, dict):
        return {"type": "object", "properties": {k: _schema(v) for k, v in shape.items()}}
    if isinstance(shape, list):
        return {"type": "array", "items": _schema(shape[0])}
    if shape is bytes:
        return {"type": "string", "contentEncoding": "base64"}
    return {"type": {int: "integer", float: "number", str: "string", bool: "boolean"}[shape]}


_TIME, _POINT = {"sec": int, "nsec": int}, {"x": float, "y": float}
_COLOUR = dict.fromkeys("rgba", float)
_PLACE = dict.fromkeys(("latitude", "longitude", "accuracy_m"), float)
_SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    FRAMES: ("sightmark.Frame", {
        "frame": int, "t_ns": int, "skipped": int, "track_ms": float, "sent_bytes": int,
        "server_problem": str, "imu": str, "imu_offset_ns": int, "selected": int,
        "world_from_cam_wxyz": [float],
        "objects": [{
            "track": int, "id": str, "title": str, "state": str, "bearing": [float],
            "anchor": [float],
            "pose": {"rotation_wxyz": [float], "translation": [float], "is_metric": bool},
        }],
    }),
    "/imu": ("sightmark.Imu", {
        "t_ns": int, "gyro": [float], "acceleration": [float], "magnetic": [float],
    }),
    "/orientation": ("sightmark.Orientation", {"t_ns": int, "world_from_imu_wxyz": [float]}),
    "/replies": ("sightmark.Reply", {
        "frame": int, "revision": int, "wire": bytes,
        "objects": [{"id": str, "title": str, "confidence": float, "kind": str}],
    }),
    "/events": ("sightmark.Event", {
        "type": str, "request_id": int, "level": int, "reason": str, "role": str, "problem": str,
        **_PLACE,
    }),
    "/checkpoints": ("sightmark.Checkpoint", {"frame": int, "code": str, "state": bytes}),
    ANNOTATIONS: ("foxglove.ImageAnnotations", {
        "circles": [{"timestamp": _TIME, "position": _POINT, "diameter": float}],
        "points": [{
            "timestamp": _TIME, "type": int, "points": [_POINT], "outline_color": _COLOUR,
            "outline_colors": [_COLOUR], "fill_color": _COLOUR, "thickness": float,
        }],
        "texts": [{
            "timestamp": _TIME, "position": _POINT, "text": str, "font_size": float,
            "text_color": _COLOUR, "background_color": _COLOUR,
        }],
    }),
    LENS: ("foxglove.CameraCalibration", {
        "timestamp": _TIME, "frame_id": str, "width": int, "height": int, "distortion_model": str,
        **{name: [float] for name in "DKRP"},
    }),
    LOCATION: ("foxglove.LocationFix", {
        "timestamp": _TIME, "frame_id": str, "latitude": float, "longitude": float,
        "altitude": float, "position_covariance": [float], "position_covariance_type": int,
    }),
}  # fmt: skip


def schema_of(topic: str) -> tuple[str, str, bytes, str]:
    """Its schema's name, encoding and text, and its messages' encoding."""
    if topic == IMAGE:
        return "sensor_msgs/CompressedImage", "ros1msg", _IMAGE_DEFINITION.encode(), "ros1"
    name, shape = _SHAPES[topic]
    return name, "jsonschema", json.dumps(_schema(shape)).encode(), "json"


def annotations(t_ns: int, objects: list[Mapping[str, Any]]) -> dict[str, Any]:
    outlines, titles, stamp = [], [], _stamp(t_ns)
    for found in objects:
        if found["corners"] and found["state"] != "offscreen":
            blue, green, red = (part / 255 for part in STATE_COLOURS[found["state"]])
            colour = {"r": red, "g": green, "b": blue, "a": 1}
            points = [{"x": x + 0.5, "y": y + 0.5} for x, y in found["corners"]]
            outlines.append({
                "timestamp": stamp, "type": 2, "points": points, "outline_color": colour,
                "outline_colors": [], "fill_color": {**colour, "a": 0}, "thickness": 2,
            })  # fmt: skip
            titles.append({
                "timestamp": stamp, "position": points[0], "text": found["title"], "font_size": 14,
                "text_color": colour, "background_color": {"r": 0, "g": 0, "b": 0, "a": 0.8},
            })  # fmt: skip
    return {"circles": [], "points": outlines, "texts": titles}


def lens(t_ns: int, intrinsics: Intrinsics, size: Size) -> dict[str, Any]:
    distortion, matrix = list(intrinsics.distortion[:8]), intrinsics.matrix()
    model = "rational_polynomial" if len(distortion) > 5 else "plumb_bob"
    if intrinsics.is_fisheye:
        model = "kannala_brandt"
    else:
        distortion += [0.0] * (5 - len(distortion))
    return {
        "timestamp": _stamp(t_ns), "frame_id": "camera", "width": size[0], "height": size[1],
        "distortion_model": model, "D": distortion, "K": matrix.ravel().tolist(),
        "R": np.eye(3).ravel().tolist(), "P": (matrix @ np.eye(3, 4)).ravel().tolist(),
    }  # fmt: skip


def location(t_ns: int, position: Position) -> dict[str, Any]:
    variances = np.eye(3) * (position.accuracy_m or 0) ** 2
    return {
        "timestamp": _stamp(t_ns), "frame_id": "camera", "latitude": position.latitude,
        "longitude": position.longitude, "altitude": 0,
        "position_covariance": variances.ravel().tolist(),
        "position_covariance_type": int(position.accuracy_m is not None),
    }  # fmt: skip


def _stamp(t_ns: int) -> dict[str, int]:
    return {"sec": t_ns // SECOND, "nsec": t_ns % SECOND}
