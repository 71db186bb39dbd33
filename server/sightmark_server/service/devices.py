"""When each device was last seen, and what it said of itself."""

import contextlib
import datetime
import hashlib
import json
import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sightmark_protocol import durable, limits
from sightmark_protocol.keys import Keyring, PairedDevice
from sightmark_protocol.messages import DeviceReport, ErrorCode

_MAX_DEVICES = 10_000
_MAX_UNPAIRED = 100
_SAVE_EVERY_S = 2.0
_REPORTED = [name for name in DeviceReport.__annotations__ if name != "name"]
_log = logging.getLogger(__name__)

Seen = dict[str, Any]


class Sightings:
    """One server's. Each has a file of its own, so several may share a catalogue."""

    def __init__(self, catalogue: Path, endpoint: str) -> None:
        self._path = catalogue / "devices" / hashlib.sha256(endpoint.encode()).hexdigest()[:16]
        self._seen = _read(self._path)
        self._named: dict[bytes, str] = {}  # the connections of devices without a key
        self._has_news, self._saved_s = False, 0.0
        self._disk = ThreadPoolExecutor(1)  # a slow one must not hold up requests
        self._saving: Future[None] | None = None

    def note(
        self, device: PairedDevice | None, report: DeviceReport | None, connection: bytes
    ) -> None:
        """A device without a key is on this machine, and is known only if it names itself."""
        if device is not None:
            key = device.key
        elif report is not None and len(self._seen) < _MAX_DEVICES:
            key = f"local {report.name[: limits.MAX_NAME_CHARACTERS]}"
        else:
            return
        if key not in self._seen:
            if not device and sum(old.startswith("local ") for old in self._seen) >= _MAX_UNPAIRED:
                return
            _log.info("new device", extra={"fields": {"name": device.name if device else key}})
        if device is None:
            self._named = dict(list(self._named.items())[-_MAX_UNPAIRED:]) | {connection: key}
        values = {name: getattr(report, name) for name in _REPORTED} if report else {}
        values = {
            name: value[: limits.MAX_NAME_CHARACTERS] if isinstance(value, str) else value
            for name, value in values.items()
        }
        self._seen[key] = self._seen.get(key, {}) | values | {"seen": time.time()}
        self._has_news = True

    def note_answer(
        self, device: PairedDevice | None, connection: bytes, outcome: str, seconds: float
    ) -> None:
        if (key := device.key if device else self._named.get(connection, "")) not in self._seen:
            return
        seen, now = self._seen[key], time.time()
        # Sums that fade over a minute, so a device costs three numbers.
        kept = _faded(seen, now)
        change: Seen = {"answered": now, "count": seen.get("count", 0) * kept + 1}
        change["seconds"] = seen.get("seconds", 0) * kept + seconds
        if outcome not in ("ok", ErrorCode.SUPERSEDED):
            change |= {"errors": seen.get("errors", 0) + 1, "last_error": outcome}
        self._seen[key], self._has_news = seen | change, True

    def recent_count(self) -> int:
        return sum(time.time() - seen["seen"] < 60 for seen in list(self._seen.values()))

    def save_if_due(self) -> None:
        is_due = self._has_news and time.monotonic() - self._saved_s > _SAVE_EVERY_S
        if is_due and (self._saving is None or self._saving.done()):
            self._has_news, self._saved_s = False, time.monotonic()
            self._saving = self._disk.submit(self._write, dict(self._seen))

    def close(self) -> None:
        self._disk.shutdown()
        if self._has_news:
            self._write(self._seen)

    def _write(self, seen: dict[str, Seen]) -> None:
        with contextlib.suppress(OSError):  # a full or read-only disk must not stop the service
            self._path.parent.mkdir(exist_ok=True)
            durable.replace_text(self._path, json.dumps(seen))


def list_devices(catalogue: Path) -> list[Seen]:
    """The paired ones, then those on the server's own machine."""
    sightings = (item for path in catalogue.glob("devices/[!.]*") for item in _read(path).items())
    newest = dict(sorted(sightings, key=lambda item: item[1]["seen"]))
    paired = sorted(Keyring(catalogue).devices().values(), key=lambda device: device.name)
    known: list[tuple[str, str, str]] = [(d.name, d.role, d.key) for d in paired]
    known += [(key[6:], "local", key) for key in sorted(newest) if key.startswith("local ")]
    devices = []
    for name, role, key in known:
        seen = newest.get(key, {})
        at = seen and datetime.datetime.fromtimestamp(seen["seen"], datetime.UTC)
        last_seen = at.isoformat(timespec="seconds") if at else None
        reported = {field: seen.get(field) for field in _REPORTED}
        load = {
            "requests_per_minute": round(seen.get("count", 0) * _faded(seen, time.time()), 1),
            "latency_ms": round(1000 * seen["seconds"] / seen["count"], 1)
            if "count" in seen
            else None,
            "errors": seen.get("errors", 0),
            "last_error": seen.get("last_error"),
        }
        devices.append({"name": name, "role": role, "last_seen": last_seen, **reported, **load})
    return devices


def _faded(seen: Seen, now: float) -> float:
    return math.exp(-max(now - seen.get("answered", now), 0) / 60)


def _read(path: Path) -> dict[str, Seen]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
