"""The messages between edge and server. docs/protocol.md describes each field."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Literal, TypeVar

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
        if not isinstance(value, Sized) or len(value) not in (2, 3):
            raise ArgumentError("a position is a latitude, a longitude and perhaps an accuracy")
        return cls(*value)


PositionLike = Position | Sequence[float]


@dataclass(frozen=True)
class DeviceReport:
    name: str
    version: str
    camera: str | None = None  # "ok", "stalled" or "none"
    imu: str | None = None  # as in a frame's result
    frames_per_second: float | None = None
    temperature_c: float | None = None
    free_disk_bytes: int | None = None


@dataclass(frozen=True)
class StatusRequest:
    request_id: int
    device: DeviceReport | None = None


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
    tracked: tuple[str, ...] = ()  # ids; the reply says which of them have been removed
    deadline_ms: float | None = None  # how long it is worth waiting for a worker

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

    def as_json(self) -> dict[str, object]:
        return {
            "id": self.id,
            "title": self.title,
            "confidence": round(self.confidence, 4),
            "corners": [[round(x, 2), round(y, 2)] for x, y in self.corners],
            "kind": self.kind,
        }


@dataclass(frozen=True)
class RecognizeReply:
    request_id: int
    frame_id: int
    service: str
    revision: int
    objects: tuple[RecognizedObject, ...]
    partial: bool = False
    removed: tuple[str, ...] = ()


@dataclass(frozen=True)
class ObjectDetails:
    id: str
    title: str | None = None
    description: str | None = None
    link: str | None = None
    credit: str | None = None
    kind: Kind | None = None
    width_m: float | None = None
    position: Position | None = None
    thumbnail: bytes | None = None  # a colour JPEG


@dataclass(frozen=True)
class DetailsRequest:
    request_id: int
    id: str


@dataclass(frozen=True)
class DetailsReply:
    request_id: int
    revision: int
    object: ObjectDetails


@dataclass(frozen=True)
class ListRequest:
    request_id: int
    after: int = 0  # the number of the last picture of the page before

    def __post_init__(self) -> None:
        _check_picture_number(self.after)


@dataclass(frozen=True)
class ListedPicture:
    number: int
    key: str  # changes whenever its pixels do
    object: ObjectDetails


@dataclass(frozen=True)
class ListReply:
    request_id: int
    revision: int
    pictures: tuple[ListedPicture, ...]  # empty past the last page


@dataclass(frozen=True)
class PictureRequest:
    request_id: int
    number: int

    def __post_init__(self) -> None:
        _check_picture_number(self.number)


@dataclass(frozen=True)
class PictureReply:
    request_id: int
    jpeg: bytes


@dataclass(frozen=True)
class AddRequest:
    request_id: int
    object: ObjectDetails  # what is None keeps its value
    file: bytes | None = None
    name: str = "picture"
    corners: Corners | None = None
    fields: str | None = None  # a JSON object
    mode: Literal["add", "new", "replace"] = "add"  # "new" refuses an id that another picture has


@dataclass(frozen=True)
class Rating:
    grade: Literal["good", "fair", "poor"]
    reason: str


@dataclass(frozen=True)
class AddReply:
    request_id: int
    status: Literal["added", "unchanged", "failed"]
    reason: str = ""
    recognition: Rating | None = None
    tracking: Rating | None = None
    duplicates: tuple[str, ...] = ()
    look_alikes: tuple[str, ...] = ()


@dataclass(frozen=True)
class RemoveRequest:
    request_id: int
    id: str
    image: str | None = None


@dataclass(frozen=True)
class RemoveReply:
    request_id: int


@dataclass(frozen=True)
class ErrorReply:
    request_id: int
    code: str  # text rather than an enumeration, so that newer servers can add codes
    message: str


class ErrorCode:
    BAD_MESSAGE = "bad_message"
    BAD_PICTURE = "bad_picture"
    BUSY = "busy"
    EMPTY_CATALOGUE = "empty_catalogue"
    FORBIDDEN = "forbidden"
    INTERNAL = "internal"
    NOT_FOUND = "not_found"
    SUPERSEDED = "superseded"
    TOO_LARGE = "too_large"
    VERSION_MISMATCH = "version_mismatch"


Query = RecognizeRequest | DetailsRequest | ListRequest | PictureRequest
Edit = AddRequest | RemoveRequest
Request = StatusRequest | Query | Edit
Reply = (
    StatusReply | RecognizeReply | DetailsReply | ListReply | PictureReply | AddReply | RemoveReply
    | ErrorReply
)  # fmt: skip
Message = Request | Reply
_Reply = TypeVar("_Reply", bound=Reply)


def _check_picture_number(number: int) -> None:
    if not 0 <= number < 2**32:
        raise ArgumentError("a picture's number must fit 32 bits")


def expect(kind: type[_Reply], reply: Reply) -> _Reply:
    """The reply if it is of this kind. An error reply is raised."""
    if isinstance(reply, kind):
        return reply
    if not isinstance(reply, ErrorReply):
        raise ProtocolError(ErrorCode.BAD_MESSAGE, "the server sent the wrong kind of reply")
    if reply.code == ErrorCode.BAD_PICTURE:
        raise PictureError(reply.message)
    raise ProtocolError(reply.code, reply.message)
