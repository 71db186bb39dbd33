"""What a device may know of the objects: details, and reduced pictures without their EXIF."""

import contextlib
import hashlib
import json
import sqlite3

from sightmark_protocol import limits, picture_files, pictures
from sightmark_protocol.errors import PictureError, ProtocolError
from sightmark_protocol.messages import (
    DetailsReply,
    DetailsRequest,
    ErrorCode,
    ListedPicture,
    ListReply,
    ListRequest,
    ObjectDetails,
    PictureReply,
    PictureRequest,
    Position,
)
from sightmark_server.catalogue import originals
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import enrolled_part

_THUMBNAIL = 320 * 240, 85  # pixels and JPEG quality
_COPIED = 800 * 600, 92
_PAGE_PICTURES = 64  # with the longest texts, they just fit a message


def details(database: Database, request: DetailsRequest) -> DetailsReply:
    if (row := database.find_object(request.id)) is None:
        raise ProtocolError(ErrorCode.NOT_FOUND, f"no object has the id {request.id[:100]!r}")
    first = database.value("SELECT min(number) FROM pictures WHERE object = ?", row["number"])
    thumbnail = None
    with contextlib.suppress(PictureError):  # its file is lost, but its text is still of use
        thumbnail = _jpeg(database, first, *_THUMBNAIL)
    return DetailsReply(request.request_id, database.revision(), _about(row, thumbnail))


def page(database: Database, request: ListRequest) -> ListReply:
    _refuse_if_large(database)
    rows = database.execute(
        """SELECT p.number AS picture, sha256, corners, o.* FROM pictures p
        JOIN objects o ON o.number = object WHERE p.number > ? ORDER BY p.number LIMIT ?""",
        request.after, _PAGE_PICTURES,
    )  # fmt: skip
    listed = tuple(ListedPicture(row["picture"], _key(row), _about(row)) for row in rows)
    return ListReply(request.request_id, database.revision(), listed)


def picture(database: Database, request: PictureRequest) -> PictureReply:
    _refuse_if_large(database)
    return PictureReply(request.request_id, _jpeg(database, request.number, *_COPIED))


def _refuse_if_large(database: Database) -> None:
    if database.value("SELECT 1 FROM pictures LIMIT 1 OFFSET ?", limits.MAX_COPIED_PICTURES):
        raise ProtocolError(
            ErrorCode.TOO_LARGE,
            f"only a catalogue of up to {limits.MAX_COPIED_PICTURES:,} pictures can be copied",
        )


def _key(row: sqlite3.Row) -> str:
    return hashlib.sha256(f"{row['sha256']} {row['corners']}".encode()).hexdigest()[:32]


def _about(row: sqlite3.Row, thumbnail: bytes | None = None) -> ObjectDetails:
    """Free fields and the places where photos were taken stay private."""
    position = None if row["latitude"] is None else Position(row["latitude"], row["longitude"])
    return ObjectDetails(
        row["id"], row["title"] or row["id"], row["description"], row["link"], row["credit"],
        row["kind"], row["width_m"], position, thumbnail,
    )  # fmt: skip


def _jpeg(database: Database, number: int, pixels: int, quality: int) -> bytes:
    row = database.execute(
        "SELECT sha256, corners FROM pictures WHERE number = ?", number
    ).fetchone()
    if row is None:
        raise ProtocolError(ErrorCode.NOT_FOUND, f"there is no picture {number}")
    data = picture_files.read_file(originals.path_of(database.folder, row["sha256"]))
    corners = row["corners"] and json.loads(row["corners"])
    return pictures.encode_jpeg(enrolled_part(data, corners, pixels), quality)
