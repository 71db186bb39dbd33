"""A trace's channels, and the events as their messages. docs/traces.md describes the format."""

import base64
import json
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sightmark_edge.events import (
    SECOND,
    CatalogueChanged,
    Checkpoint,
    DeviceState,
    ImuSample,
    Learnt,
    Located,
    Memory,
    OrientationSample,
    Outcome,
    Reading,
    RequestFailed,
    Shed,
)
from sightmark_protocol import wire
from sightmark_protocol.messages import Position, RecognizeReply, expect

FORMAT = 1
FRAMES, IMAGE = "/frames", "/camera/image"
_IMPOSSIBLE = 1e300  # JSON has no NaN; the core refuses this just as it does that


@dataclass(frozen=True)
class StoredFrame:
    noted: Mapping[str, Any]  # its time and, in the trace of a run, the result
    image: bytes

    @property
    def t_ns(self) -> int:
        return self.noted["t_ns"]


Plain = Reading | Outcome | Shed | DeviceState | Checkpoint
Record = StoredFrame | Plain


def message_of(event: Plain) -> tuple[str, dict[str, Any]]:
    match event:
        case ImuSample():
            vectors = {name: _finite(v) for name, v in vars(event).items() if isinstance(v, tuple)}
            return "/imu", {"t_ns": event.t_ns, **vectors}
        case OrientationSample():
            return "/orientation", vars(event)
        case RecognizeReply():
            objects = [found.as_json() for found in event.objects]
            readable = {"frame": event.request_id, "revision": event.revision, "objects": objects}
            return "/replies", {**readable, "wire": _text(wire.encode(event))}
        case Checkpoint():
            return "/checkpoints", _checkpoint_fields(event)
        case Located():
            return "/events", {
                "type": "located",
                **(vars(event.position) if event.position else {}),
            }
    return "/events", {"type": _EVENT_NAMES[type(event)], **vars(event)}


def event_of(topic: str, data: bytes) -> Plain | None:
    """None for what is there only to be looked at, and for what a later version adds."""
    if topic not in ("/imu", "/orientation", "/replies", "/checkpoints", "/events"):
        return None
    fields = json.loads(data)
    if topic == "/imu":
        others = (fields.get(name) for name in ("acceleration", "magnetic"))
        gyro = _vector(fields["gyro"])
        return ImuSample(int(fields["t_ns"]), gyro, *(v and _vector(v) for v in others))
    if topic == "/orientation":
        w, x, y, z = map(float, fields["world_from_imu_wxyz"])
        return OrientationSample(int(fields["t_ns"]), (w, x, y, z))
    if topic == "/replies":
        return _reply(fields["wire"])
    return _checkpoint(fields) if topic == "/checkpoints" else _rare_event(fields)


def image_message(number: int, t_ns: int, image: bytes) -> bytes:
    """ROS 1's sensor_msgs/CompressedImage, which spares a slow device base64."""
    parts = (b"camera", b"png" if image.startswith(b"\x89PNG") else b"jpeg", image)
    header = struct.pack("<3I", number % 2**32, t_ns // SECOND % 2**32, t_ns % SECOND)
    return header + b"".join(piece for part in parts for piece in (_length(part), part))


def image_of(message: bytes) -> bytes:
    place = 12
    for _ in ("frame_id", "format"):
        place += 4 + struct.unpack_from("<I", message, place)[0]
    return message[place + 4 :]


_EVENT_NAMES = {
    RequestFailed: "request_failed",
    CatalogueChanged: "catalogue_changed",
    Shed: "shed",
    DeviceState: "device",
}


def _rare_event(fields: dict[str, Any]) -> Plain | None:
    match fields["type"]:
        case "located":
            return Located(_position(fields))
        case "request_failed":
            return RequestFailed(int(fields["request_id"]), bool(fields.get("is_declined")))
        case "catalogue_changed":
            return CatalogueChanged()
        case "shed":
            return Shed(_level(fields["level"]), str(fields["reason"]))
        case "device":
            return DeviceState(fields["role"], fields["problem"] and str(fields["problem"]))
    return None


def _checkpoint_fields(checkpoint: Checkpoint) -> dict[str, Any]:
    memory = checkpoint.memory
    objects = RecognizeReply(memory.frame, memory.frame, "", 0, tuple(memory.objects.values()))
    return {
        "frame": memory.frame,
        **(vars(memory.position) if memory.position else {}),
        "learnt": memory.learnt and vars(memory.learnt),
        "shed": memory.shed,
        "tracks": list(memory.objects),
        "objects": _text(wire.encode(objects)),
        "template_keys": list(memory.templates),
        "templates": list(map(_text, memory.templates.values())),
        "last_track": memory.last_track,
        "selected": memory.selected,
        "code": checkpoint.code,
        "state": _text(checkpoint.state),
    }


def _checkpoint(fields: dict[str, Any]) -> Checkpoint:
    memory = Memory(
        int(fields["frame"]),
        _position(fields),
        _learnt(**fields["learnt"]) if fields["learnt"] else None,
        _level(fields["shed"]),
        dict(zip(map(int, fields["tracks"]), _reply(fields["objects"]).objects, strict=True)),
        dict(zip(fields["template_keys"], map(base64.b64decode, fields["templates"]), strict=True)),
        int(fields["last_track"]),
        fields["selected"],
    )
    return Checkpoint(memory, base64.b64decode(fields["state"]), fields["code"])


def _learnt(
    offset_ns: int,
    cam_from_imu_wxyz: list[float],
    focal_gain: float,
    gyro_bias: list[float],
    **_: Any,
) -> Learnt:
    w, x, y, z = map(float, cam_from_imu_wxyz)
    return Learnt(int(offset_ns), (w, x, y, z), float(focal_gain), _vector(gyro_bias))


def _reply(text: str) -> RecognizeReply:
    return expect(RecognizeReply, wire.decode(base64.b64decode(text)))  # type: ignore[arg-type]


def _position(fields: dict[str, Any]) -> Position | None:
    if "latitude" not in fields:
        return None
    return Position(fields["latitude"], fields["longitude"], fields.get("accuracy_m"))


def _level(value: int) -> int:
    return min(max(int(value), 0), 2)


def _vector(values: list[float]) -> tuple[float, float, float]:
    x, y, z = map(float, values)
    return x, y, z


def _finite(values: tuple[float, ...]) -> list[float]:
    return [value if math.isfinite(value) else _IMPOSSIBLE for value in values]


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _length(data: bytes) -> bytes:
    return struct.pack("<I", len(data))
