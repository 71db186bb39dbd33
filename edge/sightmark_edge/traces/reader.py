"""Reading a trace file or a ring's folder, as far as it was written."""

import contextlib
import dataclasses
import itertools
import json
import statistics
import struct
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, DataEnd, McapRecord, Message, Metadata
from mcap.stream_reader import CRCValidationError, StreamReader, breakup_chunk

from sightmark_edge.calibration import Calibration
from sightmark_edge.events import SECOND, Checkpoint, Event, Frame
from sightmark_edge.sensors import images
from sightmark_edge.source import Events, Source, likely_rate
from sightmark_edge.traces import topics
from sightmark_edge.traces.recording import SEGMENTS
from sightmark_edge.traces.topics import Record, StoredFrame
from sightmark_protocol.errors import PictureError, SightmarkError, SourceError

_FRAMES_AHEAD = 3
_MAX_RECORD_BYTES = 2**30
_TORN_TAIL_BYTES = 2**25  # more than a recorder writes between two syncs
_DAMAGE = (McapError, CRCValidationError, struct.error, ValueError, OverflowError, MemoryError)


@dataclasses.dataclass
class _Skipping:
    span_ns: int
    until_ns: int | None = None  # in log time

    def start_at(self, log_ns: int) -> None:
        if self.until_ns is None:
            self.until_ns = log_ns + self.span_ns

    def covers(self, chunk: Chunk) -> bool:
        return not chunk.compression and chunk.message_end_time < (self.until_ns or 0)


def _channels_in(chunk: Chunk) -> list[Channel]:
    """Few chunks declare any, and the records' headers show which."""
    place = 0
    while place < len(chunk.data):
        opcode, length = struct.unpack_from("<BQ", chunk.data, place)
        if opcode == Opcode.CHANNEL:
            return [record for record in breakup_chunk(chunk, True) if isinstance(record, Channel)]
        place += 9 + length
    return []


