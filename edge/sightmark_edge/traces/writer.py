"""Writing one trace file."""

import contextlib
import datetime
import importlib.metadata
import json
import os
import platform
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mcap.writer import CompressionType, Writer

from sightmark_edge.calibration import Calibration
from sightmark_edge.events import Frame, ImuSample, Located, OrientationSample
from sightmark_edge.sensors import images
from sightmark_edge.traces import topics, viewer
from sightmark_edge.traces.topics import Record, StoredFrame
from sightmark_protocol import __version__, durable, pictures

_FIXED_BYTES = 24_000  # schemas, twice, and the footer
_BYTES_A_MESSAGE, _BYTES_A_CHUNK = 47, 400  # headers and indexes
_LOSSY_QUALITY = 85
_QUICK_PNG = [cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY]


def new_header(
    settings: Mapping[str, Any], is_run: bool, about: Mapping[str, Any]
) -> dict[str, Any]:
    versions = {
        "sightmark": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "opencv": cv2.__version__,
        "mcap": importlib.metadata.version("mcap"),
        "machine": f"{platform.system()} {platform.machine()}",
    }
    return {
        "format": topics.FORMAT,
        "is_run": is_run,
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": versions,
        "settings": settings,
        "about": about,
    }


def stored(frame: Frame, noted: Mapping[str, Any], is_lossy: bool = False) -> StoredFrame:
    image = frame.encoded
    if image is None or (is_lossy and not images.is_jpeg(image)):
        grey = frame.pixels if frame.pixels.ndim == 2 else pictures.grey_copy(frame.pixels)
        if is_lossy:
            image = pictures.encode_jpeg(grey, _LOSSY_QUALITY)
        else:
            image = cv2.imencode(".png", grey, _QUICK_PNG)[1].tobytes()
    return StoredFrame({"t_ns": frame.t_ns, "skipped": frame.skipped, **noted}, image)


def set_aside(path: Path) -> None:
    """Rename an earlier recording after its time, so that a new one never replaces it."""
    if path.is_file() and path.stat().st_size:
        path.rename(dated(path, path.stat().st_mtime))


def dated(path: Path, epoch_s: float) -> Path:
    """A free name beside `path`."""
    name = f"{path.stem}-{datetime.datetime.fromtimestamp(epoch_s):%Y%m%d-%H%M%S}"
    while (other := path.with_name(f"{name}.mcap")).exists():
        name += "+"
    return other


class TraceWriter:
    """The file is readable up to its latest `sync`, whatever happens after."""

    def __init__(self, path: Path, header: Mapping[str, Any]) -> None:
        self._file = _Counted(path)
        self._calibration = Calibration.from_json(header["settings"]["calibration"])
        # The pictures, which are nearly all of it, are compressed already.
        self._mcap = Writer(self._file, compression=CompressionType.NONE)  # type: ignore[arg-type]
        self._mcap.start(library=f"sightmark {__version__}")
        fields = {name: json.dumps(value, default=str) for name, value in header.items()}
        self._mcap.add_metadata("sightmark", fields)
        self._channels: dict[str, int] = {}
        self._early: list[Record] = []  # what came before any time was known
        self._log_ns: int | None = None
        self._shift_ns = 0
        self._frames = 0
        self._has_frames = header.get("has_frames", True)
        self.size = _FIXED_BYTES + sum(map(len, fields.values()))  # once closed, at most

    def add(self, record: Record) -> None:
        """Messages are logged at the latest frame's time, since sensors may have other clocks."""
        if isinstance(record, StoredFrame) or (
            not self._has_frames and isinstance(record, ImuSample | OrientationSample)
        ):
            # Log times must not be negative, or go back.
            self._shift_ns = max(self._shift_ns, (self._log_ns or 0) - record.t_ns)
            self._log_ns = record.t_ns + self._shift_ns
        elif self._log_ns is None and len(self._early) < 2000:
            return self._early.append(record)
        self._write_early()
        return self._write(record)

    def sync(self) -> None:
        self._mcap.flush()
        self._file.sync()
        self.size += _BYTES_A_CHUNK

    def close(self) -> None:
        with contextlib.closing(self._file):
            self._write_early()
            self._mcap.finish()
            self._file.sync()

    def _write_early(self) -> None:
        early, self._early = self._early, []
        for record in early:
            self._write(record)

    def _write(self, record: Record) -> None:
        t_ns = self._log_ns or 0
        if not isinstance(record, StoredFrame):
            self._message(*topics.message_of(record))
            if isinstance(record, Located) and record.position:
                self._message(viewer.LOCATION, viewer.location(t_ns, record.position))
            return
        self._message(topics.FRAMES, record.noted)
        self._message(topics.IMAGE, topics.image_message(self._frames, t_ns, record.image))
        if "objects" in record.noted:
            self._message(viewer.ANNOTATIONS, viewer.annotations(t_ns, record.noted["objects"]))
        if (lens := self._calibration.intrinsics) and not self._frames:
            size = images.size_in_header(record.image)
            scaled = lens.for_size(self._calibration.size or size, size)
            self._message(viewer.LENS, viewer.lens(t_ns, scaled, size))
        self._frames += 1

    def _message(self, topic: str, content: bytes | Mapping[str, Any]) -> None:
        if topic not in self._channels:
            *schema, encoding = viewer.schema_of(topic)
            number = self._mcap.register_schema(*schema)  # type: ignore[arg-type]
            self._channels[topic] = self._mcap.register_channel(topic, encoding, number)
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        t_ns = self._log_ns or 0
        self._mcap.add_message(self._channels[topic], t_ns, data, t_ns)
        self.size += len(data) + _BYTES_A_MESSAGE + len(data) * _BYTES_A_CHUNK // 2**20


class _Counted:
    """A file, or a pipe, which cannot tell its position by itself."""

    def __init__(self, path: Path) -> None:
        self._file, self._position = path.open("wb"), 0
        self._is_on_disk = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        self._unsynced_folders = [path.parent]
        self.flush, self.close = self._file.flush, self._file.close

    def write(self, data: bytes) -> None:
        self._position += self._file.write(data)

    def tell(self) -> int:
        return self._position

    def sync(self) -> None:
        self.flush()
        if self._is_on_disk:
            os.fsync(self._file.fileno())
            durable.sync_folders(self._unsynced_folders)
            self._unsynced_folders = []
