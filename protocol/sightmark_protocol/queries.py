"""Single pictures as callers give them, made ready for recognition or search."""

import os
from pathlib import Path

import numpy as np

from sightmark_protocol import geometry, limits, picture_files, pictures
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position, PositionLike, RecognizeRequest

PictureLike = str | os.PathLike[str] | bytes | Array

Box = tuple[float, float, float, float]  # left, top, right, bottom

_JPEG_START = b"\xff\xd8\xff"
_MAX_UNCHANGED_BYTES = 2**20
_QUALITY = 95


def request_for(
    picture: PictureLike, request_id: int, position: PositionLike | None
) -> RecognizeRequest:
    """`picture` is a file's path, a file's bytes, or a grey, BGR or BGRA array."""
    if isinstance(picture, str | os.PathLike):
        picture = picture_files.read_file(Path(picture))
    if not isinstance(picture, bytes):
        grey = pictures.grey_copy(picture)
        size = geometry.size_of(grey)
    elif _can_travel_unchanged(picture):
        return RecognizeRequest(request_id, picture, position=Position.of(position))
    else:
        decoded = picture_files.decode(picture)
        grey, size = decoded.pixels, decoded.original_size
    if max(grey.shape) > limits.MAX_FRAME_SIDE:
        raise PictureError(f"too long and narrow to hold an object: {size[0]} x {size[1]} pixels")
    useful = pictures.useful_size(geometry.size_of(grey))
    jpeg, scale = pictures.pack_for_request(grey, size, useful, _QUALITY)
    return RecognizeRequest(request_id, jpeg, scale=scale, position=Position.of(position))


def colour_part(picture: PictureLike, box: Box | None) -> Array:
    """The picture in BGR, or the part of it in a box of the upright original's pixels."""
    if isinstance(picture, str | os.PathLike):
        picture = picture_files.read_file(Path(picture))
    if isinstance(picture, bytes):
        # A box may be a small part of a large photo, which then needs its full detail.
        pixels = None if box is None else limits.MAX_REQUEST_PIXELS
        decoded = picture_files.decode(picture, pixels, colour=True)
        bgr, size = decoded.pixels, decoded.original_size
    else:
        bgr = pictures.colour_copy(picture)
        size = geometry.size_of(bgr)
    if box is None:
        return bgr
    scale = np.tile(np.divide(geometry.size_of(bgr), size), 2)
    left, top, right, bottom = np.round(np.clip(box, 0, size * 2) * scale).astype(int)
    if left >= right or top >= bottom:
        raise PictureError(f"the box holds none of the picture's {size[0]} x {size[1]} pixels")
    return bgr[top:bottom, left:right]


def _can_travel_unchanged(data: bytes) -> bool:
    if not data.startswith(_JPEG_START) or len(data) > _MAX_UNCHANGED_BYTES:
        return False
    width, height = picture_files.stored_size(data)
    return width * height <= limits.MAX_REQUEST_PIXELS
