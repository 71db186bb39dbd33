"""One page about a run, or two. It has no scripts, and loads nothing."""

import base64
import importlib.resources
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from sightmark_edge.display.overlay import draw_overlay
from sightmark_edge.results import STATE_COLOURS, TrackedObject
from sightmark_edge.traces import comparing, plots, reader
from sightmark_edge.traces.figures import Figures, Score, Truth, figures_of
from sightmark_edge.traces.runs import Run
from sightmark_edge.traces.topics import StoredFrame
from sightmark_protocol import geometry, pictures

_STATES = {state: f"rgb({r} {g * 0.85:.0f} {b})" for state, (b, g, r) in STATE_COLOURS.items()}
_HEALTH = {"ok": "#3fb950", "late": "#d29922", "disordered": "#a371f7", "missing": "#d1242f"}
_MAX_ROWS, _MAX_HAPPENINGS = 30, 200


def report(runs: Sequence[Run], truth: Truth | None) -> tuple[str, list[Figures]]:
    """The page, and each run's figures."""
    seconds = max(run.seconds for run in runs)
    scores = [Score(run, truth) if truth is not None else None for run in runs]
    figures = [figures_of(run, score) for run, score in zip(runs, scores, strict=True)]
    title = escape(" against ".join(run.name for run in runs))
    style = (importlib.resources.files(__package__) / "report.css").read_text()
    sections = [
        f"<h1>{title}</h1>",
        *(f"<p>{_named(run, runs)}{escape(' '.join(run.notes))}</p>" for run in runs if run.notes),
        _table(runs, figures),
        *_states(runs, seconds),
        *_errors(runs, scores, seconds),
        *_latency(runs, seconds),
        *_health(runs, seconds),
        *itertools.chain.from_iterable(_details(run, runs) for run in runs),
    ]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{style}</style><main>{chr(10).join(sections)}</main></html>",
        figures,
    )


