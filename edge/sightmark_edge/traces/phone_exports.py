"""The exports of the phone apps Sensor Logger and phyphox: a folder or zip, a table a sensor."""

import contextlib
import re
import zipfile
from pathlib import Path

import numpy as np

from sightmark_edge.traces import table_logs
from sightmark_edge.traces.log import Log, Series
from sightmark_edge.traces.tables import File, Table
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.messages import Position

_TABLES = (
    "gyroscope", "accelerometer", "totalacceleration", "gravity", "magnetometer", "location",
    "rawdata", "linearaccelerometer", "linearacceleration",
)  # fmt: skip


def export_root(path: Path) -> File | None:
    """The folder that holds the tables. A zip may have one around them."""
    root: File = zipfile.Path(path) if path.suffix.lower() == ".zip" else path
    if not root.is_dir():
        return None
    inner = [part for part in root.iterdir() if part.is_dir() and not part.name.startswith("_")]
    return next(
        (f for f in [root, *inner[: len(inner) == 1]] if files_in(f).keys() & _TABLES), None
    )


def files_in(root: File) -> dict[str, File]:
    """By their names in small letters, without spaces or an ending."""
    return {
        re.sub(r"\.(csv|tsv|txt)$|\s", "", part.name.casefold()): part for part in root.iterdir()
    }


def read_export(root: File) -> Log:
    files = files_in(root)
    tables = {name: Table(files[name]) for name in (*_TABLES[:7], "metadata") if name in files}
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
