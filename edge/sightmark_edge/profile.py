"""A device's profile: its camera, sensors, server, display and recording, in one TOML file."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from sightmark_edge import settings_files
from sightmark_edge.calibration import Calibration
from sightmark_edge.calibration_files import read_calibration
from sightmark_edge.display.options import DisplayOptions
from sightmark_edge.events import MILLISECOND
from sightmark_edge.models.options import Gate
from sightmark_edge.sensors.driver import Camera, Driver, Imu, without_password
from sightmark_edge.sensors.registry import DRIVERS, driver_from
from sightmark_edge.sensors.rig import live_events
from sightmark_edge.sensors.shedding import USUAL_HOT_C
from sightmark_edge.settings_files import require
from sightmark_edge.source import USUAL_FRAMES_PER_SECOND, Source
from sightmark_edge.traces.recording import Recording
from sightmark_edge.tracking.dwell import USUAL_DWELL_S
from sightmark_protocol.errors import SettingsError


@dataclass(frozen=True)
class Tracking:
    smoothing: bool = True
    dwell_s: float = USUAL_DWELL_S
    hot_c: float = USUAL_HOT_C

    def __post_init__(self) -> None:
        require(0 <= self.dwell_s <= 3600, "dwell_s must lie between 0 and 3600")

    def for_session(self) -> dict[str, Any]:
        return {"smoothing": self.smoothing, "dwell_s": self.dwell_s}


@dataclass(frozen=True)
class Publishing:
    publish: str | None = None
    format: Literal["msgpack", "json"] = "msgpack"


@dataclass(frozen=True)
class Profile:
    server: tuple[str, ...] = ()
    copy: Path | None = None
    calibration: Path | None = None
    camera: Any = None  # these three become drivers
    imu: Any = None
    position: Any = None
    tracking: Tracking = field(default_factory=Tracking)
    display: DisplayOptions = field(default_factory=DisplayOptions)
    events: Publishing = field(default_factory=Publishing)
    recording: Recording | None = None
    gate: Gate | None = None

    @property
    def drivers(self) -> list[Driver]:
        return [driver for role in DRIVERS if (driver := getattr(self, role)) is not None]

    def calibrated(self, known: Calibration | None = None) -> Calibration:
        """The sections' own keys count first, then the calibration file, then what is `known`."""
        own = Calibration()
        if isinstance(self.imu, Imu):
            offset_ms = self.imu.offset_ms
            offset_ns = None if offset_ms is None else round(offset_ms * MILLISECOND)
            own = Calibration(None, self.imu.cam_from_imu(), offset_ns)
        if isinstance(self.camera, Camera):
            own = dataclasses.replace(own, readout_ns=round(self.camera.readout_ms * MILLISECOND))
        known = known or Calibration()
        return own.over(
            read_calibration(self.calibration).over(known) if self.calibration else known
        )

    def open(self, must_open: bool = False) -> Source:
        """Unless the camera `must_open`, it is waited for, as at boot."""
        if self.camera is None:
            raise SettingsError("the profile has no [camera]")
        calibration = self.calibrated()
        return Source(
            live_events(self.drivers, must_open, self.tracking.hot_c),
            getattr(self.camera, "fps", None) or USUAL_FRAMES_PER_SECOND,
            is_live=True,
            calibration=calibration,
            settings=self.tracking.for_session(),
        )

    def as_json(self) -> dict[str, Any]:
        """For a trace, so with no passwords."""
        about = _plain(dataclasses.asdict(self))
        for driver in self.drivers:
            about[driver.role]["driver"] = type(driver).__name__
        return about


def is_profile(name: object) -> bool:
    return "://" not in str(name) and str(name).lower().endswith(".toml")


def read_profile(path: Path) -> Profile:
    table, folder = settings_files.read_toml(path), path.parent
    try:
        _refuse_misplaced(table)
        profile = settings_files.fill(Profile, table, "", folder)
        drivers: dict[str, Any] = {
            role: driver_from(role, section, folder)
            for role in DRIVERS
            if (section := getattr(profile, role)) is not None
        }
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None
    servers = (s if ":" in s else str(folder / Path(s).expanduser()) for s in profile.server)
    return dataclasses.replace(profile, server=tuple(servers), **drivers)


def _refuse_misplaced(table: Mapping[str, Any]) -> None:
    """In TOML, a key added at the end of a file lands in its last section."""
    for name, section in table.items():
        for key in ("server", "copy", "calibration") if isinstance(section, dict) else ():
            if key in section:
                raise SettingsError(f"{name}.{key} belongs at the top, before any [section]")
    for name in ("server", "copy", "calibration"):
        if isinstance(table.get(name), dict):
            raise SettingsError(f'{name} is no section; write {name} = "..." at the top')


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value if isinstance(value, int | float | None) else without_password(str(value))
