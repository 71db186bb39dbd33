"""Choosing the reader for a source as a user names it."""

from collections.abc import Sequence
from pathlib import Path

from sightmark_edge.profile import Profile, is_profile, read_profile
from sightmark_edge.sensors.driver import Driver
from sightmark_edge.sensors.registry import driver_from
from sightmark_edge.source import Source


def open_source(
    name: str | Path | int,
    *,
    allow: Sequence[str] = (),
    imu: str | Path | None = None,
    topics: Sequence[str] = (),
) -> Source:
    """A recording, a device's profile, or a camera's number, device file or URL.

    `allow` holds the addresses that may send to an imagezmq:// source off loopback. `imu` is a
    log that goes with a video, and `topics` choose among a bag's.
    """
    if is_profile(name):
        return read_profile(Path(str(name))).open()
    if (camera := camera_named(name, allow)) is not None:
        return Profile(camera=camera).open(must_open=True)
    from sightmark_edge.traces.importing.formats import open_recording

    return open_recording(Path(str(name)), None if imu is None else Path(imu), topics)


def camera_named(name: str | Path | int, allow: Sequence[str] = ()) -> Driver | None:
    text = str(name)
    scheme, is_url, _ = text.lower().partition("://")
    table: dict[str, object]
    if is_url and scheme.startswith("imagezmq"):
        table = {"driver": "imagezmq", "url": text, "allow": list(allow)}
    elif is_url:
        table = {"driver": "mjpeg" if scheme in ("http", "https") else "rtsp", "url": text}
    elif text == "picamera2" and not Path(text).exists():
        table = {"driver": text}
    elif Path(text).is_char_device() or (
        (text.isdecimal() or text.startswith(("/dev/video", "/dev/v4l/")))
        and not Path(text).exists()
    ):
        table = {"driver": "v4l2", "device": text}
    else:
        return None
    return driver_from("camera", table)
