"""Running devices for a few seconds, and saying what is wrong with what they give."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np

from sightmark_edge.calibration import Calibration, has_same_shape
from sightmark_edge.events import MILLISECOND, SECOND, Frame, ImuSample, Located
from sightmark_edge.fusion.gyro import MAX_GAP_NS
from sightmark_edge.sensors.driver import GRAVITY, Driver, Imu
from sightmark_edge.sensors.runner import Runner
from sightmark_protocol import geometry, pictures
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array

Status = Literal["ok", "warning", "problem"]
_FIRST_READING_S = 6.0


@dataclass(frozen=True)
class Finding:
    part: str
    status: Status
    text: str
    fix: str = ""
    measured: dict[str, Any] = field(default_factory=dict)


class _Take:
    """What one device gives. Of a camera's frames, only the last is kept."""

    def __init__(self, driver: Driver) -> None:
        self.stamps: list[tuple[int, int]] = []  # each with its arrival
        self.readings: list[Any] = []
        self.bad_frame: str | None = None
        self.runner = Runner(driver, self._keep)

    def _keep(self, reading: Any) -> None:
        arrival_ns = time.monotonic_ns()
        try:
            reading = reading() if callable(reading) else reading
        except PictureError as error:
            self.bad_frame = f"{self.runner.driver}: sends {error}"
            return
        self.stamps.append((getattr(reading, "t_ns", arrival_ns), arrival_ns))
        if isinstance(reading, Frame):
            self.readings = [reading]
        else:
            self.readings.append(reading)


def diagnose(
    drivers: Sequence[Driver], calibration: Calibration, seconds: float
) -> Iterator[Finding]:
    takes = [_Take(driver) for driver in drivers]
    try:
        until_s = time.monotonic() + _FIRST_READING_S
        while time.monotonic() < until_s and not all(t.stamps or t.runner.problem for t in takes):
            time.sleep(0.05)
        time.sleep(seconds * any(take.stamps for take in takes))
        problems = [take.runner.problem for take in takes]
    finally:
        for take in takes:
            take.runner.close()
    for take, problem in zip(takes, problems, strict=True):
        driver = take.runner.driver
        if problem or not take.stamps:
            text, _, fix = (problem or take.bad_frame or f"{driver}: sends nothing").partition("; ")
            yield Finding(driver.role, "problem", text, fix or driver.advice)
        elif driver.role == "position":
            yield _position(driver, take.readings[-1])
        else:
            yield from _timing(driver, np.array(take.stamps))
            if driver.role == "camera":
                yield from _picture(driver, take.readings[-1].pixels, calibration)
            else:
                yield from _units([each for each in take.readings if isinstance(each, ImuSample)])