class Trace:
    """Its files are opened at once, so a ring may go on deleting them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_cut_off = False  # known once it has been read
        self._files: list[BinaryIO] = []
        for part in sorted(path.glob(SEGMENTS)) if path.is_dir() else [path]:
            with contextlib.suppress(FileNotFoundError if path.is_dir() else ()):  # type: ignore[arg-type]
                self._files.append(part.open("rb"))
        try:
            self.header = self._header()
            settings = dict(self.header["settings"])
            self.calibration = Calibration.from_json(settings.pop("calibration"))
            self.settings = {k: settings[k] for k in ("smoothing", "dwell_s") if k in settings}
        except (SourceError, KeyError, ValueError, TypeError) as error:
            self.close()
            cause = error if isinstance(error, SourceError) else "its header is damaged"
            raise SourceError(f"{path}: {cause}") from None

    def records(self, skipped_s: float = 0.0) -> Generator[Record, None, None]:
        """Most of `skipped_s` after the first frame is left out unread, which is far quicker."""
        try:
            skipping = _Skipping(round(skipped_s * SECOND))
            for file in self._files:
                yield from self._records_in(file, skipping)
        except (ValueError, KeyError, TypeError, RecursionError, struct.error, SightmarkError) as e:
            cause = e if isinstance(e, SourceError) else f"a message is damaged ({e})"
            raise SourceError(f"{self.path}: {cause}") from None

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _header(self) -> dict[str, Any]:
        with contextlib.suppress(*_DAMAGE):
            for record in itertools.islice(_stream(self._files[0]), 2) if self._files else ():
                if isinstance(record, Metadata) and record.name == "sightmark":
                    header = {name: json.loads(text) for name, text in record.metadata.items()}
                    if header["format"] > topics.FORMAT:
                        raise SourceError("a newer sightmark wrote this trace; upgrade to read it")
                    return header
        raise SourceError("not a sightmark trace")

    def _records_in(self, file: BinaryIO, skipping: _Skipping) -> Iterator[Record]:
        names: dict[int, str] = {}
        noted = None
        for record in self._unchunked(file, skipping):
            if isinstance(record, Channel):
                names[record.id] = record.topic
            elif isinstance(record, Message):
                topic = names[record.channel_id]
                if topic == topics.FRAMES:
                    noted = dict(json.loads(record.data))
                    noted["t_ns"] = int(noted["t_ns"])
                elif topic == topics.IMAGE and noted is not None:
                    yield StoredFrame(noted, topics.image_of(record.data))
                    skipping.start_at(record.log_time)
                    noted = None
                elif (event := topics.event_of(topic, record.data)) is not None:
                    yield event

    def _unchunked(self, file: BinaryIO, skipping: _Skipping) -> Iterator[McapRecord]:
        """A power cut leaves a torn end, which is passed over. Damage before that is an error."""
        sound_bytes = 0
        try:
            for record in _stream(file):
                if isinstance(record, DataEnd):
                    return
                if not isinstance(record, Chunk):
                    yield record
                elif not skipping.covers(record):
                    yield from breakup_chunk(record, True)
                else:
                    yield from _channels_in(record)
                sound_bytes = file.tell()
        except _DAMAGE:
            size = file.seek(0, 2)
            file.seek(max(size - 8, 0))
            if file.read().startswith(b"\x89MCAP") or size - sound_bytes > _TORN_TAIL_BYTES:
                raise SourceError(f"damaged after {sound_bytes:,} of {size:,} bytes") from None
            self.is_cut_off = True


def open_trace(path: Path) -> Source:
    trace = Trace(path)
    frames = (record.t_ns for record in trace.records() if isinstance(record, StoredFrame))
    try:
        times = list(itertools.islice(frames, 15))
    except SourceError:
        trace.close()
        raise
    period_ns = statistics.median([b - a for a, b in itertools.pairwise(times)] or [0])
    return Source(
        _closing(trace),
        likely_rate(SECOND / period_ns if period_ns else 0),
        calibration=trace.calibration,
        lacks=tuple(trace.header.get("lacks", () if times else ["camera"])),
        has_replies=trace.header["is_run"],
        settings=trace.settings,
    )


def as_events(stored: Iterable[Record]) -> Iterator[Event]:
    """With decoded frames, and only the checkpoints that follow frames that are missing."""
    waiting: deque[Event | Future[Frame] | SourceError] = deque()
    next_frame = frames = 0
    with ThreadPoolExecutor(1) as decoder:  # decoding takes longer than tracking
        for record in _then_damage(stored):
            if isinstance(record, StoredFrame):
                next_frame, frames = record.noted.get("frame", 0) + 1, frames + 1
                waiting.append(decoder.submit(decoded, record))
            elif not isinstance(record, Checkpoint) or record.memory.frame != next_frame:
                waiting.append(record)
            while waiting and (frames > _FRAMES_AHEAD or not isinstance(waiting[0], Future)):
                frames -= isinstance(waiting[0], Future)
                yield _when_ready(waiting.popleft())
        yield from map(_when_ready, waiting)


def _then_damage(stored: Iterable[Record]) -> Iterator[Record | SourceError]:
    """Reading ahead must not cost the frames before a damaged place."""
    try:
        yield from stored
    except SourceError as error:
        yield error


def _when_ready(event: Event | Future[Frame] | SourceError) -> Event:
    if isinstance(event, SourceError):
        raise event
    return event.result() if isinstance(event, Future) else event


def decoded(record: StoredFrame) -> Frame:
    noted = record.noted
    try:
        frame = images.frame_of(record.t_ns, record.image)
    except PictureError as error:
        raise SourceError(f"frame {noted.get('frame')} of the trace: {error}") from None
    is_sent = bool(noted["sent_bytes"]) if "sent_bytes" in noted else None
    return dataclasses.replace(frame, skipped=noted.get("skipped", 0), noted=noted, is_sent=is_sent)


def _closing(trace: Trace) -> Events:
    with contextlib.closing(trace):
        yield from as_events(trace.records())


def _stream(file: BinaryIO) -> Iterator[McapRecord]:
    file.seek(0)
    return StreamReader(file, emit_chunks=True, record_size_limit=_MAX_RECORD_BYTES).records
