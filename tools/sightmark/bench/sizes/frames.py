"""Tracking from 320 x 240 to 4K, and from one object to twenty."""

import contextlib
import dataclasses
import itertools
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sightmark.bench.commands import run_command
from sightmark.bench.machine import one_core, timed
from sightmark.bench.peers.trackers import LucasKanadeChain
from sightmark.bench.sizes import inputs
from sightmark.bench.table import Row, Table, percent
from sightmark.embedded import endpoint_for
from sightmark.session import Session
from sightmark.simulator import export, scene
from sightmark.simulator.script import SCRIPTS, Script
from sightmark.simulator.sequence import Sequence as Film
from sightmark.simulator.sequence import SequenceOptions
from sightmark_edge.display.video_writer import VideoWriter
from sightmark_edge.events import Event, Frame
from sightmark_edge.link.subscriber import watch
from sightmark_edge.results import FrameResult, corner_distance
from sightmark_protocol import pictures
from sightmark_protocol.geometry import Array, Size

_SIZES = ((640, 480), (320, 240), (1280, 720), (1920, 1080), (3840, 2160))
_COUNTS = (1, 5, 20)
_SECONDS = 3.0
_ROUNDS = 3
_WALK = dataclasses.replace(SCRIPTS["calm"], distance_m=((0, 0.75),))  # 16:9 shows all of a poster


def run(folder: Path | None) -> Iterator[Table]:
    hung = inputs.posters(folder, max(_COUNTS))
    with (
        tempfile.TemporaryDirectory() as name,
        endpoint_for(export.enrol(scene.gallery(hung, inputs.SEED), Path(name))) as server,
        one_core(),
    ):
        yield Table(
            "frames: sizes",
            f"A simulated walk of {_SECONDS:g} s past one poster, with a gyro. Median milliseconds "
            "a frame, unless said. The command reads a video; its whole time includes its start "
            "and decoding. Each size takes turns with 640 x 480.",
            list(_sizes(dict([next(iter(hung.items()))]), server, Path(name))),
        )
        yield Table(
            "frames: objects",
            "The same at 1280 x 720, with a wall of posters. The peer is a chain for each one that "
            "it finds. Events go to a subscriber over ZeroMQ.",
            [_objects(hung, count, server) for count in _COUNTS],
        )


def _film(world: scene.Scene, script: Script, size: Size) -> tuple[Film, list[Event]]:
    film = Film(world, script, SequenceOptions(inputs.SEED, _SECONDS, size))
    return film, list(film.source().events)


def _sizes(hung: Mapping[str, Array], server: str, scratch: Path) -> Iterator[Row]:
    usual: list[Event] = []
    for size in _SIZES:
        film, events = _film(scene.gallery(hung, inputs.SEED), _WALK, size)
        usual = usual or events
        greys = [_as_grey(event) for event in events]
        rounds = [[_tracked(e, server) for e in (usual, events, greys)] for _ in range(_ROUNDS)]
        small, colour, grey = (
            [result.track_ms for results in each for result in results]
            for each in zip(*rounds, strict=True)
        )
        chain_ms = _chains_ms(events, list(hung.values()))
        ran = run_command("track", _video(events, scratch), "--server", server, "--json")
        yield {
            "size": inputs.named(size),
            "grey": round(statistics.median(grey), 2),
            "BGR": round(statistics.median(colour), 2),
            "its mean": round(statistics.mean(colour), 2),
            "over 640 x 480": round(statistics.median(colour) / statistics.median(small), 2),
            "chain": round(chain_ms, 2),
            "speed over the chain": round(chain_ms / statistics.median(colour), 1),
            "within 5 px %": _share_held(film, rounds[0][1]),
            "command": round(statistics.median(line["track_ms"] for line in ran.lines()), 2),
            "whole s": round(ran.seconds, 2),
            "peak MB": ran.megabytes,
        }


def _objects(hung: Mapping[str, Array], count: int, server: str) -> Row:
    places = itertools.product((0, -0.2, 0.2, -0.4, 0.4), (-0.075, 0.075, -0.225, 0.225))
    chosen = list(itertools.islice(itertools.cycle(hung.items()), count))
    panels = tuple(
        scene.facing_panel(*poster, (x, y, 0), 0.12)
        for poster, (x, y) in zip(chosen, places, strict=False)
    )
    world = scene.Scene(scene.wall(inputs.SEED), panels)
    film, events = _film(world, Script(distance_m=((0, 1.0),)), (1280, 720))
    results = _tracked(events, server)
    ms = statistics.median(result.track_ms for result in results[len(results) // 2 :])
    published = _tracked(events, server, publish="tcp://127.0.0.1:*")[len(results) // 2 :]
    return {
        "objects": count,
        "tracked at the end": len(results[-1].objects),
        "within 5 px %": _share_held(film, results),
        "Python": round(ms, 2),
        "with events": round(statistics.median(result.track_ms for result in published), 2),
        "speed over the chain": round(_chains_ms(events, [p for _, p in chosen]) / ms, 1),
    }


def _tracked(events: Sequence[Event], server: str, **options: Any) -> list[FrameResult]:
    with Session(server, reply_delay_ms=100, **options) as session, contextlib.ExitStack() as stack:
        if session.events_endpoint:
            subscriber = watch(session.events_endpoint, timeout_s=10)
            next(stack.enter_context(contextlib.closing(subscriber)))
        return [result for _, result in session.run(events)]


def _as_grey(event: Event) -> Event:
    return Frame(event.t_ns, pictures.grey_copy(event.pixels)) if type(event) is Frame else event


def _chains_ms(events: Sequence[Event], hung: Sequence[Array]) -> float:
    """Of the chains that find their poster at once; the others would search in every frame."""
    first = pictures.grey_copy(next(e.pixels for e in events if isinstance(e, Frame)))
    chains = [LucasKanadeChain(pictures.grey_copy(picture)) for picture in hung]
    chains = [chain for chain in chains if chain(first) is not None]

    def follow(pixels: Array) -> None:
        grey = pictures.grey_copy(pixels)
        for chain in chains:
            chain(grey)

    return statistics.median(timed(follow, e.pixels)[1] for e in events if isinstance(e, Frame))


def _share_held(film: Film, results: Sequence[FrameResult]) -> float | None:
    """Of every object in every frame, from the first."""
    held = [
        any(
            found.id == truth.id and corner_distance(np.array(found.corners), truth.corners) < 5
            for found in result.objects
            if found.corners is not None and truth.corners is not None
        )
        for result in results
        for truth in film.truth(result.frame)
    ]
    return percent(sum(held), len(held))


def _video(events: Sequence[Event], scratch: Path) -> Path:
    with contextlib.closing(VideoWriter(scratch / "walk.mp4", 30)) as writer:
        for event in events:
            if isinstance(event, Frame):
                writer.write(event.pixels)
    return scratch / "walk.mp4"
