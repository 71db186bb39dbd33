"""The messages between edge and server. docs/protocol.md describes each field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sightmark_protocol.errors import ArgumentError, PictureError, ProtocolError

VERSION = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5577"

Kind = Literal["flat", "solid"]
Point = tuple[float, float]
Corners = tuple[Point, Point, Point, Point]


@dataclass(frozen=True)
class Position:
    latitude: float
    longitude: float
    accuracy_m: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # numpy's scalars cannot go on the wire
            object.__setattr__(self, name, None if value is None else float(value))
        if not (abs(self.latitude) <= 90 and abs(self.longitude) <= 180):
            raise ArgumentError(
                "a position needs a latitude within ±90 and a longitude within ±180"
            )
        if self.accuracy_m is not None and not 0 <= self.accuracy_m < 1e8:
            raise ArgumentError("a position's accuracy_m must be finite, and not negative")

    @classmethod
    def of(cls, value: "PositionLike | None") -> "Position | None":
        """From a position, or from its latitude, longitude and perhaps accuracy."""
        if value is None or isinstance(value, Position):
            return value
        if len(value) not in (2, 3):
            raise ArgumentError("a position is a latitude, a longitude and perhaps an accuracy")
        return cls(*value)


PositionLike = Position | Sequence[float]


@dataclass(frozen=True)
class StatusRequest:
    request_id: int


@dataclass(frozen=True)
class StatusReply:
    request_id: int
    service: str
    revision: int
    objects: int


@dataclass(frozen=True)
class RecognizeRequest:
    request_id: int
    jpeg: bytes
    frame_id: int = 0
    crop_origin: Point = (0.0, 0.0)  # the crop's first pixel, in the frame
    scale: Point = (1.0, 1.0)  # JPEG pixels per frame pixel, in x and y
    position: Position | None = None
    live: bool = False  # a newer live request from the same sender may replace this one
    want_templates: bool = False
    known_templates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(1e-4 <= factor <= 1e4 for factor in self.scale):
            raise ArgumentError("scale must lie between 0.0001 and 10000")


@dataclass(frozen=True)
class RecognizedObject:
    id: str
    title: str
    confidence: float
    corners: Corners
    kind: Kind
    width_m: float | None = None
    aspect: float | None = None  # width over height; flat objects only, like the fields below
    template_key: str | None = None
    template: bytes | None = None  # a small grey JPEG that fills `corners`

    def __post_init__(self) -> None:
        if not all(value is None or value > 0 for value in (self.width_m, self.aspect)):
            raise ArgumentError("width_m and aspect must be positive")


@dataclass(frozen=True)
class RecognizeReply:
    request_id: int
    frame_id: int
    service: str
    revision: int
    objects: tuple[RecognizedObject, ...]
    partial: bool = False


@dataclass(frozen=True)
class ErrorReply:
    request_id: int
    code: str  # text rather than an enumeration, so that newer servers can add codes
    message: str


class ErrorCode:
    BAD_MESSAGE = "bad_message"
    BAD_PICTURE = "bad_picture"
    EMPTY_CATALOGUE = "empty_catalogue"
    INTERNAL = "internal"
    SUPERSEDED = "superseded"
    TOO_LARGE = "too_large"
    VERSION_MISMATCH = "version_mismatch"


Request = StatusRequest | RecognizeRequest
Reply = StatusReply | RecognizeReply | ErrorReply
Message = Request | Reply


def recognition_in(reply: Reply) -> RecognizeReply:
    """The reply to a recognition request, with an error reply raised."""
    if isinstance(reply, RecognizeReply):
        return reply
    if not isinstance(reply, ErrorReply):
        raise ProtocolError(ErrorCode.BAD_MESSAGE, "the server sent the wrong kind of reply")
    if reply.code == ErrorCode.BAD_PICTURE:
        raise PictureError(reply.message)
    raise ProtocolError(reply.code, reply.message)
