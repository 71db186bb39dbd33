"""A video file, or a series of picture files, as a source."""

from collections.abc import Sequence
from pathlib import Path

import cv2

from sightmark_edge.events import MILLISECOND, SECOND, Frame
from sightmark_edge.opencv_paths import opencv_name
from sightmark_edge.source import Events, Source, likely_rate
from sightmark_edge.traces.importing.tables import File
from sightmark_protocol.errors import PictureError, SourceError

VIDEOS = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v")
_TEXT_AS_VIDEO = int.from_bytes(b"ansi", "little")  # FFmpeg will play any .txt file


def open_video(path: Path) -> Source:
    capture = cv2.VideoCapture(opencv_name(path), cv2.CAP_FFMPEG)
    if not capture.grab() or capture.get(cv2.CAP_PROP_FOURCC) == _TEXT_AS_VIDEO:
        raise SourceError(f"{path}: not a video that OpenCV can read")
    rate = likely_rate(capture.get(cv2.CAP_PROP_FPS))
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    lacks = "gyroscope", "accelerometer"
    return Source(_frames(capture, rate), rate, count if count > 0 else None, lacks=lacks)


def _frames(capture: cv2.VideoCapture, rate: float) -> Events:
    period_ns = round(SECOND / rate)
    t_ns = -period_ns
    try:
        while True:
            stamp_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * MILLISECOND)
            # Raw streams have no stamps, and older OpenCV gives 0 for a file's last frames.
            t_ns = stamp_ns if stamp_ns > t_ns else t_ns + period_ns
            is_read, pixels = capture.retrieve()
            if is_read:
                yield Frame(t_ns, pixels)
            if not capture.grab():
                return
    finally:
        capture.release()


def picture_frames(files: Sequence[tuple[int, File]]) -> Events:
    from sightmark_protocol import limits, picture_files

    for t_ns, file in files:
        try:
            with file.open("rb") as opened:
                data = opened.read(limits.MAX_PICTURE_BYTES)
            picture = picture_files.decode(data, limits.MAX_PICTURE_PIXELS, colour=True)
        except PictureError as error:
            raise SourceError(f"{file}: {error}") from None
        yield Frame(t_ns, picture.pixels)
