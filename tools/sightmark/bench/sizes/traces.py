"""Traces of six minutes and of an hour."""

import dataclasses
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from sightmark.bench.commands import run_command
from sightmark.bench.sizes import inputs
from sightmark.bench.table import Row, Table
from sightmark.embedded import endpoint_for
from sightmark.session import Session
from sightmark.simulator import export, scene
from sightmark.simulator.script import Script
from sightmark.simulator.sequence import Sequence as Film
from sightmark.simulator.sequence import SequenceOptions
from sightmark_edge.events import SECOND, Event, Frame, ImuSample
from sightmark_edge.sensors import images
from sightmark_edge.traces.recording import MEGABYTE, Recording
from sightmark_protocol import pictures

_LAP_S = 10
_LAP = Script(along_m=((0, 0), (0.5, 0.48), (1, 0)), tilt_degrees=((0, 0), (0.3, 30), (1, 0)))


def run(folder: Path | None, minutes: int = 60) -> Iterator[Table]:
    gallery = scene.gallery(inputs.posters(folder, 2), inputs.SEED)
    film = Film(gallery, _LAP, SequenceOptions(inputs.SEED, _LAP_S, (320, 240)))
    lap = [_as_from_a_camera(event) for event in film.source().events]
    rows: dict[str, Row] = {}
    with (
        tempfile.TemporaryDirectory() as name,
        endpoint_for(export.enrol(gallery, Path(name))) as server,
    ):
        for length in (minutes / 10, minutes):
            with tempfile.TemporaryDirectory() as scratch:
                for job, cost in _costs(lap, round(60 * length), server, Path(scratch)):
                    rows.setdefault(job, {"job": job})[f"{length:g} minutes"] = cost
    yield Table(
        "traces",
        f"A simulated walk of {_LAP_S} s over and over: JPEGs of 320 x 240 at 30 frames a second, "
        "and a 200 Hz IMU. Seconds, and a command's peak MB.",
        list(rows.values()),
    )


def _as_from_a_camera(event: Event) -> Event:
    if not isinstance(event, Frame):
        return event
    return images.frame_of(event.t_ns, pictures.encode_jpeg(event.pixels, 75))


def _costs(lap: list[Event], seconds: int, server: str, scratch: Path) -> Iterator[tuple[str, str]]:
    trace, cut, started_s = scratch / "long.mcap", scratch / "cut.mcap", time.perf_counter()
    timeless = [e for e in lap if isinstance(e, Frame | ImuSample) and e.t_ns >= SECOND]
    with Session(server, reply_delay_ms=100, record=Recording(trace)) as session:
        for start_s in range(0, seconds, _LAP_S):
            for event in timeless:
                session.feed(dataclasses.replace(event, t_ns=event.t_ns + start_s * SECOND))
    yield "track and record, in Python", f"{time.perf_counter() - started_s:.1f}"
    yield "on disk", f"{trace.stat().st_size / MEGABYTE:.0f} MB"
    commands = {
        "replay": ("track", trace),
        "report": ("report", trace),
        "cut the last 3 s": ("trace", "cut", trace, cut, "--from", seconds - 3),
        "save": ("trace", "save", trace, scratch / "saved.mcap"),
    }
    for job, arguments in commands.items():
        ran = run_command(*arguments)
        yield job, f"{ran.seconds:.1f}; {ran.megabytes}"
