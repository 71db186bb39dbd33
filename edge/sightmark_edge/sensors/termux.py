"""An Android phone's sensors and position, through the commands of Termux:API."""

import codecs
import contextlib
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sightmark_edge.events import ImuSample, Located, Vector
from sightmark_edge.sensors.driver import POLL_S, Imu, Locator, Readings
from sightmark_protocol.errors import SourceError
from sightmark_protocol.messages import Position

_ADVICE = "is the Termux:API app installed, and allowed to run?"
_MAX_OBJECT_CHARACTERS = 2**16


@dataclass(frozen=True)
class TermuxSensor(Imu):
    """About 15 samples a second, with no stamps. SensorServer gives far more."""

    advice = _ADVICE
    advice_if_slow = "Termux:API gives no more; the SensorServer app does"
    gyroscope: str = "gyro"  # parts of the names that `termux-sensor -l` lists
    accelerometer: str = "accel"

    def read(self) -> Readings:
        names, last = f"{self.gyroscope},{self.accelerometer}", None
        try:
            for report in _objects("termux-sensor", "-s", names, "-d", "20"):
                gyro, force = (
                    _values(report, name) for name in (self.gyroscope, self.accelerometer)
                )
                # It repeats the last values when asked more often than the sensors run.
                is_new, last = (gyro, force) != last, (gyro, force) if gyro else last
                yield ImuSample(time.monotonic_ns(), gyro, force) if gyro and is_new else None
        finally:  # or the sensors would stay on, and refuse the next reader
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(["termux-sensor", "-c"], capture_output=True, timeout=1.5)


@dataclass(frozen=True)
class TermuxLocation(Locator):
    advice = f"it has no fix; or {_ADVICE}"
    stall_s = 40.0
    provider: str = "gps"

    def read(self) -> Readings:
        while True:  # each call ends after 30 s
            started_s = time.monotonic()
            for report in _objects("termux-location", "-p", self.provider, "-r", "updates"):
                if "latitude" in report and "longitude" in report:
                    place = report["latitude"], report["longitude"], report.get("accuracy")
                    yield Located(Position(*place))
                elif problem := report.get("API_ERROR") or report.get("error"):
                    raise SourceError(str(problem))
                else:
                    yield None
            if time.monotonic() - started_s < 1:
                return


def _values(report: dict[str, Any], name: str) -> Vector | None:
    for key, sensor in report.items():
        if name.lower() in key.lower():
            with contextlib.suppress(ValueError, TypeError, KeyError):
                x, y, z = map(float, sensor["values"][:3])
                return x, y, z
    return None


def _objects(*command: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that a command prints over several lines each; {} while it is quiet."""
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    except FileNotFoundError:
        raise SourceError(f"needs {command[0]}; in Termux, run `pkg install termux-api`") from None
    assert process.stdout is not None
    decoder, text = codecs.getincrementaldecoder("utf-8")("replace"), ""
    with process:
        try:
            while True:
                if select.select([process.stdout], [], [], POLL_S)[0]:
                    if not (data := os.read(process.stdout.fileno(), 2**16)):
                        return
                    found, text = split_objects(text + decoder.decode(data))
                    yield from found
                yield {}
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the command is a script with a child


def split_objects(text: str) -> tuple[list[dict[str, Any]], str]:
    """The whole objects at the start of some text, and what is left."""
    found = []
    while (start := text.find("{")) >= 0:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
            found.append(value)
        except (ValueError, RecursionError):
            # Only a whole object starts a line, so one that is followed by such is torn.
            if (end := text.find("\n{", start)) < 0:
                return found, text[start:][-_MAX_OBJECT_CHARACTERS:]
        text = text[end:]
    return found, ""
