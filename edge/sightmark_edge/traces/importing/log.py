"""What some logger recorded of an IMU and a position, each on its own times."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from sightmark_edge.events import ImuSample, Located, Reading, Vector
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position

_BATCH = 4096


@dataclass(frozen=True)
class Series:
    t_ns: Array  # rising
    values: Array  # x, y, z

    def at(self, t_ns: Array) -> Array:
        own, wanted = self.t_ns - self.t_ns[0], t_ns - self.t_ns[0]
        return np.column_stack([np.interp(wanted, own, axis) for axis in self.values.T])

    def scaled(self, factor: float) -> "Series":
        return replace(self, values=self.values * factor)


@dataclass
class Log:
    gyro: Series | None = None  # rad/s
    acceleration: Series | None = None  # m/s², gravity included
    magnetic: Series | None = None
    positions: list[tuple[int, Position]] = field(default_factory=list)
    is_rate_unit_known: bool = True
    video_start_ns: int | None = None  # on the log's clock, if its format says
    readout_ns: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def lacks(self) -> tuple[str, ...]:
        sensors = {"gyroscope": self.gyro, "accelerometer": self.acceleration}
        return tuple(name for name, series in sensors.items() if series is None)

    def readings(self, shift_ns: int = 0) -> Iterator[Reading]:
        """One sample for each of the gyro's, with the other sensors interpolated."""
        samples: Iterator[tuple[int, Reading]] = ((s.t_ns, s) for s in self._samples(shift_ns))
        places = ((t_ns + shift_ns, Located(position)) for t_ns, position in self.positions)
        return (reading for _, reading in heapq.merge(samples, places, key=lambda pair: pair[0]))

    def _samples(self, shift_ns: int) -> Iterator[ImuSample]:
        if self.gyro is None:
            return
        times = self.gyro.t_ns
        others = [each.at(times) if each else None for each in (self.acceleration, self.magnetic)]
        for start in range(0, len(times), _BATCH):
            rows = slice(start, start + _BATCH)
            columns = [_vectors(each, rows) for each in (self.gyro.values, *others)]
            for t_ns, gyro, force, field_ in zip(times[rows].tolist(), *columns, strict=False):
                assert gyro is not None
                yield ImuSample(t_ns + shift_ns, gyro, force, field_)


def _vectors(values: Array | None, rows: slice) -> list[Vector | None]:
    return [None] * _BATCH if values is None else list(map(tuple, values[rows].tolist()))
