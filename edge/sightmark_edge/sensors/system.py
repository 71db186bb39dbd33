"""What the operating system says of this device."""

import contextlib
import os
from pathlib import Path


def system_path(name: str) -> Path:
    """A path under /sys or /dev. A container may have them below SIGHTMARK_ROOT instead."""
    return Path(os.environ.get("SIGHTMARK_ROOT", "/"), name.lstrip("/"))


def temperature_c() -> float | None:
    """The processor's."""
    with contextlib.suppress(OSError, ValueError):
        return int(system_path("/sys/class/thermal/thermal_zone0/temp").read_text()) / 1000
    return None
