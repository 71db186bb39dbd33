"""The batch feature extractor."""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_server.features import descriptor, detector

VERSION = 1  # raise it when features change; catalogues then rebuild their index
_CONTRAST_LEVEL = 4


@dataclass(frozen=True)
class ExtractOptions:
    count: int = 1000
    pixels: int = 640 * 480  # the picture is resized to about this many
    max_enlargement: float = 1.0


@dataclass(frozen=True)
class Features:
    keypoints: Array  # rows of x, y, sigma and angle, in the pixels of the given picture
    descriptors: Array


def extract(grey: Array, options: ExtractOptions) -> Features:
    size = geometry.size_of(grey)
    working_size = pictures.size_within(size, options.pixels, options.max_enlargement)
    levels = detector.scale_space(pictures.resize(grey, working_size))
    keypoints = [np.empty((0, 4), np.float32)]
    descriptors = [np.empty((0, descriptor.DIMENSIONS), np.float32)]
    chosen = _strongest(levels, detector.detect(levels), options.count)
    for level, blobs in zip(levels, chosen, strict=True):
        angles, described = descriptor.describe(level.pixels, blobs)
        keypoints.append(np.column_stack([blobs[:, :3] * level.step, angles]))
        descriptors.append(described)
    found = np.concatenate(keypoints)
    factors = np.divide(size, working_size)
    found[:, :2] = (found[:, :2] + 0.5) * factors - 0.5
    found[:, 2] *= factors.mean()
    return Features(found, np.concatenate(descriptors))


def _strongest(levels: list[detector.Level], blobs: list[Array], count: int) -> list[Array]:
    if not levels:
        return []
    coarse = levels[min(_CONTRAST_LEVEL, len(levels) - 1)]
    contrast = _contrast(coarse.pixels)
    merits = []
    for level, found in zip(levels, blobs, strict=True):
        x, y = (found[:, :2] * (level.step / coarse.step)).astype(int).T
        # Large blobs are the ones that survive blur and distance. Dividing by the contrast
        # nearby gives a dim painting its share beside a bright frame.
        merits.append(found[:, 3] * (found[:, 2] * level.step) ** 1.5 / contrast[y, x])
    merit = np.concatenate(merits)
    if len(merit) <= count:
        return blobs
    keep = np.zeros(len(merit), bool)
    keep[np.argpartition(merit, -count)[-count:]] = True
    masks = np.split(keep, np.cumsum([len(found) for found in blobs])[:-1])
    return [found[mask] for found, mask in zip(blobs, masks, strict=True)]


def _contrast(pixels: Array) -> Array:
    """The standard deviation around each pixel, with a floor for plain areas."""
    mean = cv2.blur(pixels, (15, 15))
    return np.sqrt(np.maximum(cv2.blur(pixels * pixels, (15, 15)) - mean * mean, 0) + 20)
