"""What cameras and recordings have in common."""

import heapq
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sightmark_edge.calibration import Calibration
from sightmark_edge.events import Event, Frame, Located, Reading

Events = Generator[Event, None, None]
USUAL_FRAMES_PER_SECOND = 30.0


@dataclass(frozen=True)
class Source:
    events: Events  # in time order; closing it releases the device or file
    frames_per_second: float
    frame_count: int | None = None
    is_live: bool = False
    calibration: Calibration = field(default_factory=Calibration)
    lacks: tuple[str, ...] = ()  # of a recording: "camera", "gyroscope" or "accelerometer"
    has_replies: bool = False  # it is the trace of a run, and so needs no server
    settings: Mapping[str, Any] = field(default_factory=dict)  # that run's, for `Session`
    notes: tuple[str, ...] = ()  # what was assumed or worked out in reading it


def likely_rate(stated: float) -> float:
    """Recordings state none, or that of their time base."""
    return stated if 0 < stated <= 1000 else USUAL_FRAMES_PER_SECOND


def in_time_order(
    readings: Iterable[Reading], frames: Iterable[Frame], imu_lead_ns: int = 0
) -> Events:
    """`imu_lead_ns` affects only the order; the stamps stay as they are."""
    latest_ns = -(2**63)

    def time_of(event: Frame | Reading) -> int:
        nonlocal latest_ns
        if isinstance(event, Frame):
            return event.t_ns
        if not isinstance(event, Located):  # which has no time, and keeps its place
            latest_ns = event.t_ns - imu_lead_ns
        return latest_ns

    streams: list[Iterable[Frame | Reading]] = [readings, frames]
    yield from heapq.merge(*streams, key=time_of)
