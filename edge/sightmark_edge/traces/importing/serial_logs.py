"""Bytes that were saved as they came from a WitMotion IMU or an NMEA receiver."""

from pathlib import Path

import numpy as np

from sightmark_edge.events import MILLISECOND, SECOND
from sightmark_edge.sensors.gps import NmeaParser
from sightmark_edge.sensors.witmotion import WitMotionParser
from sightmark_edge.traces.importing.log import Log, Series
from sightmark_edge.traces.importing.tables import MAX_BYTES

_FACTORY_PERIOD_NS = 100 * MILLISECOND
_SNIFF_BYTES = 4096


def read_serial_log(path: Path) -> Log | None:
    """None if it is neither."""
    with path.open("rb") as file:
        start = file.read(_SNIFF_BYTES)
        if len(list(WitMotionParser().feed(start, int))) > len(start) // 200:
            return _witmotion(start + file.read(MAX_BYTES // 16))
        if start.count(b"$G") > 2:
            fixes = NmeaParser().feed(start + file.read(MAX_BYTES // 16), int)
            return Log(
                positions=[(n * SECOND, f.position) for n, f in enumerate(fixes) if f.position]
            )
    return None


def _witmotion(data: bytes) -> Log:
    samples = list(WitMotionParser().feed(data, int))

    def series(name: str) -> Series | None:
        rows = [(n, v) for n, sample in enumerate(samples) if (v := getattr(sample, name))]
        numbers, values = zip(*rows, strict=True) if rows else ((), ())
        return Series(np.array(numbers) * _FACTORY_PERIOD_NS, np.array(values)) if rows else None

    note = "The capture has no times, so it is read at WitMotion's factory rate of 10 Hz."
    return Log(series("gyro"), series("acceleration"), series("magnetic"), notes=[note])
