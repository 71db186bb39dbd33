"""Saving frames as a video."""

from pathlib import Path

import cv2

from sightmark_edge.opencv_paths import opencv_name
from sightmark_protocol import geometry, pictures
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.geometry import Array

# MPEG-4 part 2 is the .mp4 encoder that every build of OpenCV has.
_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG", ".webm": "VP80"}


class VideoWriter:
    """The file is made at the first frame, whose size it keeps."""

    def __init__(self, path: Path, frames_per_second: float) -> None:
        if path.suffix.lower() not in _CODECS:
            raise SightmarkError(f"{path}: a video's name must end in {', '.join(_CODECS)}")
        if not path.parent.is_dir():
            raise SightmarkError(f"{path}: there is no folder {path.parent}")
        self._path, self._name = path, opencv_name(path)
        self._rate = round(frames_per_second, 2)  # the encoder refuses long fractions
        self._writer = cv2.VideoWriter()
        self._size = (0, 0)

    def write(self, frame: Array) -> None:
        if not self._writer.isOpened():
            self._size = geometry.size_of(frame)
            codec = cv2.VideoWriter.fourcc(*_CODECS[self._path.suffix.lower()])
            if not self._writer.open(self._name, cv2.CAP_FFMPEG, codec, self._rate, self._size):
                raise SightmarkError(f"{self._path}: cannot be written")
        self._writer.write(pictures.resize(frame, self._size))

    def close(self) -> None:
        self._writer.release()
