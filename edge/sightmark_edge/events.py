"""What goes into the edge's core, in one ordered stream."""

from dataclasses import dataclass

from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position, RecognizeReply

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # w, x, y, z

MILLISECOND = 1_000_000
SECOND = 1_000_000_000


@dataclass(frozen=True)
class Frame:
    t_ns: int  # the middle of the middle row's exposure
    pixels: Array  # grey for the core, which keeps the array; sources may give BGR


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


@dataclass(frozen=True)
class CatalogueChanged:
    """What the server said of the present view may no longer hold."""


Event = (
    Frame | ImuSample | OrientationSample | Located | RecognizeReply | RequestFailed
    | CatalogueChanged
)  # fmt: skip
