"""Reading a network's outputs, whose shapes tell what kind it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sightmark_protocol.geometry import Array, Size

# MediaPipe's detectors: for each stride in pixels, how many anchors a cell has.
_ANCHOR_LAYOUTS = ({4: 1}, {8: 2, 16: 6}, {8: 2, 16: 2, 32: 6})


@dataclass(frozen=True)
class Found:
    boxes: Array  # rows of left, top, right and bottom, as shares of the picture
    scores: Array  # a row for each box, and a column for each class


@dataclass(frozen=True)
class Kind:
    name: str
    read: Callable[[Sequence[Array], Size], Found]
    has_background: bool = False  # so that some class always scores
    keeps_aspect: bool = False  # it was trained on pictures with bars, not on squeezed ones
    is_from_0_to_1: bool = False  # its input, as a rule
    scores_all_classes: bool = True  # and not just those that it found


def kind_of(shapes: Sequence[tuple[int, ...]], size: Size) -> Kind | None:
    match sorted(
        shapes, key=lambda shape: (-len(shape), shape[-1:] != (4,), -max(shape[-1:], default=0))
    ):
        case [(1, n, 4), (1, a), (1, b), (1,)] if n == a == b:
            return Kind("SSD detector", _post_processed, scores_all_classes=False)
        case [(1, n, width), (1, m, 1)] if n == m and width >= 4 and len(_anchors(n, size)):
            return Kind("MediaPipe detector", _anchored, keeps_aspect=True)
        case [(1, n, 4), (1, m, _)] if n == m <= 1000:
            return Kind("DETR detector", _queries)
        case [(1, rows, columns)] if 4 < rows < columns:
            return Kind("YOLO detector", _yolo, keeps_aspect=True, is_from_0_to_1=True)
        case [(1, height, width, 1) | (1, 1, height, width)] if min(height, width) > 1:
            return Kind("mask", _mask, is_from_0_to_1=True)
        case [(1, classes) | (1, classes, 1, 1) | (1, 1, 1, classes)]:
            return Kind("classifier", _classes, has_background=classes > 1)
    return None


def _post_processed(outputs: Sequence[Array], _: Size) -> Found:
    """TensorFlow 1 and 2 order the four differently, but classes are whole numbers."""
    (boxes,) = (each[0] for each in outputs if each.ndim == 3)
    (count,) = (int(each[0]) for each in outputs if each.ndim == 1)
    pair = (each[0, :count] for each in outputs if each.ndim == 2)
    classes, scores = sorted(pair, key=lambda each: bool((each % 1).any()))
    table = np.zeros((count, int(classes.max(initial=0)) + 1))
    table[np.arange(count), classes.astype(int)] = scores
    return Found(boxes[:count, [1, 0, 3, 2]], table)


def _anchored(outputs: Sequence[Array], size: Size) -> Found:
    logits, rows = (each[0] for each in sorted(outputs, key=lambda each: each.shape[2]))
    centres = rows[:, :2] / size + _anchors(len(rows), size)
    return Found(_from_centres(np.hstack([centres, rows[:, 2:4] / size])), _sigmoid(logits))


def _queries(outputs: Sequence[Array], _: Size) -> Found:
    """Its last class is "nothing"."""
    boxes, logits = (each[0] for each in sorted(outputs, key=lambda each: each.min() < 0))
    return Found(_from_centres(boxes), _softmax(logits)[:, :-1])


def _yolo(outputs: Sequence[Array], size: Size) -> Found:
    """As from version 8. Its TFLite exports give shares, and its ONNX ones pixels."""
    rows = outputs[0][0].T
    boxes = rows[:, :4] / (size * 2) if rows[:, :4].max() > 2 else rows[:, :4]
    return Found(_from_centres(boxes), rows[:, 4:])


def _mask(outputs: Sequence[Array], _: Size) -> Found:
    mask = outputs[0].squeeze()
    corners = np.indices(mask.shape)[::-1].reshape(2, -1).T
    boxes = np.hstack([corners, corners + 1]) / (mask.shape[::-1] * 2)
    return Found(boxes, (mask if _are_shares(mask) else _sigmoid(mask)).reshape(-1, 1))


def _classes(outputs: Sequence[Array], _: Size) -> Found:
    scores = outputs[0].reshape(1, -1)
    if not _are_shares(scores):
        scores = _softmax(scores) if scores.size > 1 else _sigmoid(scores)
    return Found(np.array([[0.0, 0, 1, 1]]), scores)


def _anchors(count: int, size: Size) -> Array:
    """Their centres; none if no known layout has that many."""
    for layout in _ANCHOR_LAYOUTS:
        grids = [(-(-size[1] // stride), -(-size[0] // stride), n) for stride, n in layout.items()]
        if sum(rows * columns * n for rows, columns, n in grids) == count:
            cells = [
                (np.indices(grid)[1::-1].reshape(2, -1).T + 0.5) / grid[1::-1] for grid in grids
            ]
            return np.concatenate(cells)
    return np.empty((0, 2))


def _from_centres(rows: Array) -> Array:
    return np.hstack([rows[:, :2] - rows[:, 2:] / 2, rows[:, :2] + rows[:, 2:] / 2])


def _are_shares(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-logits.clip(-50, 50)))


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
