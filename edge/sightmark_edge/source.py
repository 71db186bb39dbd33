"""What cameras and recordings have in common."""

import heapq
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from sightmark_edge.calibration import Calibration
from sightmark_edge.events import Frame, ImuSample

Events = Generator[Frame | ImuSample, None, None]


@dataclass(frozen=True)
class Source:
    events: Events  # in time order; closing it releases the device or file
    frames_per_second: float
    frame_count: int | None = None
    is_live: bool = False
    calibration: Calibration = field(default_factory=Calibration)


def in_time_order(
    samples: Iterator[ImuSample], frames: Iterator[Frame], imu_lead_ns: int = 0
) -> Events:
    """`imu_lead_ns` affects only the order; the stamps stay as they are."""
    streams: list[Iterator[Frame | ImuSample]] = [samples, frames]
    yield from heapq.merge(
        *streams, key=lambda event: event.t_ns - imu_lead_ns * isinstance(event, ImuSample)
    )
