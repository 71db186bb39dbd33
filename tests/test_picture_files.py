import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from sightmark_protocol import picture_files
from sightmark_protocol.errors import PictureError


@pytest.fixture(scope="module")
def photo(posters):
    return Image.fromarray(posters["Coffee"][..., ::-1])


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def difference(grey, image):
    return np.abs(grey - np.asarray(image.convert("L"), float)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_turn_comes_out_upright(photo, format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(photo, "PNG", exif=exif))))
    picture = picture_files.decode(saved(photo, format, exif=exif))
    assert picture.original_size == upright.size
    assert difference(picture.pixels, upright) < 5


@pytest.mark.parametrize(
    ("mode", "format"), [("CMYK", "JPEG"), ("P", "GIF"), ("RGBA", "PNG"), ("RGB", "BMP")]
)
def test_colour_modes_give_the_same_grey(photo, mode, format):
    converted = photo.convert(mode)
    assert difference(picture_files.decode(saved(converted, format)).pixels, converted) < 4


def test_sixteen_bits_are_scaled_not_clipped(photo):
    deep = Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257)
    assert difference(picture_files.decode(saved(deep, "PNG")).pixels, photo) < 1


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("size", "useful"),
    [((1280, 960), (1280, 960)), ((1920, 1080), (960, 540)), ((4031, 3021), (1008, 756))],
)
def test_a_large_picture_is_halved_while_enough_is_left(photo, format, size, useful):
    picture = picture_files.decode(saved(photo.resize(size), format, compress_level=0))
    assert (picture.pixels.shape[::-1], picture.original_size) == (useful, size)
    assert difference(picture.pixels, photo.resize(useful)) < 3


def test_a_large_jpeg_is_reduced_but_keeps_its_size(photo):
    picture = picture_files.decode(saved(photo.resize((4203, 2802)), "JPEG"), pixels=600 * 400)
    assert picture.original_size == (4203, 2802)
    assert difference(picture.pixels, photo) < 3


def test_too_many_pixels_are_refused():
    with pytest.raises(PictureError, match="limit"):
        picture_files.decode(saved(Image.new("1", (20_000, 20_000)), "PNG"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.filterwarnings("ignore")
def test_cut_files_give_a_picture_error(photo, format):
    data = saved(photo, format)
    for length in (0, 3, 20, 200, len(data) // 2):
        with pytest.raises(PictureError):
            picture_files.decode(data[:length])
