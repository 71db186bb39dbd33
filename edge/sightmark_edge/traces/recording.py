"""What to record, and where."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sightmark_edge.settings_files import require

MEGABYTE = 10**6
SEGMENTS = "ring-part-" + "[0-9]" * 8 + ".mcap"  # no name that a user would give a trace


@dataclass(frozen=True)
class Recording:
    path: Path  # a trace file or, for a ring, also a folder
    ring_minutes: float | None = None  # keep only this much
    max_mb: float = 4000.0
    lossy: bool = False  # JPEG in place of PNG; a replay is then close, not exact
    about: Mapping[str, Any] = field(default_factory=dict, metadata={"is_key": False})  # any JSON

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))
        require(self.ring_minutes is None or self.ring_minutes > 0, "ring_minutes must be positive")
        require(self.max_mb >= 1, "max_mb must be at least 1")

    @classmethod
    def of(cls, value: "Recording | str | os.PathLike[str] | None") -> "Recording | None":
        return value if value is None or isinstance(value, Recording) else cls(Path(value))

    @property
    def ring_folder(self) -> Path:
        is_file = self.path.suffix.lower() == ".mcap"
        return self.path.with_suffix(".ring") if is_file else self.path


def is_trace(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob(SEGMENTS))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"\x89MCAP") and b"sightmark" in start
