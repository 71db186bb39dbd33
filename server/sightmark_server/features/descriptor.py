"""An orientation and a SIFT-like gradient histogram for each blob."""

import math

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.features.detector import parabola_peak
from sightmark_server.jit import kernel

DIMENSIONS = 128
_SIDE = 18  # samples; the gradients cover the inner 16 x 16
_SPACING = 0.85  # sigmas between samples
_ORIENTATION_SIDE = 13
_ORIENTATION_SPACING = 0.9
_ORIENTATION_BINS = 36
_SHAPE_GAIN = 0.75  # a full correction helps steep tilts but is noisy on frontal views


def _gaussian(side: int, sigma: float) -> Array:
    return np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / sigma) ** 2).astype(np.float32)


def _pooling() -> Array:
    """Each of 16 samples' weight in each of 4 cells: a tent, under a Gaussian window."""
    tents = np.maximum(1 - abs(np.arange(16)[:, None] - (np.arange(4) * 4 + 1.5)) / 4, 0)
    return (tents * _gaussian(16, 8.0)[:, None]).astype(np.float32)


def _grid(side: int) -> Array:
    return (np.indices((side, side))[::-1].reshape(2, -1) - (side - 1) / 2).astype(np.float32)


_GRID, _ORIENTATION_GRID = _grid(_SIDE), _grid(_ORIENTATION_SIDE)
_POOLING = _pooling()
_ORIENTATION_WINDOW = _gaussian(_ORIENTATION_SIDE - 2, 2.6)
# Laid out like the patch, with zeros where a row's gradients would wrap into the next.
_SHAPE_WINDOW = (
    np.pad(np.outer(*[_gaussian(_ORIENTATION_SIDE - 2, 3.2)] * 2), ((0, 0), (0, 2)))
    .ravel()[:-2]
    .copy()
)


@kernel
def describe(pixels: Array, blobs: Array) -> tuple[Array, Array]:
    """Angles (clockwise on screen) and unit descriptors for rows of x, y and sigma."""
    angles = np.empty(len(blobs), np.float32)
    descriptors = np.empty((len(blobs), DIMENSIONS), np.float32)
    work = np.zeros((3, _SIDE * _SIDE), np.float32)
    scratch = np.empty_like(work)
    patch, strength, direction = work[0], work[1], work[2]
    for index in range(len(blobs)):
        x, y, sigma = blobs[index, 0], blobs[index, 1], blobs[index, 2]
        # The patch's axes in the picture: (a, c) across and (b, d) down, in sigmas.
        step = sigma * _ORIENTATION_SPACING
        _sample(pixels, x, y, step, 0.0, 0.0, step, _ORIENTATION_GRID, scratch, patch)
        a, b, d = _rounding(patch)
        c = b
        _sample(
            pixels, x, y, step * a, step * b, step * c, step * d, _ORIENTATION_GRID, scratch, patch
        )
        _gradients(patch, _ORIENTATION_SIDE, strength, direction)
        turn = _main_direction(strength, direction)
        cos, sin = math.cos(turn), math.sin(turn)
        a, b, c, d = a * cos + b * sin, b * cos - a * sin, c * cos + d * sin, d * cos - c * sin
        step = sigma * _SPACING
        _sample(pixels, x, y, step * a, step * b, step * c, step * d, _GRID, scratch, patch)
        _gradients(patch, _SIDE, strength, direction)
        angle = math.atan2(c, a) % (2 * math.pi)
        _pool(strength, direction, descriptors[index])
        angles[index] = angle
    return angles, descriptors


@kernel
def _rounding(patch: Array) -> tuple[float, float, float]:
    """The symmetric stretch, of unit area, that makes a patch's gradients more even all round.

    This one step of affine adaptation undoes much of a tilt.
    """
    side = _ORIENTATION_SIDE
    left, right, above, below = patch[side:], patch[side + 2 :], patch[1:], patch[2 * side + 1 :]
    xx = xy = yy = np.float32(1e-6)
    for index in range(len(_SHAPE_WINDOW)):
        dx, dy = right[index] - left[index], below[index] - above[index]
        xx += _SHAPE_WINDOW[index] * dx * dx
        xy += _SHAPE_WINDOW[index] * dx * dy
        yy += _SHAPE_WINDOW[index] * dy * dy
    mean, spread = float(xx + yy) / 2, math.hypot((xx - yy) / 2, xy) + 1e-9
    ratio = min((mean + spread) / max(mean - spread, 1e-9), 9.0)
    stretch = ratio ** (_SHAPE_GAIN / 4)
    even, odd = (stretch + 1 / stretch) / 2, (stretch - 1 / stretch) / 2
    cos, sin = (xx - yy) / 2 / spread, xy / spread
    return even - odd * cos, -odd * sin, even + odd * cos


