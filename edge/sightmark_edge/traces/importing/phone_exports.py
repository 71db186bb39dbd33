"""The exports of the phone apps Sensor Logger and phyphox: a folder or zip, a table a sensor."""

import contextlib
import functools
import re
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sightmark_edge.events import MILLISECOND, SECOND
from sightmark_edge.source import Source
from sightmark_edge.traces.importing import table_logs
from sightmark_edge.traces.importing.log import Log, Series
from sightmark_edge.traces.importing.tables import MAX_BYTES, File, Table
from sightmark_edge.traces.importing.video import VIDEOS, open_video, picture_frames
from sightmark_protocol.errors import ArgumentError, SourceError
from sightmark_protocol.messages import Position

_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".tif", ".tiff", ".webp", ".heic")
_TABLES = (
    "gyroscope", "accelerometer", "totalacceleration", "gravity", "magnetometer", "location",
    "rawdata",
)  # fmt: skip
_SIGNS = (*_TABLES, "linearaccelerometer", "linearacceleration")  # those two are not read


def export_root(path: Path) -> File | None:
    """The folder that holds the tables. A zip may have one around them."""
    root: File = zipfile.Path(path) if path.suffix.lower() == ".zip" else path
    if not root.is_dir():
        return None
    inner = [part for part in root.iterdir() if part.is_dir() and not part.name.startswith("_")]
    return next(
        (f for f in [root, *inner[: len(inner) == 1]] if _files_in(f).keys() & _SIGNS), None
    )


def _files_in(root: File) -> dict[str, File]:
    """By their names in small letters, without spaces or an ending."""
    return {
        re.sub(r"\.(csv|tsv|txt)$|\s", "", part.name.casefold()): part for part in root.iterdir()
    }


def read_export(root: File) -> Log:
    files = _files_in(root)
    tables = {name: Table(files[name]) for name in (*_TABLES, "metadata") if name in files}
    tables = {name: table for name, table in tables.items() if table.first_row}
    is_sensor_logger = any("seconds_elapsed" in table.headings for table in tables.values())
    log = table_logs.read_table_log(tables["rawdata"]) if "rawdata" in tables else Log()
    if "gyroscope" in tables:
        log.gyro = table_logs.read_table_log(tables["gyroscope"]).gyro
    log.magnetic = _series(tables.get("magnetometer")) or log.magnetic
    force = _series(tables.get("totalacceleration" if is_sensor_logger else "accelerometer"))
    if is_sensor_logger and force is None:  # its Accelerometer.csv leaves gravity out
        own, gravity = (_series(tables.get(name)) for name in ("accelerometer", "gravity"))
        force = own and gravity and Series(own.t_ns, own.values + gravity.at(own.t_ns))
    if force is not None:
        log.acceleration = force.scaled(-1 if _is_negated(tables.get("metadata")) else 1)
    if "location" in tables:
        log.positions = _positions(tables["location"], 1 if is_sensor_logger else None)
    return log


def camera_in(root: File, log: Log) -> Callable[[], Source] | None:
    """Sensor Logger names its video, or each picture, after its time in milliseconds."""
    folder = _files_in(root).get("camera")
    files = {
        int(stem) * MILLISECOND: file
        for file in (folder.iterdir() if folder is not None and folder.is_dir() else ())
        if (stem := file.name.rpartition(".")[0]).isdecimal()
    }
    for t_ns, file in sorted(files.items()):
        if file.name.lower().endswith(VIDEOS):
            log.video_start_ns = t_ns
            return functools.partial(open_video, _on_disk(file, log))
    stills = sorted((t, file) for t, file in files.items() if file.name.lower().endswith(_PICTURES))
    if not stills:
        return None
    rate = max(len(stills) - 1, 1) * SECOND / max(stills[-1][0] - stills[0][0], SECOND // 30)
    return lambda: Source(picture_frames(stills), rate, len(stills))


def _on_disk(file: File, owner: object) -> Path:
    """FFmpeg cannot read inside a zip, so a copy lasts as long as its owner."""
    if isinstance(file, Path):
        return file
    if file.root.getinfo(file.at).file_size > 8 * MAX_BYTES:
        raise SourceError(f"{file}: too large to read from a zip; unpack that first")
    folder = tempfile.mkdtemp(prefix="sightmark-")
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    with file.open("rb") as packed, Path(folder, "video").open("wb") as copy:
        shutil.copyfileobj(packed, copy)
    return Path(folder, "video")


def _series(table: Table | None) -> Series | None:
    if table is None:
        return None
    triples = table_logs.triples_in(table, "acceleration")
    unit_ns = 1 if "seconds_elapsed" in table.headings else None
    found = table_logs.series_of(table, table_logs.time_column(table), triples, unit_ns)
    return next(iter(found.values()), None)


def _is_negated(metadata: Table | None) -> bool:
    """iOS gives gravity the other sign, unless the app was told to standardise."""
    about = dict(zip(metadata.headings, metadata.first_row, strict=False)) if metadata else {}
    is_standard = about.get("standardisation", "").casefold() == "true"
    return about.get("platform", "").casefold() == "ios" and not is_standard


def _positions(table: Table, unit_ns: int | None) -> list[tuple[int, Position]]:
    places = [
        next((n for n, heading in enumerate(table.headings) if re.match(name, heading)), None)
        for name in ("latitude", "longitude", "horizontal ?accuracy")
    ]
    if None in places[:2]:
        return []
    time = table_logs.time_column(table)
    times, values = table.columns(time, [place for place in places if place is not None])
    found = []
    t_ns = table_logs.in_nanoseconds(table, time, times, unit_ns)
    for row in np.argsort(t_ns):
        with contextlib.suppress(ArgumentError):  # as when a negative accuracy means "no fix"
            found.append((int(t_ns[row]), Position(*values[row])))
    return found
