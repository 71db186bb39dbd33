"""A Linux framebuffer made of plain files, below a folder to name as SIGHTMARK_ROOT."""

from pathlib import Path

import numpy as np

from sightmark_protocol.geometry import Array, Size

_PADDING = 64  # bytes after each row


def framebuffer(root: Path, size: Size, bits: int = 32) -> Array:
    """Returns its pixels, which change as they are drawn."""
    (width, height), about = size, root / "sys/class/graphics/fb0"
    stride = width * bits // 8 + _PADDING
    about.mkdir(parents=True)
    (root / "dev").mkdir(exist_ok=True)
    attributes = {
        "virtual_size": f"{width},{2 * height}",
        "modes": f"U:{width}x{height}p-0",
        "stride": stride,
        "bits_per_pixel": bits,
    }
    for name, value in attributes.items():
        (about / name).write_text(f"{value}\n")
    rows = np.memmap(root / "dev/fb0", np.uint8, "w+", shape=(2 * height, stride))
    return rows[:height, :-_PADDING].reshape(height, width, -1)
