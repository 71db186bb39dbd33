"""A Linux framebuffer: a screen with no desktop."""

import contextlib
import mmap
import os
import re
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from sightmark_edge.display import scene
from sightmark_edge.display.options import DisplayOptions
from sightmark_edge.display.overlay import paint
from sightmark_edge.display.view import View
from sightmark_edge.sensors.system import system_path
from sightmark_protocol import pictures
from sightmark_protocol.errors import SightmarkError

_CONVERSIONS = {16: cv2.COLOR_BGR2BGR565, 24: None, 32: cv2.COLOR_BGR2BGRA}


def has_screen(options: DisplayOptions) -> bool:
    """Under a desktop, the framebuffer is not what shows."""
    has_desktop = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return not has_desktop and os.access(system_path(options.device), os.W_OK)


class Screen:
    def __init__(self, options: DisplayOptions, on_shown: Callable[[View], None]) -> None:
        self._options, self._on_shown = options, on_shown
        self.place = options.device
        about = system_path(f"/sys/class/graphics/{Path(options.device).name}")
        try:
            bits, stride = (int((about / n).read_text()) for n in ("bits_per_pixel", "stride"))
            width, height = _visible_size(about)
            if bits not in _CONVERSIONS:
                raise ValueError(f"{bits} bits a pixel are not supported")
            with system_path(options.device).open("r+b") as device:
                memory = mmap.mmap(device.fileno(), stride * height)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            fix = "is a screen connected, and is this user in the group video?"
            raise SightmarkError(f"{options.device} cannot be shown on ({cause}); {fix}") from None
        self._conversion, depth = _CONVERSIONS[bits], bits // 8
        self._pixels = np.ndarray((height, width, depth), np.uint8, memory, 0, (stride, depth, 1))
        self._pixels[:] = 0
        self._room = scene.turned((width, height), options.rotation)
        self.size = options.size or self._room

    def show(self, view: View) -> None:
        options, size = self._options, view.scene.size
        canvas = view.background()
        paint(canvas, view.scene, options.font)
        scale = min(self._room[0] / size[0], self._room[1] / size[1])
        if (fitted := pictures.scaled_size(size, scale)) != size:
            canvas = cv2.resize(canvas, fitted, interpolation=cv2.INTER_LINEAR)
        if options.flip:
            canvas = cv2.flip(canvas, 1)
        if options.rotation:
            canvas = cv2.rotate(canvas, options.rotation // 90 - 1)
        top, left = (
            (a - b) // 2 for a, b in zip(self._pixels.shape[:2], canvas.shape[:2], strict=True)
        )
        place = self._pixels[top : top + len(canvas), left : left + canvas.shape[1]]
        if self._conversion is None:
            place[:] = canvas
        else:  # straight onto the screen, which spares a copy's memory
            cv2.cvtColor(canvas, self._conversion, dst=place)
        self._on_shown(view)

    def close(self) -> None:
        self._pixels[:] = 0  # a frozen label would be a wrong one


def _visible_size(about: Path) -> tuple[int, int]:
    """The virtual size may hold a second page."""
    width, height = map(int, (about / "virtual_size").read_text().split(","))
    with contextlib.suppress(OSError):
        if mode := re.search(r"(\d+)x(\d+)", (about / "modes").read_text()):
            return min(int(mode[1]), width), min(int(mode[2]), height)
    return width, height
