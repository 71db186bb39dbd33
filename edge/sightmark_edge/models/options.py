"""How a gate is set up."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from sightmark_edge.settings_files import require

Values = Literal["-1..1", "0..1", "0..255", "imagenet"]


@dataclass(frozen=True)
class Gate:
    model: Path  # .tflite or .onnx
    classes: tuple[int, ...] = ()  # those worth sending; all, if a detector names none
    threshold: float = 0.4
    channels: Literal["rgb", "bgr"] = "rgb"
    values: Values | None = None  # what it was trained on; by default, as is usual for its kind
    anyway_s: float = 5.0  # a whole frame is sent this often, for what the model is blind to

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", Path(self.model))
        object.__setattr__(self, "classes", tuple(self.classes))
        known = get_args(Values)
        require(self.values in (None, *known), f"values must be one of {', '.join(known)}")
        require(0 < self.threshold < 1, "threshold must lie between 0 and 1")
        require(self.anyway_s > 0, "anyway_s must be positive")
        require(self.channels in ("rgb", "bgr"), "channels must be rgb or bgr")
        require(min(self.classes, default=0) >= 0, "classes are counted from 0")

    @classmethod
    def of(cls, given: "Gate | str | os.PathLike[str] | None") -> "Gate | None":
        return given if given is None or isinstance(given, Gate) else cls(Path(given))
