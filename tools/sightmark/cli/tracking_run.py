"""The loop of `track`: from a source, through a session, to every output."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sightmark.cli import output
from sightmark.cli.tracking_summary import Summary
from sightmark.process import tune_process
from sightmark.session import Session
from sightmark.targets import Targets
from sightmark_edge.display.options import DisplayOptions
from sightmark_edge.display.video_writer import VideoWriter
from sightmark_edge.events import SECOND, Event, Frame, ImuSample, OrientationSample
from sightmark_edge.link.links import USUAL_REPLY_DELAY_MS
from sightmark_edge.results import FrameResult
from sightmark_edge.session import ReplyDelay
from sightmark_edge.source import Source
from sightmark_edge.traces.recording import Recording
from sightmark_protocol.errors import SightmarkError, SourceError
from sightmark_protocol.watchdog import Watchdog

if TYPE_CHECKING:
    from sightmark_edge.display.live import Display


@dataclass(frozen=True)
class Outputs:
    jsonl: Path | None = None
    video: Path | None = None
    display: DisplayOptions | None = None
    recording: Recording | None = None


def reply_delay_for(source: Source, given_ms: float | None) -> ReplyDelay:
    if source.is_live:
        return None
    if given_ms is not None:
        return given_ms
    return "recorded" if source.has_replies else USUAL_REPLY_DELAY_MS


def track_source(
    source: Source,
    target: Targets | None,
    outputs: Outputs,
    use_imu: bool = True,
    seconds: float | None = None,
    **session_options: Any,
) -> None:
    tune_process()
    summary = Summary(source.calibration)
    with contextlib.ExitStack() as stack:
        stack.callback(source.events.close)
        writer = VideoWriter(outputs.video, source.frames_per_second) if outputs.video else None
        if writer is not None:
            from sightmark_edge.display.overlay import draw_overlay

            stack.callback(writer.close)
        options = {**source.settings, **session_options, "record": outputs.recording}
        session = stack.enter_context(Session(target, calibration=source.calibration, **options))
        lines = sys.stdout if str(outputs.jsonl) == "-" else None
        if outputs.jsonl is not None and lines is None:
            lines = stack.enter_context(outputs.jsonl.open("w"))
        display = _display(session, outputs.display, source.is_live) if outputs.display else None
        if display is not None:
            stack.callback(display.close)
            summary.delays_ms = display.delays_ms
        if outputs.recording is not None and outputs.recording.ring_minutes:
            _save_on_signal(outputs.recording)
        stack.callback(summary.show)  # also when the run is cut short
        if source.is_live:  # Ctrl-C is how a live run ends
            stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        events: Iterable[Event] = source.events if seconds is None else _first(seconds, source)
        if not use_imu:
            events = (e for e in events if not isinstance(e, ImuSample | OrientationSample))
        if display is not None and not source.is_live:
            events = _paced(events)
        tracked = _tracked(session, events, display, summary)
        if lines is not sys.stdout and not source.is_live:
            tracked = iter(output.with_progress(tracked, "Tracking", source.frame_count))
        for frame, result in tracked:
            if lines is not None:
                print(json.dumps(result.as_json()), file=lines, flush=source.is_live)
            if writer is not None:
                writer.write(draw_overlay(frame.picture(), result.objects))
    if keeper := session.gatekeeper:
        output.note(
            f"The gate let {keeper.sent:,} of {output.counted(keeper.offered, 'view')} through: "
            f"{keeper.sent_bytes / 1000:,.0f} KB."
        )
    if session.recording_problem:
        raise SightmarkError(session.recording_problem)
    # Containers' counts are often a little out, so only a large shortfall is damage.
    if source.frame_count and seconds is None and summary.frames < 0.9 * source.frame_count - 2:
        raise SourceError(f"the video ends after {summary.frames} of {source.frame_count} frames")


def _tracked(
    session: Session, events: Iterable[Event], display: "Display | None", summary: Summary
) -> Iterator[tuple[Frame, FrameResult]]:
    watchdog = Watchdog()
    watchdog.ping()
    for event in events:
        result = session.feed(event)
        if isinstance(event, ImuSample):
            continue
        watchdog.ping()
        if display is not None:
            display.show(event, result)
        summary.add(event, result, session.recording_problem)
        if isinstance(event, Frame) and result is not None:
            yield event, result


def _first(seconds: float, source: Source) -> Iterator[Event]:
    """By the frames' clock or, as a live camera may give none, by this machine's."""
    started_s, first_ns = time.monotonic(), None
    for event in source.events:
        if source.is_live:
            if time.monotonic() - started_s > seconds:
                return
        elif isinstance(event, Frame):
            first_ns = event.t_ns if first_ns is None else first_ns
            if event.t_ns - first_ns > seconds * SECOND:
                return
        yield event


def _paced(events: Iterable[Event]) -> Iterator[Event]:
    due_s, last_ns = time.monotonic(), None
    for event in events:
        if isinstance(event, Frame):
            span_s = 0 if last_ns is None else min(max(event.t_ns - last_ns, 0) / SECOND, 1)
            due_s, last_ns = max(due_s + span_s, time.monotonic() - 0.1), event.t_ns
            time.sleep(max(due_s - time.monotonic(), 0))
        yield event


def _display(session: Session, options: DisplayOptions, is_live: bool) -> "Display":
    from sightmark_edge.display.live import Display

    display = Display(session, options, is_live)
    output.note(f"Showing on {display.place}")
    if display.place.startswith("http") and sys.stderr.isatty():
        has_desktop = sys.platform == "darwin" or any(
            map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))
        )
        openers = ["termux-open-url", *["xdg-open", "open"] * has_desktop]
        if opener := next(filter(None, map(shutil.which, openers)), None):
            subprocess.Popen(
                [opener, display.place], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
    return display


def _save_on_signal(recording: Recording) -> None:
    """In a process of its own, which takes no time from tracking."""
    command = [sys.executable, "-m", "sightmark", "trace", "save", "--", str(recording.ring_folder)]
    signal.signal(signal.SIGUSR1, lambda *_: subprocess.Popen(command, stdout=sys.stderr))
