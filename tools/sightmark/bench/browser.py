"""Headless Chromium, kept off the network."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2

from sightmark_protocol.geometry import Array

QUIET_FLAGS = (
    "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-quic", "--no-first-run", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)  # fmt: skip


def chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


def camera_flags(frames: Iterable[Array], file: Path) -> list[str]:
    """Write BGR frames as a video of 30 a second, which these flags make the browser's camera."""
    with file.open("wb") as video:
        for number, frame in enumerate(frames):
            if not number:
                video.write(b"YUV4MPEG2 W%d H%d F30:1 Ip A1:1 C420jpeg\n" % frame.shape[1::-1])
            video.write(b"FRAME\n" + cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420).tobytes())
    fake = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    return [*QUIET_FLAGS, *fake, f"--use-file-for-fake-video-capture={file}"]


@contextlib.contextmanager
def page_in_browser(url: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [str(chromium()), "--headless", "--disable-gpu", *QUIET_FLAGS]
        command += [f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0), url]
        with subprocess.Popen(
            command, stderr=subprocess.DEVNULL, start_new_session=True
        ) as process:
            try:
                yield
            finally:
                os.killpg(process.pid, signal.SIGKILL)
