"""`track`."""

import contextlib
import enum
import json
import statistics
import sys
from collections import Counter, deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sightmark.cli import output
from sightmark.cli.arguments import TARGET_HELP, AllowOption, CopyOption
from sightmark_protocol.errors import SourceError

if TYPE_CHECKING:
    from sightmark.targets import Targets
    from sightmark_edge.results import FrameResult, ImuStatus
    from sightmark_edge.source import Source

DEFAULT_REPLY_DELAY_MS = 100.0
_WORTH_A_SUMMARY = 10  # frames, for a run that failed


class FormatChoice(enum.Enum):
    MSGPACK = "msgpack"
    JSON = "json"


def track(
    source: Annotated[
        str,
        typer.Argument(
            help="A video, a EuRoC folder, or a camera: 0, /dev/video0, a URL, "
            "imagezmq://ADDRESS:PORT to be sent frames, or imagezmq-sub://HOST:PORT to subscribe."
        ),
    ],
    server: Annotated[
        list[str], typer.Option(metavar="TARGET", help=f"{TARGET_HELP} Repeat it to ask several.")
    ],
    jsonl: Annotated[
        Path | None, typer.Option(help="Write each frame's objects here; - is standard output.")
    ] = None,
    video: Annotated[Path | None, typer.Option(help="Write the labelled video here.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --jsonl -.")] = False,
    no_imu: Annotated[bool, typer.Option("--no-imu", help="Ignore the source's IMU.")] = False,
    no_smoothing: Annotated[
        bool, typer.Option("--no-smoothing", help="Give corners as measured.")
    ] = False,
    reply_delay_ms: Annotated[
        float,
        typer.Option(min=0, max=600_000, help="For a recording: how late each reply arrives."),
    ] = DEFAULT_REPLY_DELAY_MS,
    publish: Annotated[
        str | None, typer.Option(metavar="ENDPOINT", help="Publish events here, for `watch`.")
    ] = None,
    publish_format: Annotated[
        FormatChoice, typer.Option(case_sensitive=False, help="Of the events.")
    ] = FormatChoice.MSGPACK,
    copy: CopyOption = None,
    allow: AllowOption = None,
) -> None:
    """Recognise and track the objects in a video or a camera's view."""
    from sightmark_edge.opening import open_source

    if as_json and jsonl is not None:
        raise typer.BadParameter("give either --json or --jsonl")
    files = [path.resolve() for path in (Path(source), jsonl, video) if path is not None]
    if len(set(files)) < len(files):
        raise typer.BadParameter("the source, --jsonl and --video must be different files")
    lines = Path("-") if as_json else jsonl
    track_source(
        open_source(source, allow or ()), server, lines, video, not no_imu, reply_delay_ms,
        smoothing=not no_smoothing, publish=publish, publish_format=publish_format.value, copy=copy,
    )  # fmt: skip


def track_source(
    source: "Source",
    target: "Targets",
    jsonl: Path | None = None,
    video: Path | None = None,
    use_imu: bool = True,
    reply_delay_ms: float = DEFAULT_REPLY_DELAY_MS,
    **session_options: Any,
) -> None:
    from sightmark.process import tune_process
    from sightmark.session import Session
    from sightmark_edge.display.overlay import draw_overlay
    from sightmark_edge.display.video_writer import VideoWriter
    from sightmark_edge.events import Frame

    tune_process()
    summary = _Summary()
    with contextlib.ExitStack() as stack:
        stack.callback(source.events.close)
        writer = None
        if video is not None:
            writer = VideoWriter(video, source.frames_per_second)
            stack.callback(writer.close)
        delay_ms = None if source.is_live else reply_delay_ms
        session = stack.enter_context(
            Session(
                target, calibration=source.calibration, reply_delay_ms=delay_ms, **session_options
            )
        )
        lines = None
        if jsonl is not None:
            lines = sys.stdout if str(jsonl) == "-" else stack.enter_context(jsonl.open("w"))
        stack.callback(summary.show)  # also when the run is cut short
        if source.is_live:  # Ctrl-C is how a live run ends
            stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        results = session.run(e for e in source.events if use_imu or isinstance(e, Frame))
        if lines is not sys.stdout:
            results = iter(output.with_progress(results, "Tracking", source.frame_count))
        for frame, result in results:
            summary.add(result)
            if lines is not None:
                print(json.dumps(result.as_json()), file=lines, flush=source.is_live)
            if writer is not None:
                writer.write(draw_overlay(frame, result.objects))
    # Containers' counts are often a little out, so only a large shortfall is damage.
    if source.frame_count and summary.frames < 0.9 * source.frame_count - 2:
        raise SourceError(f"the video ends after {summary.frames} of {source.frame_count} frames")


class _Summary:
    def __init__(self) -> None:
        self.frames = 0
        self._seen: Counter[str] = Counter()
        self._recent_ms: deque[float] = deque(maxlen=10_000)
        self._problem: str | None = None
        self._imu_states: Counter[str] = Counter()
        self._imu: ImuStatus | None = None

    def add(self, result: "FrameResult") -> None:
        self.frames += 1
        self._imu = result.imu
        self._imu_states[result.imu.state] += 1
        self._recent_ms.append(result.track_ms)
        self._seen.update({found.title for found in result.objects if found.state != "offscreen"})
        if result.server_problem != self._problem:
            self._problem = result.server_problem
            output.complain(self._problem or "the server answers again")

    def show(self) -> None:
        if self.frames < _WORTH_A_SUMMARY and sys.exception() is not None:
            return
        median_ms = statistics.median(self._recent_ms or [0.0])
        output.note(f"Tracked {output.counted(self.frames, 'frame')}, median {median_ms:.2f} ms.")
        for title, frames in self._seen.most_common():
            output.note(f"  {title}: {output.counted(frames, 'frame')}")
        if not self._seen:
            output.note("  Nothing from the catalogue was seen.")
        if self._imu is not None and self._imu.state != "none":
            states = ", ".join(
                f"{state} {count:,}" for state, count in self._imu_states.most_common()
            )
            epoch = ", on another epoch" if self._imu.is_on_other_epoch else ""
            origin = "checked against vision" if self._imu.is_calibrated else "assumed"
            offset = f"{self._imu.offset_ns / 1e6:.1f} ms{epoch}"
            output.note(f"IMU frames: {states}. Clock offset {offset}, {origin}.")
