"""Sizes past which input is refused before any work is done on it."""

MAX_MESSAGE_BYTES = 8 * 2**20
MAX_LIST_ITEMS = 256
MAX_MESSAGE_ITEMS = 10_000
MAX_IMAGEZMQ_BYTES = 64 * 2**20
MAX_COPIED_PICTURES = 2000
MAX_NAME_CHARACTERS = 100
MAX_TEXT_CHARACTERS = 1000
MAX_LINK_CHARACTERS = 2000
MAX_DESCRIPTION_CHARACTERS = 20_000
MAX_PICTURE_BYTES = 256 * 2**20
MAX_MANIFEST_BYTES = 256 * 2**20
MAX_PICTURE_PIXELS = 120_000_000
MAX_REQUEST_PIXELS = 4096 * 4096
MAX_JPEG_SCANS = 100  # usually ten; each takes a pass over all its pixels
MAX_FRAME_SIDE = 16_384

# Recognition needs no more, so a picture is halved for as long as it keeps this many.
ENOUGH_PIXELS = 470_000
