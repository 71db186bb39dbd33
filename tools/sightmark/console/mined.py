"""Mined objects, for the console's page of them."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Response

from sightmark.console.parts import Shared
from sightmark.console.shapes import Id, Number, Numbers
from sightmark_protocol import picture_files, pictures
from sightmark_server.catalogue import originals
from sightmark_server.mining import exports, reshaping

router = APIRouter(prefix="/api/mined", include_in_schema=False)
_MOST_PLOTTED = 2000


@router.get("")
def plotted(parts: Shared) -> dict[str, Any]:
    with parts.database.reading():
        total = parts.database.value("SELECT count(*) FROM mined")
        rows = parts.database.execute(
            """SELECT id, coalesce(title, id) AS title, latitude, longitude,
            (SELECT count(*) FROM members WHERE object = number) AS photos,
            (SELECT min(p.number) FROM pictures p WHERE object = o.number) AS picture
            FROM objects o WHERE number IN (SELECT number FROM mined LIMIT ?)
            ORDER BY photos DESC""",
            _MOST_PLOTTED,
        )
        return {"total": total, "objects": list(map(dict, rows))}


@router.get("/photos")
def photos(parts: Shared, object_id: Id) -> list[dict[str, Any]]:
    with parts.database.reading():
        members = exports.members_of(parts.database, object_id)
    return [
        {"number": each.number, "name": each.name, "box": each.box, **each.about.as_json()}
        for each in members
        if each.about
    ]


@router.get("/photo")
def photo(parts: Shared, number: Number) -> Response:
    with parts.database.reading():
        sha256 = parts.database.value(f"{originals.MINED} WHERE number = ?", number)
    if sha256 is None:
        raise HTTPException(404, f"there is no photo {number}")
    data = picture_files.read_file(originals.path_of(parts.folder, sha256))
    pixels = picture_files.decode(data, 480 * 360, colour=True).pixels
    return Response(pictures.encode_jpeg(pixels, 85), media_type="image/jpeg")


@router.post("/merge")
def merge(parts: Shared, object_id: Id, other: Annotated[str, Body(embed=True)]) -> dict[str, str]:
    with parts.writer() as writer:
        reshaping.merge(writer, object_id, other)
    return {"id": object_id}


@router.post("/split")
def split(
    parts: Shared, object_id: Id, photos: Annotated[Numbers, Body(embed=True)]
) -> dict[str, str]:
    with parts.writer() as writer:
        return {"id": reshaping.split(writer, object_id, photos)}
