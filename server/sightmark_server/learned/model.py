"""Running a prepared model."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol.errors import ModelError
from sightmark_protocol.geometry import Array
from sightmark_protocol.model_files import open_onnx

MARK = "sightmark-dinov2"  # the graph's name


@dataclass(frozen=True)
class Description:
    gist: Array  # of the whole picture; a unit vector
    patches: Array  # unit vectors of a square grid over it, row by row


class Model:
    """For any thread."""

    def __init__(self, data: bytes, name: object) -> None:
        self.data, self.sha256 = data, hashlib.sha256(data).hexdigest()
        self._session = open_onnx(data, name)
        if self._session.get_modelmeta().graph_name != MARK:
            raise ModelError(f"{name}: not a model that `sightmark model prepare` made")
        self._side = self._session.get_inputs()[0].shape[0]
        self.width = len(tried := self.describe(np.zeros((8, 8), np.uint8)).gist)
        if not np.isfinite(tried).all():
            raise ModelError(f"{name}: its weights are damaged")

    def __reduce__(self) -> tuple[type, tuple[bytes, str]]:
        return Model, (self.data, "the model")

    def describe(self, picture: Array) -> Description:
        """Of a grey or BGR picture, squeezed to a square."""
        small = cv2.resize(picture, (self._side,) * 2, interpolation=cv2.INTER_AREA)
        rgb = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB if small.ndim == 2 else cv2.COLOR_BGR2RGB)
        (tokens,) = self._session.run(None, {"picture": rgb})
        tokens /= np.linalg.norm(tokens, axis=1, keepdims=True)
        return Description(tokens[0], tokens[1:])
