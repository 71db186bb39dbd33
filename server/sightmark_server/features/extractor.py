"""The batch feature extractor."""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_server.features import descriptor, detector

WORKING_PIXELS = 640 * 480


@dataclass(frozen=True)
class Selection:
    """Which blobs to describe."""

    count: int = 1000
    favour_large: float = 1.5  # large blobs are the ones that survive blur and distance
    favour_faint: float = 1.0  # 2 divides local contrast out wholly; 0 takes the boldest blobs
    neighbourhood: int = 55  # the width in pixels over which that contrast is measured


@dataclass(frozen=True)
class Features:
    keypoints: Array  # rows of x, y, sigma and angle, in the pixels of the given picture
    descriptors: Array


class Extractor:
    """Finds a picture's blobs once, and describes them in as many helpings as are asked for."""

    def __init__(
        self, grey: Array, pixels: int = WORKING_PIXELS, max_enlargement: float = 1.5
    ) -> None:
        size = geometry.size_of(grey)
        working_size = pictures.size_within(size, pixels, max_enlargement)
        self._factors = np.divide(size, working_size)
        self._levels = detector.scale_space(pictures.resize(grey, working_size))
        found = detector.detect(self._levels)
        self._blobs = np.concatenate([np.empty((0, 4), np.float32), *found])
        self._level_ends = np.cumsum([len(blobs) for blobs in found], dtype=int)
        self._steps = np.repeat(
            np.array([level.step for level in self._levels], np.float32), [len(b) for b in found]
        )
        self._taken = np.zeros(len(self._blobs), bool)

    def places(self, rows: Array | slice = slice(None)) -> Array:
        """Where the blobs lie in the picture."""
        return (self._blobs[rows, :2] * self._steps[rows, None] + 0.5) * self._factors - 0.5

    def take(self, selection: Selection, allowed: Array | bool = True) -> Features:
        """The best blobs that no earlier helping took. `allowed` is a mask over `places`."""
        sigmas, responses = self._blobs[:, 2] * self._steps, self._blobs[:, 3]
        contrast = self._local_contrast(selection.neighbourhood)
        merit = responses * sigmas**selection.favour_large / contrast**selection.favour_faint
        rows = np.flatnonzero(~self._taken & allowed)
        if len(rows) > selection.count:
            rows = np.sort(rows[np.argpartition(-merit[rows], selection.count)[: selection.count]])
        self._taken[rows] = True

        keypoints = self._blobs[rows]
        descriptors = np.empty((len(rows), descriptor.DIMENSIONS), np.float32)
        start = 0
        for level, end in zip(self._levels, np.searchsorted(rows, self._level_ends), strict=True):
            part = slice(start, end)
            keypoints[part, 3], descriptors[part] = descriptor.describe(
                level.pixels, keypoints[part]
            )
            start = end
        keypoints[:, :2] = self.places(rows)
        keypoints[:, 2] *= self._steps[rows] * self._factors.mean()
        return Features(keypoints, descriptors)

    def _local_contrast(self, width: int) -> Array:
        """The standard deviation around each blob, with a floor for plain areas."""
        if not self._levels:
            return np.empty(0, np.float32)
        coarse = [level for level in self._levels[::2] if 7 * level.step <= width][-1]
        window = (width // coarse.step | 1,) * 2
        mean = cv2.blur(coarse.pixels, window)
        variance = np.maximum(cv2.blur(coarse.pixels**2, window) - mean**2, 0)
        x, y = (self._blobs[:, :2].T * (self._steps / coarse.step)).astype(np.intp)
        return np.sqrt(variance + width / 3.5)[y, x]
