"""Writing a recording, a ring, or some seconds of either, as one trace file."""

import contextlib
import itertools
import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sightmark_edge.events import SECOND, Checkpoint, Frame, ImuSample, Located, OrientationSample
from sightmark_edge.session import Session
from sightmark_edge.source import Source
from sightmark_edge.traces import reader, writer
from sightmark_edge.traces.reader import Trace
from sightmark_edge.traces.recording import SEGMENTS
from sightmark_edge.traces.topics import Record, StoredFrame
from sightmark_protocol.errors import SourceError

_CHECKPOINT_WITHIN_S, _LONGEST_S = 30, 1e9
_FLUSH_S = 0.7  # by when a running recorder has written what it holds


@dataclass
class Written:
    frames: int = 0
    samples: int = 0
    seconds: float = 0.0
    seen: Counter[str] = field(default_factory=Counter)  # frames, by id


def cut_trace(
    trace: str | os.PathLike[str],
    file: str | os.PathLike[str],
    from_s: float = 0.0,
    to_s: float = math.inf,
) -> Written:
    """Copy a trace or a ring, which may be running, or the part between two of its seconds."""
    path = Path(trace)
    if any(time.time() - part.stat().st_mtime < 1 for part in sorted(path.glob(SEGMENTS))[-1:]):
        time.sleep(_FLUSH_S)
    with contextlib.closing(Trace(path)) as opened:
        is_run, has_frames = opened.header["is_run"], opened.header.get("has_frames", True)
        if is_run and from_s > 0:
            records = _from_checkpoint(opened, from_s, to_s)
        else:
            records = _between(opened.records(), from_s, to_s, has_frames)
        return _write(Path(file), opened.header, records)


def import_source(
    source: Source, file: Path, name: str, from_s: float = 0.0, to_s: float = math.inf
) -> Written:
    has_frames = "camera" not in source.lacks
    header = writer.new_header(
        {"calibration": source.calibration.as_json()}, False, {"source": name}
    )
    header |= {"has_frames": has_frames, "lacks": source.lacks}
    with contextlib.closing(source.events):
        numbers = itertools.count()
        records = (
            writer.stored(event, {"frame": next(numbers)}) if isinstance(event, Frame) else event
            for event in _between(source.events, from_s, to_s, has_frames)
        )
        return _write(file, header, records)


def close_ring(folder: Path, file: Path) -> None:
    """The ring's segments go once the file is on disk. An earlier run's stay."""
    writer.set_aside(file)
    with contextlib.closing(Trace(folder)) as ring:
        _write(file, ring.header, ring.records(), may_be_empty=True)
    for segment in folder.glob(SEGMENTS):
        segment.unlink()
    with contextlib.suppress(OSError):
        folder.rmdir()


def _between(events: Iterable[Any], from_s: float, to_s: float, has_frames: bool) -> Iterator[Any]:
    """Seconds count from the first frame or, with no camera, from the first sample."""
    timed = Frame | StoredFrame if has_frames else ImuSample | OrientationSample
    first_ns, located, waiting = None, None, []
    for event in events:
        waiting.append(event)
        if isinstance(event, timed):
            first_ns = event.t_ns if first_ns is None else first_ns
            seconds = (event.t_ns - first_ns) / SECOND
            if seconds > to_s:
                return
            if seconds >= from_s or from_s <= 0:
                yield from [located, *waiting] if located else waiting
                located = None
            else:
                located = next((e for e in reversed(waiting) if isinstance(e, Located)), located)
            waiting = []
    if from_s <= 0:
        yield from waiting


def _from_checkpoint(trace: Trace, from_s: float, to_s: float) -> Iterator[Record]:
    """The records from a time on, after a checkpoint made by replaying from the one before."""
    for skipped_s in (min(max(from_s - _CHECKPOINT_WITHIN_S, 0), _LONGEST_S), 0):
        start, end = _places_of(trace.records(skipped_s), from_s)
        if start is not None or end is None:
            break
    if end is None:
        return
    start = start or 0
    records = itertools.islice(_between(trace.records(skipped_s), 0, to_s, True), start, None)
    with Session(None, calibration=trace.calibration, **trace.settings) as session:
        for event in reader.as_events(itertools.islice(records, end - start)):
            session.feed(event)
        if not isinstance(first := next(records, None), StoredFrame):
            return
        yield session.checkpoint_at(reader.decoded(first))
    yield first
    yield from records


def _places_of(records: Iterable[Record], from_s: float) -> tuple[int | None, int | None]:
    """Where an unbroken replay up to this time can start, and where its frame is."""
    start: int | None = 0
    first_ns, next_frame = None, 0
    for place, record in enumerate(records):
        if isinstance(record, Checkpoint):
            start, next_frame = place, record.memory.frame
        elif isinstance(record, StoredFrame):
            start = start if record.noted["frame"] == next_frame else None
            next_frame = record.noted["frame"] + 1
            first_ns = record.t_ns if first_ns is None else first_ns
            if (record.t_ns - first_ns) / SECOND >= from_s:
                return start, place
    return start, None


def _write(
    file: Path, header: dict[str, Any], records: Iterable[Record], may_be_empty: bool = False
) -> Written:
    if file.exists():
        raise SourceError(f"{file} exists; name a new file")
    if not file.parent.is_dir():
        raise SourceError(f"{file}: there is no folder {file.parent}")
    written, first_ns = Written(), None
    partial = file.with_name(f".{file.name}.partial")
    try:
        with contextlib.closing(writer.TraceWriter(partial, header)) as trace:
            for record in records:
                trace.add(record)
                is_frame = isinstance(record, StoredFrame)
                is_sample = isinstance(record, ImuSample | OrientationSample)
                written.frames, written.samples = (
                    written.frames + is_frame,
                    written.samples + is_sample,
                )
                if is_frame or (is_sample and not header.get("has_frames", True)):
                    t_ns = record.t_ns  # type: ignore[union-attr]
                    first_ns = t_ns if first_ns is None else first_ns
                    written.seconds = (t_ns - first_ns) / SECOND
                if isinstance(record, StoredFrame):
                    objects = record.noted.get("objects", ())
                    written.seen.update({o["id"] for o in objects if o["state"] != "offscreen"})
        if first_ns is None and not may_be_empty:
            raise SourceError("the recording has nothing in those seconds")
        partial.rename(file)
    finally:
        partial.unlink(missing_ok=True)
    return written
