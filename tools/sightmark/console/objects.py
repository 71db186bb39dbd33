"""The catalogue over HTTP."""

import base64
import dataclasses
import itertools
import re
import time
from pathlib import Path
from typing import Annotated, Any, cast

from fastapi import APIRouter, HTTPException, Query, Request, Response

from sightmark.console.parts import Shared
from sightmark.console.shapes import (
    PICTURE_BODY,
    Added,
    Changes,
    Id,
    Number,
    Point,
    Recognised,
    Upload,
)
from sightmark.console.tokens import Role
from sightmark_protocol.errors import ArgumentError, PictureError
from sightmark_protocol.messages import Kind, Position
from sightmark_server.catalogue.additions import Addition, Details, clean_text, corners_from
from sightmark_server.catalogue.browsing import Page, Shown
from sightmark_server.catalogue.examining import AddResult
from sightmark_server.recognition import explaining

router = APIRouter(prefix="/api")
_PICTURE_HEADERS = {"Cache-Control": "private, max-age=300"}


@router.post("/recognize", openapi_extra=PICTURE_BODY, response_model=Recognised)
async def recognize(
    parts: Shared, picture: Upload, latitude: float | None = None, longitude: float | None = None
) -> dict[str, Any]:
    """The objects in a picture, best first; none if it is unknown. A position favours near ones."""
    if (latitude is None) != (longitude is None):
        raise ArgumentError("give both latitude and longitude, or neither")
    position = None if latitude is None or longitude is None else Position(latitude, longitude)
    started = time.perf_counter()
    found = await parts.client.recognize(picture, position)
    ms = round(1000 * (time.perf_counter() - started), 2)
    return {"ms": ms, "objects": [each.as_json() for each in found], "partial": found.partial}


@router.post("/objects", openapi_extra=PICTURE_BODY)
def enrol(
    request: Request,
    parts: Shared,
    picture: Upload,
    name: Annotated[str, Query(max_length=255, description="The file's name.")] = "picture.jpg",
    object_id: Annotated[
        str | None,
        Query(alias="id", description="Add to this object. Default: a new one, named by the file."),
    ] = None,
    title: str | None = None,
    kind: Kind | None = None,
    corners: Annotated[
        list[float] | None, Query(description="Eight times: x and y, clockwise from top-left.")
    ] = None,
) -> Added:
    """Enrol a picture, and say how well it will be recognised and what it resembles."""
    is_owner = request.state.role is Role.OWNER
    if object_id is not None and not is_owner:
        raise HTTPException(403, "a phone may only add new objects")
    path = Path(clean_text(name).replace("\\", "/").rpartition("/")[2])
    with parts.writer() as writer:
        if object_id is None:
            stem = re.sub(r"\.\w+$", "", path.name).strip() or "picture"
            ids = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            same = picture if is_owner else b""  # then its details may change
            object_id = next(each for each in ids if parts.browser.is_free(each, same))
        path = _unused_name(path, parts.browser.one(object_id))
        details = cast(Details, {k: v for k, v in {"title": title, "kind": kind}.items() if v})
        (result,) = writer.add(
            [Addition(path, object_id, details, corners_from(None, corners), picture)]
        )
    return _added(result)


@router.get("/objects")
def list_objects(
    parts: Shared,
    search: Annotated[
        str, Query(max_length=200, description="In ids, titles and descriptions.")
    ] = "",
    before: Annotated[
        int | None, Query(ge=0, le=2**53, description="The last page's `next`.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 48,
) -> Page:
    """A page of the objects, the newest first."""
    return parts.browser.page(search, before, limit)


@router.get("/object")
def show(parts: Shared, object_id: Id) -> Shown:
    """One object."""
    return _existing(parts, object_id)


@router.patch("/object")
def edit(parts: Shared, object_id: Id, changes: Changes) -> Shown:
    """Change an object's details."""
    details = changes.model_dump(exclude_unset=True)
    if "position" in details:
        details["position"] = Position.of(details["position"])
    _existing(parts, object_id)
    with parts.writer() as writer:
        writer.edit(object_id, cast(Details, details))
    return _existing(parts, object_id)


@router.delete("/object", status_code=204)
def remove(request: Request, parts: Shared, object_id: Id, image: str | None = None) -> None:
    """Erase an object at once, or only its picture with the file name `image`."""
    if unknown := request.query_params.keys() - {"id", "image", "token"}:
        raise ArgumentError(f"it takes id and image, but not {min(unknown)!r}")
    with parts.writer() as writer:
        if _existing(parts, object_id).images.count(image or "") > 1:
            raise HTTPException(409, f"several of its pictures are called {image!r}")
        if missing := writer.remove([object_id], image):
            raise HTTPException(404, missing[0])


@router.get("/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def picture(parts: Shared, number: Number, whole: bool = False) -> Response:
    """A small JPEG of what was enrolled or, with `whole`, a larger one of the photo it is from."""
    if (jpeg := parts.browser.jpeg(number, whole)) is None:
        raise HTTPException(404, f"there is no picture {number}")
    return Response(jpeg, media_type="image/jpeg", headers=_PICTURE_HEADERS)


@router.get("/corners", include_in_schema=False)
def corners_of(parts: Shared, number: Number) -> list[list[float]] | None:
    return parts.browser.corners_of(number)


@router.put("/corners", include_in_schema=False)
def set_corners(parts: Shared, number: Number, shares: tuple[Point, Point, Point, Point]) -> Added:
    if (addition := parts.browser.with_corners(number, shares)) is None:
        raise HTTPException(404, f"there is no picture {number} of yours")
    with parts.writer() as writer:
        (result,) = writer.add([addition])
    return _added(result)


@router.get("/details", include_in_schema=False)
async def details(parts: Shared, object_id: Id) -> dict[str, Any]:
    about = await parts.client.details(clean_text(object_id))
    thumbnail = about.thumbnail and base64.b64encode(about.thumbnail).decode()
    return {**dataclasses.asdict(about), "thumbnail": thumbnail}


@router.post("/explain", include_in_schema=False)
def explain(parts: Shared, picture: Upload) -> dict[str, Any]:
    with parts.reader.snapshot() as catalogue:
        found = explaining.explain(catalogue, picture)
    return {**dataclasses.asdict(found), "photo": base64.b64encode(found.photo).decode()}


def _existing(parts: Shared, object_id: str) -> Shown:
    if (shown := parts.browser.one(object_id)) is None:
        raise HTTPException(404, f"no object has the id {object_id!r}")
    return shown


def _unused_name(path: Path, owner: Shown | None) -> Path:
    """Phones call every photo image.jpg, and a picture is removed by its name."""
    numbered = (Path(f"{path.stem}-{number}{path.suffix}") for number in itertools.count(2))
    taken = owner.images if owner else ()
    return next(each for each in itertools.chain([path], numbered) if each.name not in taken)


def _added(result: AddResult) -> Added:
    if result.status == "failed":
        raise PictureError(result.reason)
    return Added.model_validate(result, from_attributes=True)
