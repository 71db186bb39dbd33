"""Text in any script as a small picture. Each is drawn once, and kept."""

import bisect
import contextlib
import functools
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sightmark_protocol.geometry import Array

_Font = ImageFont.FreeTypeFont


@functools.lru_cache(256)
def lettering(text: str, height: int, font: Path | None, width: int, most_lines: int = 1) -> Array:
    """The ink's opacity, 0 to 255, in lines no longer than `width`."""
    face = _face(str(font) if font else _font_for("".join(sorted(set(text)))), height)
    lines = _wrapped(text, face, width, most_lines)
    step = round(1.3 * height)
    ink = Image.new(
        "L", (max(1, *(round(face.getlength(t)) + 1 for t in lines)), step * len(lines))
    )
    draw = ImageDraw.Draw(ink)
    for number, line in enumerate(lines):
        draw.text((0, number * step + height), line, 255, face, anchor="ls")
    return np.asarray(ink)


@functools.lru_cache(256)
def _font_for(letters: str) -> str | None:
    """The installed font that has most of them."""
    if letters.isascii() and letters != "a":
        return _font_for("a")
    pattern = "sans:charset=" + " ".join(f"{ord(letter):x}" for letter in letters)
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["fc-match", "--format=%{file}", pattern + ":scalable=true:color=false"]
        return subprocess.check_output(command, text=True, timeout=10) or None
    return None


@functools.lru_cache(16)
def _face(file: str | None, height: int) -> _Font:
    with contextlib.suppress(OSError):
        if file is not None:
            return ImageFont.truetype(file, height)
    face = ImageFont.load_default(height)
    assert isinstance(face, _Font)
    return face


def _wrapped(text: str, face: _Font, width: int, most_lines: int) -> list[str]:
    lines: list[str] = []
    while len(lines) < most_lines and (text or not lines):
        fits = bisect.bisect_right(
            range(1, len(text) + 1), float(width), key=lambda n: face.getlength(text[:n])
        )
        if fits < len(text) and len(lines) + 1 == most_lines:
            return [*lines, text[: max(fits - 2, 1)].rstrip() + "…"]
        space = text.rfind(" ", 0, fits + 1)  # Chinese and Japanese have none
        end = space if fits < len(text) and space > fits // 2 else max(fits, 1)
        lines.append(text[:end])
        text = text[end:].lstrip()
    return lines
