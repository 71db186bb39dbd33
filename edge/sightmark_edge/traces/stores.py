"""Where a recording goes: one file up to a size, or a ring of short ones."""

import shutil
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sightmark_edge.events import SECOND, Checkpoint
from sightmark_edge.traces.recording import MEGABYTE, SEGMENTS, Recording
from sightmark_edge.traces.topics import Record, StoredFrame
from sightmark_edge.traces.writer import TraceWriter, set_aside
from sightmark_protocol import durable
from sightmark_protocol.errors import SightmarkError

_RESERVE_BYTES = 128 * MEGABYTE  # left free, so that a full card does not take the system down
_BYTES_A_RECORD = 4000  # a generous guess, for what is not a picture
_LEAST_SEGMENTS = 8


class FullError(SightmarkError):
    """The recording cannot go on."""


class FileStore:
    wants_checkpoint = False

    def __init__(self, recording: Recording, header: Mapping[str, Any]) -> None:
        self._path, self._max_mb = recording.path, recording.max_mb
        set_aside(self._path)
        self._writer = TraceWriter(self._path, header)

    def add(self, records: Sequence[Record]) -> None:
        for record in records:
            if self._writer.size + _bytes_of(record) > self._max_mb * MEGABYTE:
                raise FullError(f"it reached its limit of {self._max_mb:g} MB")
            self._writer.add(record)

    def sync(self) -> None:
        self._writer.sync()
        if self._path.is_file() and _is_short_of_space(self._path):
            raise FullError("the disk is nearly full")

    def close(self) -> None:
        self._writer.close()


class RingStore:
    """Each segment but the first starts at a checkpoint, so any run of them can be replayed."""

    def __init__(self, recording: Recording, header: Mapping[str, Any]) -> None:
        self._folder, self._header = recording.ring_folder, header
        self._keep_ns = (recording.ring_minutes or 0) * 60 * SECOND
        self._max_bytes = recording.max_mb * MEGABYTE
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = durable.locked(self._folder, wait=False)
        try:
            self._lock.__enter__()
        except BlockingIOError:
            raise SightmarkError(f"{self._folder}: another run is recording there") from None
        _keep_previous_run(self._folder)
        self._old: deque[tuple[Path, int, int]] = deque()  # with its bytes, and when it ended
        self._count = self._elapsed_ns = 0
        self._latest_ns: int | None = None
        self._open_segment()

    @property
    def wants_checkpoint(self) -> bool:
        is_long = self._elapsed_ns - self._opened_ns > max(self._keep_ns / 4, SECOND)
        return is_long or self._writer.size > self._max_bytes / _LEAST_SEGMENTS

    def add(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, Checkpoint):
                self._writer.close()
                self._old.append((self._path, self._writer.size, self._elapsed_ns))
                self._open_segment()
            elif isinstance(record, StoredFrame):
                if self._latest_ns is not None:  # a pause does not push out what led up to it
                    self._elapsed_ns += min(max(record.t_ns - self._latest_ns, 0), SECOND)
                self._latest_ns = record.t_ns
            self._make_room(_bytes_of(record))
            self._writer.add(record)

    def sync(self) -> None:
        self._writer.sync()
        while self._old and _is_short_of_space(self._folder):
            self._old.popleft()[0].unlink(missing_ok=True)

    def close(self) -> None:
        try:
            self._writer.close()
        finally:
            self._lock.__exit__(None, None, None)

    def _open_segment(self) -> None:
        self._count, self._opened_ns = self._count + 1, self._elapsed_ns
        self._path = self._folder / f"ring-part-{self._count:08}.mcap"
        self._writer = TraceWriter(self._path, self._header)
        self._writer.sync()

    def _make_room(self, needed: int) -> None:
        while self._old and (
            self._elapsed_ns - self._old[0][2] >= self._keep_ns
            or sum(size for _, size, _ in self._old) + self._writer.size + needed > self._max_bytes
        ):
            self._old.popleft()[0].unlink(missing_ok=True)


def _keep_previous_run(folder: Path) -> None:
    """After a crash and a restart, that is the one worth having."""
    segments, previous = sorted(folder.glob(SEGMENTS)), folder / "previous"
    if sum(path.stat().st_size for path in segments) < 5 * _BYTES_A_RECORD:  # it saw no frame
        for path in segments:
            path.unlink()
        return
    previous.mkdir(exist_ok=True)
    for path in previous.glob(SEGMENTS):
        path.unlink()
    for path in segments:
        path.rename(previous / path.name)


def _bytes_of(record: Record) -> int:
    if isinstance(record, StoredFrame):
        return len(record.image) + _BYTES_A_RECORD * (1 + len(record.noted.get("objects", ())))
    if isinstance(record, Checkpoint):
        return 2 * (len(record.state) + sum(map(len, record.memory.templates.values())))
    templates = [found.template or b"" for found in getattr(record, "objects", ())]
    return _BYTES_A_RECORD + 2 * sum(map(len, templates))


def _is_short_of_space(path: Path) -> bool:
    usage = shutil.disk_usage(path)
    return usage.free < min(_RESERVE_BYTES, usage.total / 20)
