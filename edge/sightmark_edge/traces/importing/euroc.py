"""Reading folders in the layout of the EuRoC MAV data set."""

import dataclasses
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from sightmark_edge import calibration_files
from sightmark_edge.calibration import Calibration
from sightmark_edge.events import SECOND, Frame, ImuSample
from sightmark_edge.opencv_paths import opencv_name
from sightmark_edge.source import Source, in_time_order
from sightmark_edge.traces.importing.tables import Table, number
from sightmark_protocol.errors import SettingsError, SourceError

_Row = TypeVar("_Row")


def is_euroc(path: Path) -> bool:
    return any((path / name).is_dir() for name in ("mav0", "cam0", "imu0"))


def open_euroc(folder: Path) -> Source:
    """`folder` is `mav0` or the folder above it."""
    root = folder / "mav0" if (folder / "mav0").is_dir() else folder
    if not (root / "cam0" / "data.csv").is_file():
        raise SourceError(f"{folder}: it has no camera: no mav0/cam0/data.csv")
    frames = sorted(_read_table(root / "cam0" / "data.csv", _frame_row, "a file name"))
    if not frames:
        raise SourceError(f"{root / 'cam0' / 'data.csv'}: lists no frames")
    samples = []
    if (table := root / "imu0" / "data.csv").is_file():
        samples = _read_table(table, _imu_row, "three rates and three accelerations")
    samples.sort(key=lambda sample: sample.t_ns)
    spans = np.diff([t_ns for t_ns, _ in frames]).tolist()
    rate = SECOND / max(statistics.median(spans or [SECOND]), 1)
    # Clocks with no time in common are dealt out as if both had started together.
    is_apart = bool(samples) and (
        samples[0].t_ns > frames[-1][0] or samples[-1].t_ns < frames[0][0]
    )
    lead_ns = samples[0].t_ns - frames[0][0] if is_apart else 0
    events = in_time_order(iter(samples), _load_frames(root / "cam0" / "data", frames), lead_ns)
    lacks = () if samples else ("gyroscope", "accelerometer")
    return Source(events, rate, len(frames), calibration=_read_calibration(root), lacks=lacks)


def _frame_row(t_ns: int, cells: list[str]) -> tuple[int, str]:
    return t_ns, cells[0]


def _imu_row(t_ns: int, cells: list[str]) -> ImuSample:
    gx, gy, gz, ax, ay, az = map(number, cells)
    return ImuSample(t_ns, (gx, gy, gz), (ax, ay, az))


def _read_table(path: Path, parse: Callable[[int, list[str]], _Row], columns: str) -> list[_Row]:
    table, rows = Table(path), []
    for line, cells in table.rows():
        try:
            time, *rest = filter(None, cells)
            rows.append(parse(int(time), rest))
        except (ValueError, IndexError):
            raise SourceError(
                f"{path}, line {line}: expected whole nanoseconds, then {columns}"
            ) from None
    if not rows and len(table.preamble) > 1:
        raise SourceError(f"{path}: no row starts with a time in nanoseconds")
    return rows


def _load_frames(folder: Path, frames: list[tuple[int, str]]) -> Iterator[Frame]:
    for t_ns, name in frames:
        pixels = cv2.imread(opencv_name(folder / name), cv2.IMREAD_ANYCOLOR)
        if pixels is None:
            raise SourceError(f"{folder / name}: missing, or not a picture")
        yield Frame(t_ns, pixels)


def _read_calibration(root: Path) -> Calibration:
    camera, imu = (root / name / "sensor.yaml" for name in ("cam0", "imu0"))
    try:
        if (
            not camera.is_file()
            or not {"intrinsics", "T_BS"} & calibration_files.read_fields(camera).keys()
        ):
            return Calibration()
        found = calibration_files.read_calibration(camera)
        body = calibration_files.read_fields(imu).get("T_BS") if imu.is_file() else None
        if body is None or found.cam_from_imu is None:
            return found
        axes = found.cam_from_imu @ calibration_files.rotation_in(body)
        return dataclasses.replace(found, cam_from_imu=axes)
    except (SettingsError, ValueError, TypeError, KeyError) as error:
        raise SourceError(f"{root}: a sensor.yaml cannot be used: {error}") from None
