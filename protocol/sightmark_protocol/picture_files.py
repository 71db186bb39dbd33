"""Reading picture files as people save them. The edge's core does not import this."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from sightmark_protocol import limits, pictures
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array, Size

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP", "GIF", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".bmp", ".gif"}
    | {".jfif", ".jpe", ".pgm", ".ppm"}
)
_UPRIGHT_FROM_EXIF = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pi_heif.register_heif_opener()


@dataclass(frozen=True)
class Picture:
    pixels: Array  # grey or BGR; upright, and perhaps reduced
    original_size: Size  # upright


def find_pictures(paths: Iterable[Path]) -> Iterator[Path]:
    """Each path itself or, for a folder, the pictures below it that are not hidden."""
    for path in paths:
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in SUFFIXES
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        # A folder without pictures is passed on, so that reading it reports the fact.
        yield from found or [path]


def read_file(path: Path) -> bytes:
    try:
        size, limit = path.stat().st_size, limits.MAX_PICTURE_BYTES
        with path.open("rb") as file:  # a pipe has no size, and may have no end
            data = b"" if size > limit else file.read(size or limit + 1)
        if max(size, len(data)) > limit:
            raise PictureError(f"larger than the limit of {limit >> 20} MiB")
        return data
    except FileNotFoundError:
        raise PictureError("no such file") from None
    except IsADirectoryError:
        raise PictureError("a folder with no pictures in it") from None
    except OSError as error:
        raise PictureError(str(error.strerror).lower()) from None


def decode(
    data: bytes,
    pixels: int | None = None,
    formats: tuple[str, ...] = FORMATS,
    max_pixels: int = limits.MAX_PICTURE_PIXELS,
    colour: bool = False,
) -> Picture:
    """Decode to upright grey or BGR, reduced to about `pixels` or else to a useful size."""
    with opened(data, formats, max_pixels) as image:
        return _upright(image, pixels, "RGB" if colour else "L")


def stored_size(data: bytes) -> Size:
    """The size in the file's header, before any turn."""
    with opened(data) as image:
        return image.size


@contextlib.contextmanager
def opened(
    data: bytes, formats: tuple[str, ...] = FORMATS, max_pixels: int = limits.MAX_PICTURE_PIXELS
) -> Iterator[Image.Image]:
    """The file with only its header read. Failures in the block become a PictureError."""
    too_large = PictureError(f"more than the limit of {max_pixels:,} pixels")
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
        if image.width * image.height > max_pixels:
            raise too_large
        if image.info.get("progressive") and _scans(data) > limits.MAX_JPEG_SCANS:
            raise PictureError(f"more than the limit of {limits.MAX_JPEG_SCANS} progressive scans")
        yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise PictureError(f"not a picture ({', '.join(formats)})") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PictureError(f"damaged picture: {error}") from None


def _scans(data: bytes) -> int:
    """Markers that start a scan, with a header of a length that one can have."""
    found = re.finditer(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]", data)
    return len(list(itertools.islice(found, limits.MAX_JPEG_SCANS + 1)))


def _upright(image: Image.Image, pixels: int | None, mode: str) -> Picture:
    size = image.size
    reduced = pictures.size_within(size, pixels) if pixels else pictures.useful_size(size)
    # libjpeg can skip the colour and decode straight to 1/2, 1/4 or 1/8 of the size.
    draft = image.draft(mode, (max(reduced[0] - 1, 1), max(reduced[1] - 1, 1)))  # ours round up
    image.load()
    # Read after loading: the TIFF and HEIF readers turn the picture themselves and drop the tag.
    turn = _UPRIGHT_FROM_EXIF.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    box = draft[1] if draft else None
    gap = None if pixels else 1.0  # whole factors are then averaged, not filtered
    image = _converted(image, mode).resize(reduced, Image.Resampling.HAMMING, box, gap)
    if turn is not None:
        image = image.transpose(turn)
    if image.size != reduced:
        size = size[1], size[0]
    values = np.array(image)
    return Picture(values if mode == "L" else cv2.cvtColor(values, cv2.COLOR_RGB2BGR), size)


def _converted(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # convert() would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32)).clip(min=0)
        image = Image.fromarray((values * (255 / max(values.max(), 1e-9))).astype(np.uint8))
    elif image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    elif image.mode == "LAB":
        image = image.getchannel("L")
    return image.convert(mode)
