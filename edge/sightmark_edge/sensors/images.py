"""Frames that come as JPEG or PNG. A run and its replay decode them in the same way."""

import functools
import struct
from collections.abc import Iterator

import cv2
import numpy as np

from sightmark_edge.events import Frame
from sightmark_protocol import limits
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array, Size

JPEG_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
START_OF_SCAN = 0xDA
_SIZE_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_PIXELS = 4 * limits.MAX_REQUEST_PIXELS


def is_jpeg(data: bytes) -> bool:
    return data.startswith(JPEG_START)


def frame_of(t_ns: int, image: bytes) -> Frame:
    colour = functools.partial(_decode, image, cv2.IMREAD_COLOR) if is_jpeg(image) else None
    return Frame(t_ns, _decode(image, cv2.IMREAD_GRAYSCALE), image, colour=colour)


def size_in_header(data: bytes) -> Size:
    if data.startswith(b"\x89PNG") and len(data) >= 24:
        return struct.unpack_from(">2I", data, 16)
    for marker, place in jpeg_segments(data) if is_jpeg(data) else ():
        if marker in _SIZE_MARKERS and place + 9 <= len(data):
            height, width = struct.unpack_from(">2H", data, place + 5)
            return width, height
    raise PictureError("not a JPEG or PNG picture")


def jpeg_segments(data: bytes | bytearray) -> Iterator[tuple[int, int]]:
    """Each marker and its place, up to the scan's. One of -1 is where a marker should be."""
    place = 2
    while place + 4 <= len(data):
        marker = data[place + 1] if data[place] == 0xFF else -1
        if marker == 0xFF:  # padding
            place += 1
            continue
        yield marker, place
        if marker in (START_OF_SCAN, -1):
            return
        place += 2 + int.from_bytes(data[place + 2 : place + 4])


def _decode(data: bytes, mode: int) -> Array:
    width, height = size_in_header(data)
    if width * height > _MAX_PIXELS or max(width, height) > limits.MAX_FRAME_SIDE:
        raise PictureError(f"a frame of {width} x {height} pixels is past the limit")
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), mode | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise PictureError("a damaged picture")
    return pixels
