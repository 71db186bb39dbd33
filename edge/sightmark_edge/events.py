"""What goes into the edge's core, in one ordered stream."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position, RecognizedObject, RecognizeReply

Role = Literal["camera", "imu", "position"]
Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # w, x, y, z

MILLISECOND = 1_000_000
SECOND = 1_000_000_000


@dataclass(frozen=True)
class Frame:
    t_ns: int  # the middle of the middle row's exposure
    pixels: Array  # grey, BGR or BGRA; the core copies what it keeps
    encoded: bytes | None = None  # a JPEG or PNG whose grey is exactly `pixels`
    skipped: int = 0  # the camera's frames since the last one, which were not tracked
    noted: Mapping[str, Any] | None = None  # from a trace: what its run made of this frame
    is_sent: bool | None = None  # if set, whether to send it is not left to the core
    colour: Callable[[], Array] | None = None  # made only for those who look

    def picture(self) -> Array:
        return self.pixels if self.colour is None else self.colour()


@dataclass(frozen=True)
class ImuSample:
    t_ns: int
    gyro: Vector  # rad/s
    acceleration: Vector | None = None  # m/s², gravity included
    magnetic: Vector | None = None  # in any unit


@dataclass(frozen=True)
class OrientationSample:
    """From a sensor that fuses for itself and gives no rates."""

    t_ns: int
    world_from_imu_wxyz: Quaternion


@dataclass(frozen=True)
class Located:
    position: Position | None


@dataclass(frozen=True)
class RequestFailed:
    """A request will get no answer: it was refused, superseded, unsendable or too slow."""

    request_id: int
    is_declined: bool = False  # by the gate, which is as good as an answer


@dataclass(frozen=True)
class CatalogueChanged:
    """What the server said of the present view may no longer hold."""


@dataclass(frozen=True)
class Shed:
    """From here on, leave out work: 0 is none, and 2 all that can be."""

    level: int
    reason: str = ""

    def __str__(self) -> str:
        return (
            f"work is shed for {self.reason}, at level {self.level}"
            if self.level
            else "no more work is shed"
        )


@dataclass(frozen=True)
class DeviceState:
    role: Role
    problem: str | None  # None when it works


@dataclass(frozen=True)
class Learnt:
    """What self-calibration has found."""

    offset_ns: int
    cam_from_imu_wxyz: Quaternion
    focal_gain: float
    gyro_bias: Vector


@dataclass(frozen=True)
class Memory:
    """What any version of the core needs to take up tracking at a frame."""

    frame: int
    position: Position | None = None
    learnt: Learnt | None = None
    shed: int = 0
    objects: Mapping[int, RecognizedObject] = field(default_factory=dict)  # in it, by track
    templates: Mapping[str, bytes] = field(default_factory=dict)
    last_track: int = 0
    selected: int | None = None


@dataclass(frozen=True)
class Checkpoint:
    """The core as it was just before a frame."""

    memory: Memory
    state: bytes = b""  # all of it, which only the same code can read
    code: str = ""  # which code that is


Reading = ImuSample | OrientationSample | Located
Outcome = RecognizeReply | RequestFailed | CatalogueChanged
Event = Frame | Reading | Outcome | Shed | DeviceState | Checkpoint
