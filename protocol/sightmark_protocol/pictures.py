"""Helpers for pictures held as arrays."""

from collections.abc import Callable

import cv2
import numpy as np

from sightmark_protocol import geometry, limits
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.messages import Point

_HALVING = geometry.scaling(0.5, 0.5)
_PROBES = np.array([[[0.0, 0.0]], [[2.0, 0.0]], [[0.0, 2.0]]])
_GREY_FROM_CHANNELS = {3: cv2.COLOR_BGR2GRAY, 4: cv2.COLOR_BGRA2GRAY}
_BGR_FROM_CHANNELS = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


def grey_copy(picture: Array) -> Array:
    """A grey copy of a caller's grey, BGR or BGRA array."""
    code = _GREY_FROM_CHANNELS.get(channels_of(picture))
    return (
        picture.reshape(picture.shape[:2]).copy() if code is None else cv2.cvtColor(picture, code)
    )


def colour_copy(picture: Array) -> Array:
    """A BGR copy of a caller's grey, BGR or BGRA array."""
    code = _BGR_FROM_CHANNELS.get(channels_of(picture))
    return picture.copy() if code is None else cv2.cvtColor(picture, code)


def channels_of(picture: Array) -> int:
    """A PictureError says why an array is no frame."""
    if not isinstance(picture, np.ndarray) or picture.dtype != np.uint8:
        found = getattr(picture, "dtype", type(picture).__name__)
        raise PictureError(f"a frame must be a numpy array of uint8, not {found}")
    if picture.ndim < 2 or picture.shape[2:] not in ((), (1,), (3,), (4,)) or not picture.size:
        raise PictureError(f"a frame must be grey, BGR or BGRA, not of shape {picture.shape}")
    if max(picture.shape) > limits.MAX_FRAME_SIDE:
        raise PictureError(f"a frame's sides are limited to {limits.MAX_FRAME_SIDE} pixels")
    return 1 if picture.ndim == 2 else picture.shape[2]


def scaled_size(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def size_within(size: Size, pixels: int, max_factor: float = 1.0) -> Size:
    """The size of the same shape that has about `pixels`, enlarged by `max_factor` at most."""
    return scaled_size(size, min(max_factor, (pixels / (size[0] * size[1])) ** 0.5))


def useful_size(size: Size) -> Size:
    """As recognition wants a picture: halved, which is quick, for as long as enough is left."""
    while size[0] * size[1] >= 4 * limits.ENOUGH_PIXELS:
        size = -(-size[0] // 2), -(-size[1] // 2)
    return size


def resize(picture: Array, size: Size) -> Array:
    """Resize without aliasing."""
    width, height = geometry.size_of(picture)
    if (width, height) == size:
        return picture
    if width % 2 == height % 2 == 0 and 2 * size[0] <= width and 2 * size[1] <= height:
        return resize(_halved(picture), size)  # twenty times as quick as any other factor
    if size[0] > width:
        return cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def encode_jpeg(picture: Array, quality: int) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def pack_for_request(grey: Array, frame: Size, size: Size, quality: int) -> tuple[bytes, Point]:
    """A request's `jpeg`, of `size`, and its `scale`, for a picture that covers a whole frame."""
    return encode_jpeg(resize(grey, size), quality), (size[0] / frame[0], size[1] / frame[1])


def decode_template(jpeg: bytes) -> Array | None:
    if not jpeg:
        return None
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


def local_contrast(grey: Array, window: int = 15) -> Array:
    """A copy with local brightness and contrast divided out, so that lighting does not matter."""
    detail = cv2.subtract(grey, cv2.blur(grey, (window, window)), dtype=cv2.CV_32F)
    spread = cv2.blur(np.abs(detail), (window, window))
    spread += 2.0  # keeps the noise of plain areas small
    return np.clip(cv2.divide(detail, spread, scale=40) + 128, 0, 255).astype(np.uint8)


def _halved(picture: Array) -> Array:
    height, width = picture.shape[0] // 2, picture.shape[1] // 2
    return cv2.resize(
        picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
    )


class Pyramid:
    """A picture and its halvings, each made when first needed.

    Callers work in an ideal picture. `bend`, if given, takes float32 places of shape
    rows x columns x 2 from there to the real one, through lens distortion or a rolling shutter.
    """

    def __init__(self, grey: Array, bend: Callable[[Array], Array] | None = None) -> None:
        self.bend, self.size = bend, geometry.size_of(grey)
        self._hold(grey)

    @property
    def grey(self) -> Array:
        return self.level_for(1)[0]

    def level_for(self, step: float) -> tuple[Array, Array]:
        """The level that can be sampled every `step` pixels, and the map from the picture to it."""
        return self._held_level(step)

    def sample(self, picture_from_view: Array, places: Array, step: float) -> Array:
        """The values at a view's `places`, which lie about `step` pixels apart in the picture."""
        level, places = self._in_level(picture_from_view, places, step)
        return cv2.remap(level, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def warp(self, picture_from_view: Array, size: Size) -> Array:
        """The picture as seen from another view."""
        step = geometry.local_scale(picture_from_view, size[0] / 2, size[1] / 2)
        if self.bend is not None:
            places = cv2.merge(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))
            return self.sample(picture_from_view, places, step)
        level, level_from_picture = self.level_for(step)
        return cv2.warpPerspective(
            level,
            level_from_picture @ picture_from_view,
            size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def bent(self, points: Array) -> Array:
        return points if self.bend is None else self.bend(points[None].astype(np.float32))[0]

    def unbent(self, points: Array) -> Array:
        """By Newton's method, since a wide lens bends too much for plain iteration."""
        ideal = points
        for _ in range(0 if self.bend is None else 20):
            at, right, below = self.bent((ideal + _PROBES).reshape(-1, 2)).reshape(3, -1, 2)
            if np.abs(points - at).max() < 0.01:
                break
            slopes = np.stack([right - at, below - at], axis=-1) / _PROBES.max() + 1e-3 * np.eye(2)
            ideal = ideal + np.linalg.solve(slopes, (points - at)[..., None])[..., 0]
        return ideal

    def _hold(self, grey: Array, origin: tuple[int, int] = (0, 0)) -> None:
        """`origin` is where its first pixel lies in the picture."""
        self._levels, self._maps = [grey], [geometry.translation(-origin[0], -origin[1])]

    def _held_level(self, step: float) -> tuple[Array, Array]:
        depth, levels = 0, self._levels
        while step > 1.5 * 2**depth and min(levels[depth].shape[:2]) >= 16:
            depth += 1
            if depth == len(levels):
                levels.append(_halved(levels[-1]))
                self._maps.append(_HALVING @ self._maps[-1])
        return levels[depth], self._maps[depth]

    def _in_level(
        self, picture_from_view: Array, places: Array, step: float
    ) -> tuple[Array, Array]:
        level, level_from_picture = self._held_level(step)
        if self.bend is None:
            return level, cv2.perspectiveTransform(places, level_from_picture @ picture_from_view)
        bent = self.bend(cv2.perspectiveTransform(places, picture_from_view))
        return level, cv2.perspectiveTransform(bent, level_from_picture)
