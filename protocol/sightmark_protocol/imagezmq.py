"""The two parts that an imagezmq sender makes of a frame: a JSON header, and JPEG or pixels."""

import json
import math

import numpy as np

from sightmark_protocol import limits
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array

_MAX_HEADER_BYTES = 2**16


def unpack(header: bytes, buffer: bytes) -> tuple[str, bytes | Array]:
    """The sender's text, and the JPEG or the pixels."""
    try:
        about = json.loads(header[:_MAX_HEADER_BYTES])
        name = str(about["msg"])[: limits.MAX_TEXT_CHARACTERS]
        if "shape" not in about:
            return name, buffer
        dtype, shape = about["dtype"], [int(side) for side in about["shape"][:4]]
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        raise PictureError("not a frame from imagezmq") from None
    if dtype != "uint8" or min(shape, default=0) < 1 or math.prod(shape) != len(buffer):
        raise PictureError("raw pixels must be uint8, and as many as their shape says")
    return name, np.frombuffer(buffer, np.uint8).reshape(shape)
