"""Blobs as maxima of the determinant of the Hessian in a Gaussian scale space."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.jit import kernel, lowest_bit

SIGMA = 1.2  # of each octave's first level, in that octave's pixels
_INPUT_SIGMA = 0.5
_MIN_SIDE = 12
_BORDER = 2
_MIN_RESPONSE = 0.3
# Lifts the shadows, so that detail in dark pictures still counts.
_TONE_CURVE = (275 * ((np.arange(256) + 8) / 263) ** 0.75).astype(np.float32)


@dataclass(frozen=True)
class Level:
    pixels: Array  # float32
    sigma: float  # in this level's pixels
    step: int  # picture pixels per level pixel


def scale_space(grey: Array) -> list[Level]:
    """Two levels an octave. There is no doubled picture, where SIFT spends most of its time."""
    levels = []
    pixels = _blur(cv2.LUT(grey, _TONE_CURVE), _INPUT_SIGMA, SIGMA)
    step = 1
    while min(pixels.shape) >= _MIN_SIDE:
        middle = _blur(pixels, SIGMA, SIGMA * math.sqrt(2))
        levels += [Level(pixels, SIGMA, step), Level(middle, SIGMA * math.sqrt(2), step)]
        pixels = np.ascontiguousarray(_blur(middle, SIGMA * math.sqrt(2), 2 * SIGMA)[::2, ::2])
        step *= 2
    return levels


def _blur(pixels: Array, old_sigma: float, new_sigma: float) -> Array:
    sigma = math.sqrt(new_sigma**2 - old_sigma**2)
    side = 2 * math.ceil(2.3 * sigma) + 1
    return cv2.GaussianBlur(pixels, (side, side), sigma, borderType=cv2.BORDER_REPLICATE)


def detect(levels: list[Level]) -> list[Array]:
    """Per level, rows of x, y, sigma (all in that level's pixels) and response."""
    responses = [_hessian(level.pixels, level.sigma) for level in levels]
    blobs = []
    for index, level in enumerate(levels):
        # The first and last levels stand in for their own missing neighbour.
        finer, coarser = max(index - 1, 0), min(index + 1, len(levels) - 1)
        blobs.append(
            _maxima(
                responses[index],
                responses[finer],
                level.step / levels[finer].step,
                responses[coarser],
                level.step / levels[coarser].step,
                level.sigma,
            )
        )
    return blobs


@kernel
def _hessian(pixels: Array, sigma: float) -> Array:
    height, width = pixels.shape
    response = np.zeros((height, width), np.float32)
    # Finite differences blur a little, which the scale normalisation has to include.
    gain = np.float32((sigma * sigma + 0.15) ** 2)
    for y in range(1, height - 1):
        above, row, below, out = pixels[y - 1], pixels[y], pixels[y + 1], response[y]
        for x in range(width - 2):
            twice = row[x + 1] + row[x + 1]
            xx = row[x] + row[x + 2] - twice
            yy = above[x + 1] + below[x + 1] - twice
            xy = (above[x] - above[x + 2] - below[x] + below[x + 2]) * np.float32(0.25)
            out[x + 1] = (xx * yy - xy * xy) * gain
    return response


@kernel
def _maxima(
    response: Array,
    finer: Array,
    finer_scale: float,
    coarser: Array,
    coarser_scale: float,
    sigma: float,
) -> Array:
    height, width = response.shape
    blobs = np.empty((height * width // 4, 4), np.float32)
    is_peak = np.zeros(-(-width // 8) * 8, np.bool_)
    eights = is_peak.view(np.uint64)
    peaks = np.empty(width, np.int64)
    count = 0
    for y in range(_BORDER, height - _BORDER):
        above, row, below = response[y - 1], response[y], response[y + 1]
        for x in range(width - 2):  # without branches, so that it vectorises
            value = row[x + 1]
            is_peak[x + 1] = (
                (value > np.float32(_MIN_RESPONSE))
                & (value > row[x]) & (value >= row[x + 2])
                & (value > above[x]) & (value > above[x + 1]) & (value > above[x + 2])
                & (value >= below[x]) & (value >= below[x + 1]) & (value >= below[x + 2])
            )  # fmt: skip
        is_peak[:_BORDER] = is_peak[width - _BORDER :] = False
        found = 0
        for eight in range(len(eights)):  # peaks are few, so most are passed over eight at a time
            bits = eights[eight]
            while bits:
                peaks[found] = 8 * eight + (lowest_bit(bits) >> 3)
                bits &= bits - np.uint64(1)
                found += 1
        for x in peaks[:found]:
            value = row[x]
            peak_x = x + parabola_peak(row[x - 1], value, row[x + 1])
            peak_y = y + parabola_peak(above[x], value, below[x])
            under = _nearest(finer, peak_x * finer_scale, peak_y * finer_scale)
            over = _nearest(coarser, peak_x * coarser_scale, peak_y * coarser_scale)
            if under > value or over > value:
                continue
            blobs[count, 0] = peak_x
            blobs[count, 1] = peak_y
            blobs[count, 2] = sigma * 2 ** (parabola_peak(under, value, over) / 2)
            blobs[count, 3] = value
            count += 1
    return blobs[:count]


@kernel
def _nearest(values: Array, x: float, y: float) -> float:
    return values[min(int(y + 0.5), values.shape[0] - 1), min(int(x + 0.5), values.shape[1] - 1)]


@kernel
def parabola_peak(before: float, at: float, after: float) -> float:
    return 0.5 * (after - before) / max(2 * at - before - after, 1e-9)
