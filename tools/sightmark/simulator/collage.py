"""Single grey frames, made by pasting pictures onto a photo."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array

_SIZE = (640, 480)
_FOCAL_LENGTH = 550


def backdrop(photo: Array) -> Array:
    return pictures.resize(photo, _SIZE).astype(np.float32)


def paste(
    frame: Array,
    picture: Array,
    width: float,
    tilt_degrees: float,
    centre: ArrayLike,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """The frame with the picture on it, dimmed, turned and tilted at random; and its corners."""
    size = width, width * picture.shape[0] / picture.shape[1]
    axis, roll = random.uniform([0, -0.5], [np.pi, 0.5])
    tilt = np.radians(tilt_degrees) * np.array([np.cos(axis), np.sin(axis), 0])
    rotation = cv2.Rodrigues(np.array([0, 0, roll]))[0] @ cv2.Rodrigues(tilt)[0]
    points = (geometry.UNIT_SQUARE - 0.5) * size @ rotation[:, :2].T + [0, 0, _FOCAL_LENGTH]
    corners = _FOCAL_LENGTH * points[:, :2] / points[:, 2:] + centre

    # Drawn at twice the size and then reduced, against aliasing.
    source = pictures.resize(picture, (round(2 * size[0]), round(2 * size[1])))
    layers = cv2.merge([source * random.uniform(0.6, 0.9) + 20, np.ones(source.shape)])
    large_from_source = (
        geometry.scaling(2, 2)
        @ geometry.from_outline(corners)
        @ geometry.invert(geometry.picture_from_object(geometry.size_of(source)))
    )
    large = cv2.warpPerspective(layers, large_from_source, pictures.scaled_size(_SIZE, 2))
    drawn, opacity = cv2.split(pictures.resize(large, _SIZE))
    return frame * (1 - opacity) + drawn, corners


def photograph(frame: Array, random: np.random.Generator) -> bytes:
    """A JPEG, with the softness and noise of a small camera."""
    noisy = cv2.GaussianBlur(frame, (0, 0), 0.6) + random.normal(0, 2, frame.shape)
    return pictures.encode_jpeg(noisy.clip(0, 255).astype(np.uint8), 80)
