"""Where in a frame a user's model sees something worth recognising."""

import numpy as np

from sightmark_edge.models import outputs, runtimes
from sightmark_edge.models.options import Gate
from sightmark_protocol import geometry, pictures
from sightmark_protocol.errors import ModelError
from sightmark_protocol.geometry import Array


class Detector:
    """A model that cannot work is refused here, and not at the first frame."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._network = gate, runtimes.load(gate.model)
        width, height = size = self._network.size
        try:
            tried = self._network.run(np.zeros((height, width, 3), np.uint8), "rgb", "0..1")
        except Exception as error:  # the runtimes' errors share no narrower base
            raise ModelError.of(gate.model, "it fails on a picture", error) from None
        shapes = [each.shape for each in tried]
        if (kind := outputs.kind_of(shapes, size)) is None:
            raise ModelError(f"{gate.model}: no known detector or classifier has outputs {shapes}")
        if kind.has_background and not gate.classes:
            raise ModelError(f"{gate.model}: a classifier needs the classes that are worth sending")
        count = kind.read(tried, size).scores.shape[1]
        if kind.scores_all_classes and max(gate.classes, default=0) >= count:
            raise ModelError(f"{gate.model}: its classes run from 0 to {count - 1}")
        is_plain = kind.is_from_0_to_1 and not self._network.quantisation[0]
        self.kind = kind
        self._values = gate.values or ("0..1" if is_plain else self._network.usual_values())

    def boxes(self, picture: Array) -> Array:
        """For a grey, BGR or BGRA picture: rows of left, top, right and bottom, in its pixels."""
        size, own = geometry.size_of(picture), self._network.size
        factors = np.divide(own, size)
        if self.kind.keeps_aspect:
            factors[:] = factors.min()
        width, height = np.maximum(np.round(factors * size), 1).astype(int).tolist()
        small = pictures.resize(picture, (width, height))
        canvas = np.zeros((own[1], own[0], 3), np.uint8)
        canvas[:height, :width] = small.reshape(height, width, -1)[..., :3]
        found = self.kind.read(self._network.run(canvas, self._gate.channels, self._values), own)
        wanted = [number for number in self._gate.classes if number < found.scores.shape[1]]
        scores = found.scores[:, wanted] if self._gate.classes else found.scores
        # A classifier spreads a cat over its breeds.
        merit = scores.sum(axis=1) if self.kind.has_background else scores.max(axis=1, initial=0)
        return found.boxes[merit >= self._gate.threshold] * np.tile(own / factors, 2)