def _table(runs: Sequence[Run], figures: Sequence[Figures]) -> str:
    heads = "".join(
        f"<th>{_key(run.name, colour)}</th>"
        for run, colour in zip(runs, plots.RUN_COLOURS, strict=False)
    )
    rows = [f"<tr><td></td>{heads}</tr>"] * (len(runs) > 1)
    for name in figures[0]:
        if any(each[name] is not None for each in figures):
            cells = ("" if each[name] is None else f"{each[name]:,.10g}" for each in figures)
            rows.append(f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
    return f'<table class="figures">{"".join(rows)}</table>'


def _states(runs: Sequence[Run], seconds: float) -> Iterator[str]:
    for run in (run for run in runs if run.is_tracked):
        titles = {o["id"]: o["title"] for _, frame in run.frames for o in frame["objects"]}
        rows: dict[str, list[tuple[float, float, str]]] = {name: [] for name in titles}
        for start, end, frame in _spans(run):
            for found in frame["objects"]:
                rows[found["id"]].append((start, end, found["state"]))
        longest = sorted(rows, key=lambda name: -len(rows[name]))[:_MAX_ROWS]
        repeats = Counter(titles.values())
        named = {titles[n] if repeats[titles[n]] == 1 else n: rows[n] for n in rows if n in longest}
        yield f"<h2>{_named(run, runs)}State</h2>"
        if rows:
            yield _legend(_STATES) + plots.band_plot(named, seconds, _STATES)
        else:
            yield "<p>Nothing was recognised.</p>"


def _worst_of_each_frame(errors: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    return list(dict(sorted(pair for pair in errors if pair[1] < math.inf)).items())


def _errors(runs: Sequence[Run], scores: Sequence[Score | None], seconds: float) -> Iterator[str]:
    if errors := [score.errors for score in scores if score is not None]:
        misses = [at_s for each in errors for at_s, error in each if error == math.inf]
        yield "<h2>Error</h2>"
        yield _plot(
            "The corners' mean distance from the truth, for the worst object; red marks a miss",
            list(map(_worst_of_each_frame, errors)),
            seconds,
            "px",
            misses,
        )
    if len(runs) == 2 and all(run.is_tracked for run in runs):
        others = {frame["t_ns"]: frame["objects"] for _, frame in runs[1].frames}
        apart = [
            (at_s, comparing.distance_between(frame["objects"], others[frame["t_ns"]]))
            for at_s, frame in runs[0].frames
            if frame["t_ns"] in others
        ]
        unlike = [at_s for at_s, distance in apart if distance == math.inf]
        yield "<h2>Difference</h2>"
        if apart:
            caption = f"Between their outlines; red marks {len(unlike):,} frames with other labels"
            yield _plot(caption, [apart], seconds, "px", unlike)
        else:
            yield "<p>The runs have no frames in common.</p>"


def _latency(runs: Sequence[Run], seconds: float) -> Iterator[str]:
    times = [
        [(s, frame["track_ms"]) for s, frame in run.frames if "track_ms" in frame] for run in runs
    ]
    if any(times):
        failures = [at_s for run in runs for at_s in run.failures_s]
        yield "<h2>Latency</h2>"
        yield _plot("Tracking a frame", times, seconds, "ms")
        caption = "From a request to the frame that used its reply; red marks a failure"
        yield _plot(caption, [run.waits_ms for run in runs], seconds, "ms", failures)


def _health(runs: Sequence[Run], seconds: float) -> Iterator[str]:
    steps = [[(b, 1000 * (b - a)) for (a, _), (b, _) in itertools.pairwise(r.frames)] for r in runs]
    yield "<h2>Sensor health</h2>"
    yield _plot("Time between frames", steps, seconds, "ms")
    states = {
        f"{run.name if len(runs) > 1 else 'IMU'}{' ' * n}": [
            (a, b, f.get("imu", "")) for a, b, f in _spans(run)
        ]
        for n, run in enumerate(runs)
        if any(frame.get("imu") in _HEALTH for _, frame in run.frames)
    }
    if states:
        yield f"<h3>The IMU, as tracking saw it</h3>{_legend(_HEALTH)}"
        yield plots.band_plot(states, seconds, _HEALTH)
    yield _plot("Time between IMU samples", [r.sample_steps_ms.points for r in runs], seconds, "ms")
    yield _plot("Rate of turn", [r.rates.points for r in runs], seconds, "rad/s")
    yield _plot("Acceleration, gravity included", [r.forces.points for r in runs], seconds, "m/s²")


def _details(run: Run, runs: Sequence[Run]) -> Iterator[str]:
    if run.happenings:
        rows = (
            f"<tr><td>{s:.2f} s</td><th>{escape(t)}</th></tr>"
            for s, t in run.happenings[:_MAX_HAPPENINGS]
        )
        yield f"<h2>{_named(run, runs)}Events</h2><table>{''.join(rows)}</table>"
    if run.pictures:
        yield f'<h2>{_named(run, runs)}Frames</h2><div class="frames">'
        for at_s, record in run.pictures:
            jpeg = base64.b64encode(_thumbnail(record)).decode()
            picture = f'<img alt="" src="data:image/jpeg;base64,{jpeg}">'
            yield f"<figure>{picture}<figcaption>{at_s:.2f} s</figcaption></figure>"
        yield "</div>"
    if run.header:
        text = escape(json.dumps(run.header, indent=2, ensure_ascii=False))
        yield f"<details><summary>{_named(run, runs)}Settings and versions</summary>"
        yield f"<pre>{text}</pre></details>"


def _thumbnail(record: Any) -> bytes:
    frame = reader.decoded(record) if isinstance(record, StoredFrame) else record
    names = ("track", "id", "title", "state", "corners", "bearing")
    objects = [TrackedObject(*map(o.get, names)) for o in (frame.noted or {}).get("objects", ())]
    drawn = draw_overlay(frame.picture(), objects)
    return pictures.encode_jpeg(
        pictures.resize(drawn, pictures.size_within(geometry.size_of(drawn), 480 * 360)), 70
    )


def _spans(run: Run) -> Iterator[tuple[float, float, Mapping[str, Any]]]:
    """A frame lasts until the next, but not through a pause."""
    for (start, frame), (end, _) in itertools.pairwise([*run.frames, *run.frames[-1:]]):
        yield start, min(end, start + 0.5), frame


def _plot(
    caption: str,
    series: Sequence[plots.Points],
    seconds: float,
    unit: str,
    ticks: Sequence[float] = (),
) -> str:
    return (
        f"<h3>{caption}</h3>{plots.line_plot(series, seconds, unit, ticks)}"
        if any(map(len, series)) or ticks
        else ""
    )


def _legend(colours: Mapping[str, str]) -> str:
    return f"<p>{' '.join(itertools.starmap(_key, colours.items()))}</p>"


def _key(name: str, colour: str) -> str:
    return f'<span class="key"><i style="background:{colour}"></i>{escape(name)}</span>'


def _named(run: Run, runs: Sequence[Run]) -> str:
    return f"{escape(run.name)}: " if len(runs) > 1 else ""
