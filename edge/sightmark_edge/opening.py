"""Choosing the reader for a source as a user names it."""

from collections.abc import Sequence
from pathlib import Path

from sightmark_edge.sensors.camera import open_camera
from sightmark_edge.source import Source
from sightmark_edge.traces.euroc import open_euroc
from sightmark_edge.traces.video import open_video
from sightmark_protocol.errors import SourceError


def open_source(name: str | Path | int, allowed: Sequence[str] = ()) -> Source:
    """A video file, a EuRoC folder, or a camera's number, device file or stream URL.

    `allowed` holds the addresses that may send to an imagezmq:// source off loopback.
    """
    text = str(name)
    path = Path(text)
    if text.isdecimal() and not path.exists():
        return open_camera(int(text))
    if text.startswith(("imagezmq://", "imagezmq-sub://")):
        from sightmark_edge.sensors.imagezmq import open_imagezmq

        return open_imagezmq(text, allowed)
    if "://" in text or path.is_char_device():
        return open_camera(text)
    if path.is_dir():
        return open_euroc(path)
    if not path.exists():
        raise SourceError(f"{path}: no such file")
    return open_video(path)
