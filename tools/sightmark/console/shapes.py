"""What the HTTP API takes and gives."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from sightmark_protocol import limits
from sightmark_protocol.messages import Kind, Rating

Point = tuple[float, float]
Id = Annotated[
    str, Query(alias="id", max_length=limits.MAX_TEXT_CHARACTERS, description="The object's.")
]
Number = Annotated[int, Query(ge=0, le=2**53)]
Numbers = list[Annotated[int, Field(ge=0, le=2**53)]]
PICTURE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "The file itself: JPEG, PNG, WebP, TIFF or HEIC, of up to 64 MiB.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


async def _upload(request: Request) -> bytes:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, as curl's --data-binary does")
    return await request.body()


Upload = Annotated[bytes, Depends(_upload)]


class Problem(BaseModel):
    error: str


class Found(BaseModel):
    id: str
    title: str
    confidence: float
    corners: list[Point]
    kind: Kind


class Recognised(BaseModel):
    ms: float
    objects: list[Found]
    partial: bool


class Added(BaseModel):
    id: str
    status: str
    recognition: Rating | None
    tracking: Rating | None
    duplicates: list[str]
    look_alikes: list[str]


class Changes(BaseModel):
    """A missing key keeps its value, and null clears it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    title: str | None = None
    description: str | None = None
    link: str | None = None
    credit: str | None = None
    kind: Kind | None = None
    width_m: float | None = None
    position: Point | None = None
