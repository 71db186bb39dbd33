"""A recording boiled down to what a report shows."""

import array
import contextlib
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sightmark_edge.events import (
    MILLISECOND,
    SECOND,
    DeviceState,
    Frame,
    ImuSample,
    Located,
    OrientationSample,
    RequestFailed,
    Shed,
)
from sightmark_edge.traces.importing.formats import open_recording
from sightmark_edge.traces.reader import Trace
from sightmark_edge.traces.recording import is_trace
from sightmark_edge.traces.topics import StoredFrame
from sightmark_protocol.errors import SourceError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import RecognizeReply

_PICTURES = 6
_SHOWN = ("frame", "t_ns", "track_ms", "imu", "skipped", "server_problem")
Point = tuple[float, float]  # seconds, and a value


class Series:
    """Points at 16 bytes each; an hour of an IMU has millions."""

    def __init__(self) -> None:
        self._numbers = array.array("d")

    def append(self, point: Point) -> None:
        self._numbers.extend(point)

    @property
    def points(self) -> Array:
        return np.frombuffer(self._numbers).reshape(-1, 2)


@dataclass
class Run:
    name: str
    header: Mapping[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    frames: list[tuple[float, Mapping[str, Any]]] = field(default_factory=list)
    pictures: list[tuple[float, Frame | StoredFrame]] = field(default_factory=list)
    waits_ms: list[Point] = field(default_factory=list)  # for replies
    failures_s: list[float] = field(default_factory=list)
    sample_steps_ms: Series = field(default_factory=Series)
    rates: Series = field(default_factory=Series)
    forces: Series = field(default_factory=Series)
    happenings: list[tuple[float, str]] = field(default_factory=list)
    fixes: int = 0

    @property
    def seconds(self) -> float:
        ends = [*self.frames[-1:], *self.sample_steps_ms.points[-1:].tolist()]
        return max((at_s for at_s, _ in ends), default=0)

    @property
    def is_tracked(self) -> bool:
        return bool(self.frames) and "objects" in self.frames[0][1]


def read_run(path: Path) -> Run:
    """A trace, any other recording, or the lines of `track --jsonl`."""
    run = Run(path.name)
    if path.suffix.lower() in (".jsonl", ".json"):
        _gather(run, (StoredFrame(line, b"") for line in read_lines(path)), has_frames=True)
    elif is_trace(path):
        with contextlib.closing(Trace(path)) as trace:
            run.header = trace.header
            _gather(run, trace.records(), trace.header.get("has_frames", True))
        run.notes += [f"It has no {sensor}." for sensor in trace.header.get("lacks", ())]
        run.notes += ["It was cut off, and is read up to there."] * trace.is_cut_off
        run.notes += ["Its frames are lossy."] * bool(trace.header.get("lossy"))
    else:
        source = open_recording(path)
        _gather(run, source.events, "camera" not in source.lacks)
        run.notes += [*source.notes, *(f"It has no {sensor}." for sensor in source.lacks)]
    return run


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """Of `track --jsonl`, or of the truth that `simulate` writes."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield _checked(json.loads(line))
            except (ValueError, KeyError, TypeError, RecursionError):
                raise SourceError(
                    f'{path}, line {number}: it needs "frame", and "objects" with "id"s'
                ) from None


def _checked(line: dict[str, Any]) -> dict[str, Any]:
    int(line["t_ns"] if "t_ns" in line else line["frame"])
    for found in line["objects"]:
        found.setdefault("state", "visual")
        found.setdefault("title", str(found["id"]))
        if found.setdefault("corners", None) is not None:
            _, _, _, _ = ((float(x), float(y)) for x, y in found["corners"])
    return line


def _gather(run: Run, records: Iterable[Any], has_frames: bool) -> None:
    first_ns = sample_ns = None
    now_s, stride, told = 0.0, 1, ""
    sent_s: dict[int, float] = {}
    ended: list[RecognizeReply | RequestFailed] = []
    for record in records:
        if isinstance(record, Frame | StoredFrame):
            noted = {"frame": len(run.frames), "t_ns": 0, **(record.noted or {"t_ns": record.t_ns})}
            first_ns = noted["t_ns"] if first_ns is None else first_ns
            now_s = (noted["t_ns"] - first_ns) / SECOND
            if run.frames and (missing := noted["frame"] - run.frames[-1][1]["frame"] - 1) > 0:
                run.happenings.append((now_s, f"{missing:,} frames before this were not recorded"))
            if len(run.frames) % stride == 0 and getattr(record, "image", True):
                run.pictures.append((now_s, record))
                if len(run.pictures) > 2 * _PICTURES:
                    run.pictures, stride = run.pictures[::2], 2 * stride
            problem = noted.get("server_problem")
            if problem != (run.frames[-1][1].get("server_problem") if run.frames else None):
                run.happenings.append((now_s, problem or "the server answers again"))
            run.frames.append((now_s, _trimmed(noted)))
            for outcome in ended:
                if (since_s := sent_s.pop(outcome.request_id, None)) is not None:
                    if isinstance(outcome, RecognizeReply):
                        run.waits_ms.append((now_s, 1000 * (now_s - since_s)))
                    elif not outcome.is_declined:
                        run.failures_s.append(now_s)
            ended = []
            if noted.get("sent_bytes"):
                sent_s[noted["frame"]] = now_s
        elif isinstance(record, ImuSample | OrientationSample):
            if not has_frames:
                first_ns = record.t_ns if first_ns is None else first_ns
                now_s = (record.t_ns - first_ns) / SECOND
            _add_sample(run, now_s, record, sample_ns)
            sample_ns = record.t_ns
        elif isinstance(record, RecognizeReply | RequestFailed):
            ended.append(record)
        elif isinstance(record, Located):
            run.fixes += record.position is not None
        elif (text := _happening(record)) and text != told:
            run.happenings.append((now_s, told := text))


def _trimmed(noted: Mapping[str, Any]) -> dict[str, Any]:
    """An hour has 100,000 frames, so each keeps only what is shown, and shares its texts."""
    kept = {name: noted[name] for name in _SHOWN if name in noted}
    if "objects" in noted:
        kept["objects"] = tuple(
            {name: sys.intern(str(found[name])) for name in ("id", "title", "state")}
            | {"corners": found["corners"] and tuple(map(tuple, found["corners"]))}
            for found in noted["objects"]
        )
    return kept


def _add_sample(
    run: Run, now_s: float, sample: ImuSample | OrientationSample, last_ns: int | None
) -> None:
    """It is placed at its frame's time, since its own clock may be another."""
    if last_ns is not None:
        run.sample_steps_ms.append((now_s, (sample.t_ns - last_ns) / MILLISECOND))
    if isinstance(sample, ImuSample):
        for series, vector in ((run.rates, sample.gyro), (run.forces, sample.acceleration)):
            if vector is not None and (length := math.hypot(*vector)) < 1e9:
                series.append((now_s, length))


def _happening(record: object) -> str | None:
    if isinstance(record, DeviceState):
        return record.problem or f"the {record.role} works again"
    return str(record) if isinstance(record, Shed) else None
