"""The two parts that an imagezmq sender makes of a frame: a JSON header, and JPEG or pixels."""

import contextlib
import json
import math

import numpy as np

from sightmark_protocol import limits
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array

_MAX_HEADER_BYTES = 2**16
_MALFORMED = (ValueError, KeyError, TypeError, RecursionError, OverflowError)


def text_of(header: bytes) -> str | None:
    """What the sender calls itself or the frame."""
    with contextlib.suppress(*_MALFORMED):
        return str(json.loads(header[:_MAX_HEADER_BYTES])["msg"])[: limits.MAX_TEXT_CHARACTERS]
    return None


def picture_of(header: bytes, buffer: bytes) -> bytes | Array:
    """The JPEG or the pixels."""
    try:
        about = json.loads(header[:_MAX_HEADER_BYTES])
        if "shape" not in about:
            return buffer
        dtype, shape = about["dtype"], [int(side) for side in about["shape"][:4]]
    except _MALFORMED:
        raise PictureError("not a frame from imagezmq") from None
    if dtype != "uint8" or min(shape, default=0) < 1 or math.prod(shape) != len(buffer):
        raise PictureError("raw pixels must be uint8, and as many as their shape says")
    return np.frombuffer(buffer, np.uint8).reshape(shape)