@kernel
def _sample(
    pixels: Array,
    x: float,
    y: float,
    a: float,
    b: float,
    c: float,
    d: float,
    grid: Array,
    scratch: Array,
    patch: Array,
) -> None:
    """Fill `patch` from a grid centred on (x, y), with steps (a, c) across and (b, d) down."""
    height, width = pixels.shape
    flat = pixels.ravel()
    across_x, down_x, across_y, down_y = np.float32(a), np.float32(b), np.float32(c), np.float32(d)
    zero, right, bottom = np.float32(0), np.float32(width - 1.01), np.float32(height - 1.01)
    columns, rows = grid[0], grid[1]
    starts, parts_x, parts_y = scratch[0].view(np.uint32), scratch[1], scratch[2]
    for index in range(len(columns)):  # apart from the reads below, so that it vectorises
        at_x = np.float32(x) + columns[index] * across_x + rows[index] * down_x
        at_y = np.float32(y) + columns[index] * across_y + rows[index] * down_y
        at_x, at_y = min(max(at_x, zero), right), min(max(at_y, zero), bottom)
        left, top = np.floor(at_x), np.floor(at_y)
        starts[index] = np.int32(top * np.float32(width) + left)
        parts_x[index], parts_y[index] = at_x - left, at_y - top
    stride, one = np.uint64(width), np.uint64(1)
    for index in range(len(columns)):
        at = np.uint64(starts[index])
        upper = flat[at] + parts_x[index] * (flat[at + one] - flat[at])
        lower = flat[at + stride] + parts_x[index] * (flat[at + stride + one] - flat[at + stride])
        patch[index] = upper + parts_y[index] * (lower - upper)


@kernel
def _gradients(patch: Array, side: int, strength: Array, direction: Array) -> None:
    """Strength and direction (in turns, 0 to 1) of the inner samples, `side` entries a row."""
    left, right, above, below = patch[side:], patch[side + 2 :], patch[1:], patch[2 * side + 1 :]
    for index in range(side * (side - 2) - 2):
        dx, dy = right[index] - left[index], below[index] - above[index]
        strength[index] = np.sqrt(dx * dx + dy * dy)
        # A polynomial arctangent, good to a quarter of a degree, lets this loop vectorise.
        ratio = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + np.float32(1e-12))
        turns = ratio * (np.float32(0.125) + np.float32(0.04345) * (np.float32(1) - ratio))
        turns = np.float32(0.25) - turns if abs(dy) > abs(dx) else turns
        turns = np.float32(0.5) - turns if dx < 0 else turns
        direction[index] = np.float32(0.99999) - turns if dy < 0 else turns


@kernel
def _main_direction(strength: Array, direction: Array) -> float:
    bins = _ORIENTATION_BINS
    votes = np.zeros(2 * bins + 8, np.float32)
    for row in range(_ORIENTATION_SIDE - 2):
        for column in range(_ORIENTATION_SIDE - 2):
            index = row * _ORIENTATION_SIDE + column
            weight = strength[index] * _ORIENTATION_WINDOW[row] * _ORIENTATION_WINDOW[column]
            votes[np.uint32(direction[index] * bins)] += weight
    for index in range(8):
        votes[bins + index] = votes[index]
    smooth = votes[bins + 8 :]
    best = 0
    for index in range(bins):
        near = votes[index : index + 7]
        smooth[index] = (
            near[0] + near[6] + 3 * (near[1] + near[5]) + 6 * (near[2] + near[4]) + 7 * near[3]
        )
        if smooth[index] > smooth[best]:
            best = index
    peak = best + 3.5 + parabola_peak(smooth[best - 1], smooth[best], smooth[(best + 1) % bins])
    return peak * (2 * math.pi / bins) % (2 * math.pi)


@kernel
def _pool(strength: Array, direction: Array, descriptor: Array) -> None:
    """Soft 8-bin histograms in 4 x 4 cells; clipped, then the square root (RootSIFT)."""
    bands = np.zeros((4, 16, 8), np.float32)
    for row in range(16):
        upper = min(max((row - 2) // 4, 0), 2)  # a row feeds this band of cells and the next
        for column in range(16):
            place = direction[row * _SIDE + column] * np.float32(8)
            low = np.uint32(place)
            high = (low + np.uint32(1)) & np.uint32(7)
            high_part = strength[row * _SIDE + column] * (place - np.float32(low))
            low_part = strength[row * _SIDE + column] - high_part
            for band in range(upper, upper + 2):
                bands[band, column, low] += low_part * _POOLING[row, band]
                bands[band, column, high] += high_part * _POOLING[row, band]
    energy = np.float32(1e-12)
    for band in range(4):
        for cell in range(4):
            for bin_ in range(8):
                value = np.float32(0)
                for column in range(16):
                    value += bands[band, column, bin_] * _POOLING[column, cell]
                descriptor[band * 32 + cell * 8 + bin_] = value
                energy += value * value
    ceiling = np.float32(0.2) * np.sqrt(energy)
    total = np.float32(1e-12)
    for index in range(DIMENSIONS):
        descriptor[index] = min(descriptor[index], ceiling)
        total += descriptor[index]
    for index in range(DIMENSIONS):
        descriptor[index] = np.sqrt(descriptor[index] / total)
