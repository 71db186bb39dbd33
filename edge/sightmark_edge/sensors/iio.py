"""An IMU that has a Linux IIO driver."""

import contextlib
import os
import re
import select
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightmark_edge.events import ImuSample, Vector
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import POLL_S, Imu, Readings
from sightmark_edge.sensors.system import system_path
from sightmark_edge.settings_files import require
from sightmark_protocol.errors import SourceError

_KINDS = ("anglvel", "accel", "magn")
_TYPE = re.compile(r"(be|le):([su])(\d+)/(\d+)(?:X(\d+))?(?:>>(\d+))?", re.IGNORECASE)
_FIRST_SCAN_S = 1.0


@dataclass(frozen=True)
class Iio(Imu):
    """From its buffer, with the kernel's stamps; or by polling, if it has no interrupt wire."""

    advice_if_slow = "raise rate_hz, and wire the interrupt pin"

    device: str = ""  # its `name`; by default, the first that has a gyro
    rate_hz: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.rate_hz <= 8000, "rate_hz must lie between 1 and 8000")

    def read(self) -> Readings:
        found = gyros()
        folder = next((f for f, name in found.items() if self.device in ("", name, f.name)), None)
        if folder is None:
            others = f"there is only {', '.join(found.values())}"
            raise SourceError(
                f"not found; {others if found else 'is its dtoverlay in config.txt?'}"
            )
        _try_to_set(folder / "buffer/enable", 0)
        for name in ("", "in_anglvel_", "in_accel_"):
            _try_to_set(folder / f"{name}sampling_frequency", self.rate_hz)
        sensors = [
            _Sensor(folder, kind)
            for kind in _KINDS
            if any(folder.glob(f"in_{kind}_x_*"))
            or any(folder.glob(f"scan_elements/in_{kind}_x_*"))
        ]
        has_scans = False
        with contextlib.suppress(OSError):
            for sample in _buffered(folder, sensors):
                has_scans |= sample is not None
                yield sample
        if not has_scans:
            yield from self._polled(folder, sensors)

    def _polled(self, folder: Path, sensors: list["_Sensor"]) -> Iterator[ImuSample]:
        while True:
            t_ns = time.monotonic_ns()
            names = (name for sensor in sensors for name in sensor.channels)
            yield _sample(t_ns, sensors, {n: int((folder / f"{n}_raw").read_text()) for n in names})
            time.sleep(max(1 / self.rate_hz - (time.monotonic_ns() - t_ns) / 1e9, 0))


def gyros() -> dict[Path, str]:
    """The devices that have one, with their names."""
    return {
        folder: _text(folder / "name") or folder.name
        for folder in sorted(system_path("/sys/bus/iio/devices").glob("iio:device*"))
        if any(folder.glob("in_anglvel_*"))
    }


class _Sensor:
    def __init__(self, folder: Path, kind: str) -> None:
        def attribute(*names: str) -> str:
            return next(filter(None, (_text(folder / name) for name in names)), "")

        self.kind, self.channels = kind, [f"in_{kind}_{axis}" for axis in "xyz"]
        self._scales, self._offsets = (
            np.array(
                [
                    float(attribute(f"{c}_{name}", f"in_{kind}_{name}") or usual)
                    for c in self.channels
                ]
            )
            for name, usual in (("scale", 1), ("offset", 0))
        )
        mount = attribute(f"in_{kind}_mount_matrix", "in_mount_matrix", "mount_matrix")
        self._board_from_chip = np.eye(3)
        if mount:
            self._board_from_chip = np.array(re.split("[,;]", mount), float).reshape(3, 3)

    def vector(self, raw: dict[str, int]) -> Vector:
        values = ([raw[name] for name in self.channels] + self._offsets) * self._scales
        x, y, z = (self._board_from_chip @ values).tolist()
        return x, y, z


@dataclass(frozen=True)
class _Channel:
    start: int
    length: int
    is_big_endian: bool
    is_signed: bool
    bits: int
    shift: int

    def value(self, scan: bytes) -> int:
        stored = scan[self.start : self.start + self.length]
        raw = int.from_bytes(stored, "big" if self.is_big_endian else "little") >> self.shift
        raw &= (1 << self.bits) - 1
        return raw - (1 << self.bits) if self.is_signed and raw >> (self.bits - 1) else raw


def _buffered(folder: Path, sensors: list[_Sensor]) -> Iterator[ImuSample | None]:
    """Ends if no scan comes at the start."""
    wanted = {name for sensor in sensors for name in sensor.channels} | {"in_timestamp"}
    channels, size = _enable(folder / "scan_elements", wanted)
    sensors = [sensor for sensor in sensors if set(sensor.channels) <= channels.keys()]
    if not sensors or sensors[0].kind != "anglvel":
        return
    _try_to_set(folder / "current_timestamp_clock", "monotonic")
    if not _text(folder / "trigger/current_trigger"):
        own = f"{_text(folder / 'name')}-dev{folder.name.removeprefix('iio:device')}"
        _try_to_set(folder / "trigger/current_trigger", own)
    _try_to_set(folder / "buffer/length", 512)
    descriptor = os.open(system_path(f"/dev/{folder.name}"), os.O_RDONLY | os.O_NONBLOCK)
    try:
        (folder / "buffer/enable").write_text("1\n")
        clock = Clock(may_be_ours=True) if "in_timestamp" in channels else Clock(None)
        data, count = b"", 0
        while (
            is_ready := select.select([descriptor], [], [], POLL_S if count else _FIRST_SCAN_S)[0]
        ) or count:
            if not is_ready:
                yield None
                continue
            if not (fresh := os.read(descriptor, 256 * size)):
                return
            data, now_ns = data + fresh, time.monotonic_ns()
            while len(data) >= size:
                raw = {name: channel.value(data) for name, channel in channels.items()}
                data, count = data[size:], count + 1
                yield _sample(clock.stamp(raw.get("in_timestamp", count), now_ns), sensors, raw)
    finally:
        os.close(descriptor)
        _try_to_set(folder / "buffer/enable", 0)


def _enable(elements: Path, wanted: set[str]) -> tuple[dict[str, _Channel], int]:
    """The layout of a scan, and its size. Each channel is aligned to its own size."""
    names = []
    for switch in elements.glob("*_en"):
        name = switch.name.removesuffix("_en")
        switch.write_text(f"{int(name in wanted)}\n")
        names += [name] * (name in wanted)
    channels, end, widest = {}, 0, 1
    for name in sorted(names, key=lambda name: int(_text(elements / f"{name}_index"))):
        if not (kind := _TYPE.fullmatch(_text(elements / f"{name}_type"))):
            raise SourceError(f"the type of {name} cannot be read")
        length = int(kind[4]) // 8
        room = length * int(kind[5] or 1)
        start = -(-end // room) * room
        channels[name] = _Channel(
            start, length, kind[1] == "be", kind[2].lower() == "s", int(kind[3]), int(kind[6] or 0)
        )
        end, widest = start + room, max(widest, room)
    return channels, -(-end // widest) * widest


def _sample(t_ns: int, sensors: list[_Sensor], raw: dict[str, int]) -> ImuSample:
    vectors = {sensor.kind: sensor.vector(raw) for sensor in sensors}
    return ImuSample(t_ns, vectors["anglvel"], vectors.get("accel"), vectors.get("magn"))


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _try_to_set(path: Path, value: object) -> None:
    with contextlib.suppress(OSError):
        if path.exists():
            path.write_text(f"{value}\n")
