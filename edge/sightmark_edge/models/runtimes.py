"""LiteRT and onnxruntime behind one interface: a picture in, arrays of real numbers out."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sightmark_edge.models.options import Values
from sightmark_protocol import extras
from sightmark_protocol.errors import ModelError
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.model_files import open_onnx, read_model_file

_FREE_SIDE = 320  # for a model that takes any size
_MEAN_AND_SPREAD: dict[Values, tuple[Any, Any]] = {  # of RGB from 0 to 255
    "-1..1": (127.5, 127.5),
    "0..1": (0, 255),
    "0..255": (0, 1),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
_ONNX_TYPES = {
    f"tensor({k})": v
    for k, v in {"float": "f4", "float16": "f2", "uint8": "u1", "int8": "i1"}.items()
}


@dataclass(frozen=True)
class Network:
    """For one thread at a time."""

    shape: Sequence[int]  # of its input, with the channels first or last
    dtype: np.dtype[Any]
    quantisation: tuple[float, int]  # its scale, which is 0 if there is none, and its zero
    call: Callable[[Array], list[Array]]

    @property
    def has_planes(self) -> bool:
        return self.shape[3] not in (1, 3)

    @property
    def size(self) -> Size:
        height, width = self.shape[2:] if self.has_planes else self.shape[1:3]
        return width, height

    def run(self, bgr: Array, channels: str, values: Values) -> list[Array]:
        """The picture has the network's size."""
        mean, spread = _MEAN_AND_SPREAD[values]
        rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB).astype(np.float32)
        scale, zero = self.quantisation
        if self.dtype.kind == "f":
            given = (rgb - mean) / spread
        else:
            limits = np.iinfo(self.dtype)
            given = (rgb - mean) / spread / scale + zero if scale else rgb + limits.min
            given = given.round().clip(limits.min, limits.max)
        given = given[..., ::-1] if channels == "bgr" else given
        if self.shape[1 if self.has_planes else 3] == 1:
            given = given.mean(axis=2, keepdims=True)
        given = given.transpose(2, 0, 1) if self.has_planes else given
        return self.call(np.ascontiguousarray(given[None], self.dtype))

    def usual_values(self) -> Values:
        """A quantised input states its range. Else it is PyTorch's custom, or TensorFlow's."""
        scale, zero = self.quantisation
        if not scale or self.dtype.kind == "f":
            return "imagenet" if self.has_planes else "-1..1"
        limits = np.iinfo(self.dtype)
        low, high = ((end - zero) * scale for end in (limits.min, limits.max))
        if low < -0.5:
            return "imagenet" if high > 1.5 else "-1..1"
        return "0..255" if high > 2 else "0..1"


def load(path: Path) -> Network:
    opener = {".tflite": _tflite, ".onnx": _onnx}.get(path.suffix.lower())
    if opener is None:
        raise ModelError(f"{path}: a model must be a .tflite or an .onnx file")
    return opener(read_model_file(path), path)


def _tflite(data: bytes, name: Path) -> Network:
    has_only_old = not importlib.util.find_spec("ai_edge_litert") and importlib.util.find_spec(
        "tflite_runtime"
    )
    library = extras.need(
        "tflite", f"{'tflite_runtime' if has_only_old else 'ai_edge_litert'}.interpreter"
    )
    try:
        interpreter = library.Interpreter(model_content=data, num_threads=1)
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise ModelError.of(name, "not a usable TFLite model", error) from None
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    shape = _picture_shape([each["shape"].tolist() for each in inputs], name)

    def call(picture: Array) -> list[Array]:
        interpreter.set_tensor(inputs[0]["index"], picture)
        interpreter.invoke()
        return [
            (interpreter.get_tensor(each["index"]).astype(np.float32) - zero) * (scale or 1)
            for each in outputs
            for scale, zero in [each["quantization"]]
        ]

    return Network(shape, np.dtype(inputs[0]["dtype"]), inputs[0]["quantization"], call)


def _onnx(data: bytes, name: Path) -> Network:
    session = open_onnx(data, name)
    inputs = session.get_inputs()
    shape = _picture_shape([each.shape for each in inputs], name)
    if inputs[0].type not in _ONNX_TYPES:
        raise ModelError(f"{name}: its input is a {inputs[0].type}, which is no picture")

    def call(picture: Array) -> list[Array]:
        return [np.asarray(each, "f4") for each in session.run(None, {inputs[0].name: picture})]

    return Network(shape, np.dtype(_ONNX_TYPES[inputs[0].type]), (0, 0), call)


def _picture_shape(shapes: Sequence[Sequence[Any]], name: Path) -> list[int]:
    first = list(shapes[0]) if len(shapes) == 1 else []
    if len(first) != 4 or (first[1] not in (1, 3) and first[3] not in (1, 3)):
        raise ModelError(f"{name}: it must take one picture, but its inputs are {list(shapes)}")
    return [1, *(side if isinstance(side, int) else _FREE_SIDE for side in first[1:])]
