"""Telling what kind of recording a file or folder is, and opening it."""

import dataclasses
import functools
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from sightmark_edge.source import USUAL_FRAMES_PER_SECOND, Source, in_time_order
from sightmark_edge.traces.importing import bags, phone_exports
from sightmark_edge.traces.importing.euroc import is_euroc, open_euroc
from sightmark_edge.traces.importing.log import Log
from sightmark_edge.traces.importing.pairing import with_log
from sightmark_edge.traces.importing.serial_logs import read_serial_log
from sightmark_edge.traces.importing.table_logs import read_table_log
from sightmark_edge.traces.importing.tables import Table
from sightmark_edge.traces.importing.video import VIDEOS, open_video
from sightmark_edge.traces.recording import is_trace
from sightmark_protocol.errors import SourceError

_LOGS = (".gcsv", ".csv", ".tsv", ".txt", ".log", ".nmea", ".dat")


def open_recording(path: Path, imu: Path | None = None, topics: Sequence[str] = ()) -> Source:
    for each in filter(None, (path, imu)):
        if not each.exists():
            raise SourceError(f"{each}: no such file")
    try:
        if imu is not None:
            return _with_named_log(path, imu, topics)
        return _open(path, topics)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise SourceError(f"{imu or path}: a damaged zip file: {error}") from None


def _open(path: Path, topics: Sequence[str]) -> Source:
    if path.is_file() and not path.stat().st_size:
        raise SourceError(f"{path}: it is empty")
    if is_trace(path):
        from sightmark_edge.traces.reader import open_trace

        return open_trace(path)
    if is_euroc(path):
        return open_euroc(path)
    if bags.is_bag(path):
        return bags.open_bag(path, topics)
    if path.is_dir() or path.suffix.lower() == ".zip":
        return _open_folder(path)
    if path.suffix.lower() in _LOGS:
        return _log_alone(_read_log(path))
    beside = (
        sorted(p for p in path.parent.iterdir() if p.stem == path.stem) if path.is_file() else []
    )
    return _with_any_log(
        path, [p for kind in _LOGS[:2] for p in beside if p.suffix.lower() == kind]
    )


def _open_folder(path: Path) -> Source:
    root = phone_exports.export_root(path)
    files = sorted(p for p in path.iterdir() if not p.name.startswith(".")) if path.is_dir() else []
    videos = [file for file in files if file.suffix.lower() in VIDEOS]
    if len(videos) > 1:
        raise SourceError(f"{path}: it holds {len(videos)} videos; name one")
    if root is not None:
        log = phone_exports.read_export(root)
        camera = (
            functools.partial(open_video, videos[0])
            if videos
            else phone_exports.camera_in(root, log)
        )
        return _log_alone(log) if camera is None else with_log(camera, log)
    if videos:
        return _with_any_log(videos[0], [file for file in files if file.suffix.lower() in _LOGS])
    recordings = [
        file for file in files if bags.is_bag(file) or file.suffix.lower() in (*_LOGS, ".zip")
    ]
    if len(recordings) == 1:
        return _open(recordings[0], ())
    what = f"it holds {len(recordings)} recordings; name one" if recordings else (
        "not a recording: it has no video, no mav0/cam0/data.csv and no Gyroscope.csv"
    )  # fmt: skip
    raise SourceError(f"{path}: {what}")


def _with_named_log(path: Path, imu: Path, topics: Sequence[str]) -> Source:
    root = phone_exports.export_root(imu)
    log = _read_log(imu) if root is None else phone_exports.read_export(root)
    if log.gyro is None:
        raise SourceError(f"{imu}: it has no gyroscope")
    is_video = (
        path.is_file() and not bags.is_bag(path) and path.suffix.lower() not in (*_LOGS, ".zip")
    )

    def camera() -> Source:
        source = open_video(path) if is_video else _open(path, topics)
        if "camera" in source.lacks or source.has_replies:
            raise SourceError(f"{path}: a log can join only a recording of a camera alone")
        return source

    return with_log(camera, log)


def _with_any_log(video: Path, candidates: Sequence[Path]) -> Source:
    """A table beside a video may be about something else, so a bad one is only named."""
    notes = []
    for candidate in candidates:
        try:
            if (log := _read_log(candidate)).gyro is not None:
                log.notes.insert(0, f"The IMU is read from {candidate.name}.")
                return with_log(functools.partial(open_video, video), log)
        except SourceError as error:
            notes.append(f"Not used as the IMU: {error}")
    return dataclasses.replace(open_video(video), notes=tuple(notes))


def _read_log(path: Path) -> Log:
    if path.is_dir():
        raise SourceError(f"{path}: not an export of Sensor Logger or phyphox")
    return read_serial_log(path) or read_table_log(Table(path))


def _log_alone(log: Log) -> Source:
    events = in_time_order(log.readings(), ())
    return Source(
        events, USUAL_FRAMES_PER_SECOND, lacks=("camera", *log.lacks), notes=tuple(log.notes)
    )
