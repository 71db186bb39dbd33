"""Sizes past which input is refused before any work is done on it."""

MAX_MESSAGE_BYTES = 8 * 2**20
MAX_LIST_ITEMS = 256
MAX_TEXT_CHARACTERS = 1000
MAX_PICTURE_BYTES = 256 * 2**20
MAX_PICTURE_PIXELS = 120_000_000
MAX_REQUEST_PIXELS = 4096 * 4096
MAX_FRAME_SIDE = 16_384

# Recognition looks at no more than this, so senders shrink anything larger.
USEFUL_REQUEST_PIXELS = 1280 * 960
