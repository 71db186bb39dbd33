"""ROS 1 and ROS 2 bags. They need no ROS."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import (
    SECOND,
    Event,
    Frame,
    ImuSample,
    Located,
    OrientationSample,
    Vector,
)
from sightmark_edge.fusion import quaternions
from sightmark_edge.sensors import images
from sightmark_edge.source import Events, Source, likely_rate
from sightmark_protocol.errors import ArgumentError, PictureError, SourceError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position

_ROLES = {
    "Image": "camera", "CompressedImage": "camera", "CameraInfo": "lens", "Imu": "imu",
    "MagneticField": "field", "NavSatFix": "position",
}  # fmt: skip
_ENCODINGS = {  # bytes a pixel, and the conversion to BGR
    "mono8": (1, None), "8uc1": (1, None), "bgr8": (3, None), "8uc3": (3, None), "bgra8": (4, None),
    "rgb8": (3, cv2.COLOR_RGB2BGR), "rgba8": (4, cv2.COLOR_RGBA2BGR), "mono16": (2, None),
    "yuv422": (2, cv2.COLOR_YUV2BGR_UYVY), "uyvy": (2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2BGR_YUY2), "yuyv": (2, cv2.COLOR_YUV2BGR_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2BGR), "bayer_bggr8": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2BGR), "bayer_grbg8": (1, cv2.COLOR_BayerGB2BGR),
}  # fmt: skip


def is_bag(path: Path) -> bool:
    is_file = path.suffix.lower() in (".bag", ".db3", ".mcap")
    return (path / "metadata.yaml").is_file() if path.is_dir() else is_file


def open_bag(path: Path, topics: Sequence[str] = ()) -> Source:
    """Of several topics of a kind it takes one of `topics`, else the first that is not depth."""
    with _reader(path) as bag:
        chosen, notes = _choose(path, bag.connections, topics)
        calibration = Calibration()
        if "lens" in chosen:
            about = next(_messages(bag, chosen["lens"]))[2]
            is_rectified = "rect" in chosen["camera"][0].topic
            calibration = _calibration(about, is_rectified)
        count = sum(each.msgcount for each in chosen.get("camera", ()))
        rate = count * SECOND / max(bag.duration, 1)
    lacks = ("camera",) * (not count) + ("gyroscope", "accelerometer") * ("imu" not in chosen)
    wanted = {each[0].topic for role, each in chosen.items() if role != "lens"}
    return Source(
        _events(path, wanted), likely_rate(rate), count or None,
        calibration=calibration, lacks=lacks, notes=notes,
    )  # fmt: skip


@contextlib.contextmanager
def _reader(path: Path) -> Iterator[Any]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            yield bag
    except SourceError:
        raise
    except Exception as error:  # each of its storages and codecs has errors of its own
        raise SourceError(f"{path}: not a readable ROS bag: {error}") from None


def _choose(
    path: Path, connections: Sequence[Any], named: Sequence[str]
) -> tuple[dict[str, list[Any]], tuple[str, ...]]:
    by_role: dict[str, dict[str, list[Any]]] = {}
    for each in connections:
        if each.msgcount and (role := _ROLES.get(each.msgtype.removeprefix("sensor_msgs/msg/"))):
            by_role.setdefault(role, {}).setdefault(each.topic, []).append(each)
    usable = sorted(topic for topics in by_role.values() for topic in topics)
    if unknown := set(named) - set(usable):
        raise SourceError(f"{path}: has no {min(unknown)} to use; it has {', '.join(usable)}")
    chosen: dict[str, list[Any]] = {}
    notes = []
    for role in ("camera", "lens", "imu", "field", "position"):
        names = sorted(
            by_role.get(role, ()), key=lambda t: (t not in named, "depth" in t.lower(), t)
        )
        if role == "lens":  # it has to be that camera's
            camera = chosen["camera"][0].topic if "camera" in chosen else "?"
            names = [
                t for t in names if camera.startswith(t.rpartition("/")[0] + "/") or t in named
            ]
            names = names[: "camera" in chosen]
        if names:
            chosen[role] = by_role[role][names[0]]
        if len(names) > 1 and names[0] not in named:
            notes.append(f"Using {names[0]}; --topic chooses {' or '.join(names[1:])} instead.")
    return chosen, tuple(notes)


def _messages(bag: Any, connections: Sequence[Any]) -> Iterator[tuple[str, int, Any]]:
    for connection, logged_ns, raw in bag.messages(connections) if connections else ():
        message = bag.deserialize(raw, connection.msgtype)
        stamp = message.header.stamp
        kind = connection.msgtype.rpartition("/")[2]
        yield kind, stamp.sec * SECOND + stamp.nanosec or logged_ns, message


def _events(path: Path, topics: set[str]) -> Events:
    field: Vector | None = None
    with _reader(path) as bag:
        for kind, t_ns, message in _messages(
            bag, [c for c in bag.connections if c.topic in topics]
        ):
            if kind == "MagneticField":
                field = _vector(message.magnetic_field)
                field = field if np.isfinite(field).all() else None
                continue
            try:
                event = _event(kind, t_ns, message, field)
            except PictureError as error:
                raise SourceError(f"{path}: {error}") from None
            yield event


def _event(kind: str, t_ns: int, message: Any, field: Vector | None) -> Event:
    if kind == "CompressedImage":
        return images.frame_of(t_ns, message.data.tobytes())
    if kind == "Image":
        return Frame(t_ns, _pixels(message))
    if kind == "NavSatFix":
        accuracy_m = (
            message.position_covariance[0] ** 0.5 if message.position_covariance_type else None
        )
        with contextlib.suppress(ArgumentError):
            if message.status.status >= 0:
                return Located(Position(message.latitude, message.longitude, accuracy_m))
        return Located(None)
    # A covariance that starts with -1 marks what the sensor does not measure.
    if message.angular_velocity_covariance[0] == -1:
        turn = message.orientation
        return OrientationSample(t_ns, quaternions.normalised([turn.w, *_vector(turn)]))
    has_force = message.linear_acceleration_covariance[0] != -1
    force = _vector(message.linear_acceleration) if has_force else None
    return ImuSample(t_ns, _vector(message.angular_velocity), force, field)


def _pixels(image: Any) -> Array:
    if (encoding := image.encoding.lower()) not in _ENCODINGS:
        raise PictureError(f"pictures in {image.encoding} are not supported")
    depth, conversion = _ENCODINGS[encoding]
    rows = image.data[: image.height * image.step].reshape(image.height, image.step)
    pixels = rows[:, : image.width * depth].reshape(image.height, image.width, depth)
    if encoding == "mono16":
        values = pixels.copy().view(">u2" if image.is_bigendian else "<u2").astype(np.uint16)
        return cv2.convertScaleAbs(
            values, alpha=255 / (2 ** max(int(values.max()).bit_length(), 8) - 1)
        )
    pixels = np.ascontiguousarray(pixels[..., 0] if depth == 1 else pixels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _calibration(about: Any, is_rectified: bool) -> Calibration:
    matrix, projection, distortion = (
        getattr(about, name if hasattr(about, name) else name.upper()) for name in "kpd"
    )
    with contextlib.suppress(ArgumentError):  # an uncalibrated camera sends zeros
        lens = Intrinsics(*(projection[[0, 5, 2, 6]] if is_rectified else matrix[[0, 4, 2, 5]]))
        if not is_rectified and about.distortion_model in ("equidistant", "fisheye"):
            lens = dataclasses.replace(lens, distortion=distortion[:4], is_fisheye=True)
        elif not is_rectified:
            lens = dataclasses.replace(lens, distortion=distortion)
        return Calibration(lens, size=(about.width, about.height) if about.width else None)
    return Calibration()


def _vector(value: Any) -> Vector:
    return float(value.x), float(value.y), float(value.z)
