"""What recording, replay and the display cost on the edge, and what shedding work saves."""

import contextlib
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sightmark.bench import data
from sightmark.bench.browser import chromium, page_in_browser
from sightmark.bench.machine import one_core, timed
from sightmark.bench.table import Row, Table
from sightmark.embedded import endpoint_for
from sightmark.session import Session
from sightmark.simulator import export, scene
from sightmark.simulator.framebuffer import framebuffer
from sightmark.simulator.script import SCRIPTS, Script
from sightmark.simulator.sequence import Sequence as Film
from sightmark.simulator.sequence import SequenceOptions
from sightmark.simulator.webcam import Webcam
from sightmark_edge.events import SECOND, Event, Frame, Shed
from sightmark_edge.opening import open_source
from sightmark_edge.traces.comparing import distance_between
from sightmark_edge.traces.recording import MEGABYTE, Recording
from sightmark_protocol import pictures

_SECONDS = 12.0
_REPLAYS: dict[str, Callable[[], contextlib.AbstractContextManager[None]]] = {
    "replay, x real time": contextlib.nullcontext,
    "on one core": one_core,
}
_TRACK = [sys.executable, "-m", "sightmark", "track"]


def run(folder: Path | None) -> Iterator[Table]:
    gallery = scene.gallery(data.covers(folder, 3), seed=0)
    events = list(Film(gallery, SCRIPTS["tour"], SequenceOptions(seconds=_SECONDS)).source().events)
    jpegs = [pictures.encode_jpeg(e.pixels, 80) for e in events if isinstance(e, Frame)]
    with (
        tempfile.TemporaryDirectory() as name,
        endpoint_for(export.enrol(gallery, Path(name))) as server,
    ):
        scratch = Path(name)
        yield Table(
            "recording and replay",
            "A simulated walk at 640 x 480 with a 200 Hz IMU, fed at 30 frames a second. Times are "
            "around `Session.track`. A replay includes reading and decoding.",
            list(_recording(events, server, scratch)),
        )
        yield Table(
            "the live command",
            "`track` on a loopback MJPEG camera. Capture is when a frame begins to arrive; the "
            "screen is a file of 1280 x 720, and the browser shares the cores.",
            list(_live(jpegs, server, scratch)),
        )
    yield Table(
        "shedding work",
        "Mean milliseconds a frame, and the median distance from the outlines of level 0.",
        list(_shedding(folder)),
    )


