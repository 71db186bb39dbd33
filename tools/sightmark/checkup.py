"""Everything that `doctor` looks at: this machine, its devices, its display and its servers."""

import os
import platform
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import zmq

from sightmark.targets import connected
from sightmark_edge.calibration import Calibration
from sightmark_edge.profile import Profile
from sightmark_edge.sensors import discovery
from sightmark_edge.sensors.diagnosis import Finding, diagnose
from sightmark_edge.sensors.registry import driver_from
from sightmark_edge.sensors.system import system_path, temperature_c
from sightmark_edge.traces.recording import MEGABYTE
from sightmark_protocol import __version__, pictures
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.messages import RecognizeRequest

_SLOW_MS = 300
_TIMEOUT_S = 30.0
_LOW_DISK_MB = 500


def check_up(profile: Profile | None, servers: Sequence[str], seconds: float) -> Iterator[Finding]:
    settings = profile or Profile()
    yield from _machine(settings)
    drivers, calibration = settings.drivers, Calibration()
    if profile is None:
        for found in discovery.discover():
            if isinstance(found, discovery.Unknown):
                yield Finding("system", "warning", f"{found.place}: {found.reason}")
            else:
                drivers.append(driver_from(found.role, found.section))
                yield Finding(
                    found.role, "ok", f"found {drivers[-1]}", "", {"section": found.section}
                )
    try:
        calibration = settings.calibrated()
    except SightmarkError as error:
        yield Finding("camera", "problem", str(error), "`sightmark calibrate camera` writes one")
    roles = {driver.role for driver in drivers}
    if "camera" not in roles:
        fix = (
            "add a [camera] section"
            if profile
            else "plug one in; for a network camera, give its URL"
        )
        yield Finding("camera", "problem", "there is none", fix)
    if "imu" not in roles:
        yield Finding(
            "imu", "ok", "there is none; tracking works without, but has no off-screen arrows"
        )
    yield from diagnose(drivers, calibration, seconds)
    for target in servers or settings.server:
        for replica in target.split(",") if "://" in target else [target]:
            yield from _server(replica.strip())
    if not (servers or settings.server):
        yield Finding(
            "server", "warning", "none is named", "give --server, or `server` in the profile"
        )


def _machine(profile: Profile) -> Iterator[Finding]:
    versions = {
        "sightmark": __version__, "Python": platform.python_version(), "numpy": np.__version__,
        "OpenCV": cv2.__version__, "pyzmq": zmq.__version__,
    }  # fmt: skip
    text = ", ".join(f"{name} {version}" for name, version in versions.items())
    yield Finding("system", "ok", f"{text}, on {platform.machine()}", measured=versions)
    if not zmq.has("curve"):
        yield Finding("system", "problem", "libzmq lacks CURVE", "install one built with libsodium")
    if (celsius := temperature_c()) is not None:
        is_hot = celsius >= profile.tracking.hot_c
        fix = "work is shed at this heat; add a heat sink or a fan" * is_hot
        yield Finding("system", "warning" if is_hot else "ok", f"{celsius:.0f} °C", fix)
    if profile.recording is not None:
        yield _disk(profile.recording.path.absolute())
    screen = profile.display.device
    if profile.display.output == "screen" and not os.access(system_path(screen), os.W_OK):
        fix = "connect a screen before booting, and add this user to the group video"
        yield Finding("display", "problem", f"{screen} cannot be written", fix)


def _disk(path: Path) -> Finding:
    folder = next(each for each in (path, *path.parents) if each.is_dir())
    if not os.access(folder, os.W_OK):
        return Finding("recording", "problem", f"{folder} cannot be written", "choose another path")
    free_mb = shutil.disk_usage(folder).free // MEGABYTE
    fix = "free some space; recording stops before the disk is full" * (free_mb < _LOW_DISK_MB)
    return Finding("recording", "warning" if fix else "ok", f"{free_mb:,} MB free in {folder}", fix)


def _server(target: str) -> Iterator[Finding]:
    texture = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)
    request = RecognizeRequest(0, pictures.encode_jpeg(pictures.resize(texture, (640, 480)), 70))
    try:
        with connected(target, None, None) as services:
            status = services.status(_TIMEOUT_S)[0].result()
            if not status.objects:
                yield Finding(
                    "server",
                    "problem",
                    f"{target}: its catalogue is empty",
                    "`sightmark add` fills it",
                )
                return
            waits = []
            for _ in range(3):
                started_s = time.perf_counter()
                services.recognize(request, _TIMEOUT_S).result()
                waits.append(1000 * (time.perf_counter() - started_s))
    except SightmarkError as error:
        text, _, fix = str(error).partition("; ")
        yield Finding(
            "server", "problem", text, fix or "start `sightmark serve` there, and check the address"
        )
        return
    wait_ms = statistics.median(waits)
    text = f"{target}: {status.objects:,} objects, a frame answered in {wait_ms:.0f} ms"
    fix = "labels will come late; check the network, and the server's load" * (wait_ms > _SLOW_MS)
    yield Finding("server", "warning" if fix else "ok", text, fix, {"wait_ms": round(wait_ms, 1)})