def _timing(driver: Driver, stamps: Array) -> Iterator[Finding]:
    part, is_camera = driver.role, driver.role == "camera"
    if len(stamps) < 3:
        yield Finding(part, "problem", f"{driver}: gave only {len(stamps)} readings", driver.advice)
        return
    own, arrivals = stamps[len(stamps) // 5 :].T  # the first may have been queued
    steps, ages_ms = np.diff(own), (arrivals - own) / MILLISECOND
    rate = len(steps) * SECOND / max(int(arrivals[-1] - arrivals[0]), 1)
    gap_ms, age_ms = float(steps.max() / MILLISECOND), float(np.median(ages_ms))
    text = f"{driver}: {rate:.1f} a second, longest gap {gap_ms:.0f} ms, {age_ms:.1f} ms old"
    measured = {
        "rate_hz": round(rate, 1),
        "longest_gap_ms": round(gap_ms, 1),
        "age_ms": round(age_ms, 1),
    }
    yield Finding(part, "ok", text, measured=measured)
    if is_camera and rate < 0.8 * (getattr(driver, "fps", None) or 20):
        fix = "add light, since long exposures slow a camera; or ask for a smaller size, or MJPG"
        yield Finding(part, "warning", f"{rate:.0f} frames a second are few", fix)
    elif isinstance(driver, Imu) and rate < 45:
        status: Status = "problem" if rate * MAX_GAP_NS < SECOND else "warning"
        yield Finding(
            part, status, f"{rate:.0f} samples a second miss quick turns", driver.advice_if_slow
        )
    if gap_ms > max(MAX_GAP_NS / MILLISECOND, 3000 / rate):
        yield Finding(
            part, "warning", f"it paused for {gap_ms:.0f} ms", "check its cable, power or network"
        )
    if (steps <= 0).any() or np.median(steps) < 0.2 * SECOND / rate:
        yield Finding(
            part, "problem", "its stamps repeat, bunch or go back", "check the unit of its time"
        )
    elif abs(age_ms) > MAX_GAP_NS / MILLISECOND:
        fix = "check the unit of its time; a driver must stamp on time.monotonic_ns()"
        yield Finding(part, "problem", f"its stamps are {age_ms:,.0f} ms from its arrivals", fix)


def _picture(driver: Driver, pixels: Array, calibration: Calibration) -> Iterator[Finding]:
    size = geometry.size_of(pixels)
    mean, spread = (value.item() for value in cv2.meanStdDev(pictures.grey_copy(pixels)))
    measured = {"size": list(size), "mean_grey": round(mean)}
    yield Finding("camera", "ok", f"{size[0]} x {size[1]}, mean grey {mean:.0f}", measured=measured)
    if spread < 4 or not 20 < mean < 235:
        yield Finding(
            "camera",
            "warning",
            "the picture is blank, dark or burnt out",
            "check the lens cap and the light",
        )
    if (asked := getattr(driver, "size", None)) not in (None, size):
        yield Finding(
            "camera",
            "warning",
            f"{asked[0]} x {asked[1]} was asked for",
            "choose a size that it has",
        )
    if calibration.size and not has_same_shape(calibration.size, size):
        text = "the calibration is for {} x {}, another shape".format(*calibration.size)
        yield Finding("camera", "problem", text, "run `sightmark calibrate camera` at this size")


def _units(samples: list[ImuSample]) -> Iterator[Finding]:
    if not samples:
        return
    rates = np.linalg.norm([sample.gyro for sample in samples], axis=1)
    forces = np.array([sample.acceleration for sample in samples if sample.acceleration])
    rate = float(np.median(rates))
    strength = float(np.median(np.linalg.norm(forces, axis=1))) if len(forces) else None
    text = f"turning at {rate:.3f} rad/s" + (f", feeling {strength:.2f} m/s²" if strength else "")
    yield Finding("imu", "ok", text, measured={"rate_rad_s": rate, "acceleration_m_s2": strength})
    is_still = strength and np.linalg.norm(forces.std(axis=0)) < 0.02 * strength
    if np.quantile(rates, 0.95) > 35 or (is_still and rate > 0.25):
        text = "its rates are too high for rad/s"
        yield Finding("imu", "problem", text, 'they may be in degrees: set gyro_unit = "deg/s"')
    if strength is None:
        yield Finding("imu", "warning", "it gives no acceleration", "without it, up is unknown")
    elif 0.8 < strength < 1.25:
        yield Finding("imu", "problem", "its acceleration is in g", 'set acceleration_unit = "g"')
    elif abs(strength / GRAVITY - 1) > 0.15:
        fix = "hold it still; it must give m/s², gravity included"
        yield Finding("imu", "problem", f"it should feel {GRAVITY:.2f} m/s² at rest", fix)


def _position(driver: Driver, latest: Located) -> Finding:
    if latest.position is None:
        return Finding(
            "position", "warning", f"{driver}: it has no fix", "give it some minutes under open sky"
        )
    place = latest.position
    text = f"{driver}: at {place.latitude:.5f}, {place.longitude:.5f}"
    return Finding("position", "ok", text, measured=vars(place))