def _recording(events: Sequence[Event], server: str, scratch: Path) -> Iterator[Row]:
    ways = {
        "off": None,
        "lossless": Recording(scratch / "lossless.mcap"),
        "lossy": Recording(scratch / "lossy.mcap", lossy=True),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _, (name, recording) in itertools.product(range(3), ways.items()):
        with Session(server, record=recording) as session:
            times[name] += _paced_times(session, events)
    for name, recording in ways.items():
        row: Row = {"recording": name}
        for measure in (statistics.median, statistics.mean):
            ms = measure(times[name])
            row[f"{measure.__name__} ms"] = round(ms, 3)
            row[f"{measure.__name__} added %"] = round(100 * (ms / measure(times["off"]) - 1), 1)
        row |= dict.fromkeys(("MB a second", *_REPLAYS))
        if recording is not None:
            for column, cores in _REPLAYS.items():
                with cores():
                    ms = statistics.median(timed(_replay, recording.path)[1] for _ in range(3))
                row[column] = round(1000 * _SECONDS / ms, 1)
            row["MB a second"] = round(recording.path.stat().st_size / MEGABYTE / _SECONDS, 2)
        yield row


def _paced_times(session: Session, events: Sequence[Event]) -> Iterator[float]:
    lead_ns = None
    for event in events:
        if isinstance(event, Frame):
            lead_ns = lead_ns or time.monotonic_ns() - event.t_ns
            time.sleep(max(event.t_ns + lead_ns - time.monotonic_ns(), 0) / SECOND)
            yield timed(session.track, event.pixels, event.t_ns)[1]
        else:
            session.feed(event)


def _replay(trace: Path) -> None:
    source = open_source(trace)
    with Session(None, calibration=source.calibration, **source.settings) as session:
        for event in source.events:
            session.feed(event)


def _live(jpegs: Sequence[bytes], server: str, scratch: Path) -> Iterator[Row]:
    framebuffer(scratch, (1280, 720))
    displays = {
        "none": "",
        "screen": 'show = true\noutput = "screen"',
        "screen, labels only": 'show = true\noutput = "screen"\nlabels_only = true',
        **({"page": 'show = true\noutput = "page"\nport = 0'} if chromium() else {}),
    }
    for name, keys in displays.items():
        with Webcam(jpegs) as camera:
            profile = scratch / "profile.toml"
            profile.write_text(
                f'server = {json.dumps(server)}\n[camera]\ndriver = "mjpeg"\nurl = "{camera.url}"\n'
                f'[recording]\npath = "live.mcap"\n[display]\n{keys}'
            )
            said, megabytes = _watch_command(profile, scratch)
        counts = re.search(r"Tracked ([\d,]+) frames(?:.* skipped ([\d,]+))?", said)
        delays = re.search(r"overlay: median ([\d.]+) ms, 99th percentile ([\d.]+)", said)
        assert counts is not None, said
        yield {
            "display, while recording": name,
            "frames": counts[1],
            "skipped": counts[2] or 0,
            "most resident MB": round(megabytes),
            "capture to overlay, median ms": delays and float(delays[1]),
            "p99 ms": delays and float(delays[2]),
        }


def _watch_command(profile: Path, root: Path) -> tuple[str, float]:
    environment = {**os.environ, "SIGHTMARK_ROOT": str(root), "SIGHTMARK_HOME": str(root)}
    command, peak_kb = [*_TRACK, str(profile), "--seconds", str(2 * _SECONDS)], [0]
    with (
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process,
        contextlib.ExitStack() as stack,
    ):

        def watch_memory() -> None:
            while process.poll() is None:
                with contextlib.suppress(OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak_kb[0] = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
                time.sleep(0.5)

        threading.Thread(target=watch_memory).start()
        assert process.stderr is not None
        said = process.stderr.readline()
        if link := re.search(r"http://\S+", said):
            stack.enter_context(page_in_browser(link[0]))
        said += process.stderr.read()
    return said, peak_kb[0] * 1024 / MEGABYTE


def _shedding(folder: Path | None) -> Iterator[Row]:
    cover = next(iter(data.covers(folder, 1).items()))
    gallery = scene.gallery(dict([cover]), seed=0)
    places = itertools.product((-0.42, -0.21, 0, 0.21, 0.42), (-0.13, 0.13))
    copies = tuple(scene.facing_panel(*cover, (x, y, 0), 0.16) for x, y in places)
    cases = {
        "ten objects": (scene.Scene(gallery.wall, copies), Script(distance_m=((0, 1.0),)), 200.0),
        "one lost": (gallery, Script(pan_degrees=((0.2, 0), (0.25, 70))), 0.0),
    }
    with (
        tempfile.TemporaryDirectory() as name,
        endpoint_for(export.enrol(gallery, Path(name))) as server,
    ):
        for case, (world, script, imu_hertz) in cases.items():
            film = Film(world, script, SequenceOptions(seconds=4, imu_hertz=imu_hertz))
            events, full = list(film.source().events), None
            for level in range(3):
                with Session(server, reply_delay_ms=100) as session:
                    results = [result for _, result in session.run([Shed(level), *events])][30:]
                objects = [[found.as_json() for found in result.objects] for result in results]
                full = full or objects
                yield {
                    "scene": case,
                    "level": level,
                    "ms": round(statistics.mean(result.track_ms for result in results), 2),
                    "px": round(statistics.median(map(distance_between, full, objects)), 2),
                }
