"""`import`, `report` and `trace`."""

import contextlib
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import (
    TARGET_HELP,
    CalibrationOption,
    ImuLogOption,
    JsonOption,
    TopicsOption,
)
from sightmark.cli.tracking import open_named, require_camera
from sightmark_protocol.errors import SourceError

if TYPE_CHECKING:
    from sightmark_edge.source import Source
    from sightmark_edge.traces.cutting import Written

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Save, cut and check traces.")
_NewTrace = Annotated[Path, typer.Argument(help="A new .mcap file.")]


def import_(
    source: Annotated[
        Path,
        typer.Argument(
            help="A video, a EuRoC folder, a ROS 1 or 2 bag, a Sensor Logger or phyphox export, "
            "or a gyro log."
        ),
    ],
    trace: _NewTrace,
    imu: ImuLogOption = None,
    topics: TopicsOption = None,
    calibration: CalibrationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn another program's recording into a trace. `track` also reads those as they are."""
    from sightmark_edge.traces.cutting import import_source

    opened = _recorded(source, calibration, imu, topics)
    if opened.has_replies:
        raise SourceError(f"{source}: it is a trace already")
    if "gyroscope" in opened.lacks:
        require_camera(source, opened)
    _tell(import_source(opened, trace, source.name), trace, as_json, opened.lacks)


def report(
    trace: Annotated[Path, typer.Argument(help="A trace, another recording, or a --jsonl file.")],
    other: Annotated[Path | None, typer.Argument(help="A second run, to compare.")] = None,
    truth: Annotated[
        Path | None, typer.Option(help="Each frame's true objects, as `simulate` writes them.")
    ] = None,
    page: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: the trace's name, with .html.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Plot a run's state, latency, sensor health and error."""
    from sightmark_edge.traces import report, runs

    page = page or trace.resolve().with_suffix(".html")
    if page.resolve() in [path.resolve() for path in (trace, other, truth) if path]:
        raise typer.BadParameter("--output must not be one of the inputs")
    read = [runs.read_run(path) for path in (trace, other) if path]
    html, figures = report.report(read, list(runs.read_lines(truth)) if truth else None)
    page.write_text(html, "utf-8", "replace")
    for run in read:
        for note in run.notes:
            output.note(f"{run.name}: {note}")
    if as_json:
        output.show_json({"page": str(page), "runs": figures})
    else:
        output.show(str(page))


@app.command()
def save(
    ring: Annotated[Path, typer.Argument(help="A ring's folder, or a trace that was cut off.")],
    trace: Annotated[
        Path | None, typer.Argument(help="A new .mcap file. Default: one named after the time.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Save what a ring holds as one file. It may be recording."""
    from sightmark_edge.traces import cutting, writer

    if not ring.exists() and ring.with_suffix(".ring").is_dir():
        ring = ring.with_suffix(".ring")
    trace = trace or writer.dated(ring.resolve(), time.time())
    _tell(cutting.cut_trace(ring, trace), trace, as_json)


@app.command()
def cut(
    source: Annotated[Path, typer.Argument(help="A trace, a ring or another recording.")],
    trace: _NewTrace,
    from_s: Annotated[
        float, typer.Option("--from", min=0, help="In seconds from the first frame.")
    ] = 0.0,
    to_s: Annotated[float | None, typer.Option("--to", min=0, help="Default: the end.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy some seconds, and start a file of what should be seen."""
    from sightmark_edge.traces import cutting, expectations
    from sightmark_edge.traces.recording import is_trace

    to_s = math.inf if to_s is None else to_s
    if not from_s < to_s:
        raise typer.BadParameter("--from must come before --to")
    if is_trace(source):
        written = cutting.cut_trace(source, trace, from_s, to_s)
    else:
        written = cutting.import_source(_recorded(source), trace, source.name, from_s, to_s)
    _tell(written, trace, as_json)
    with contextlib.suppress(FileExistsError), trace.with_suffix(".toml").open("x") as file:
        file.write(expectations.starter(written.seconds, written.seen))
        output.note(f"Write what should be seen in {file.name}; `trace check` then checks it.")


@app.command()
def check(
    traces: Annotated[list[Path], typer.Argument(help="Traces, or folders of them.")],
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="TARGET", help=f"{TARGET_HELP} Default: the recorded replies."),
    ] = None,
    expect: Annotated[
        Path | None,
        typer.Option(help="What should be seen. Default: the trace's name, with .toml."),
    ] = None,
    calibration: CalibrationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replay traces, and exit with 1 unless each shows what it should."""
    from sightmark.cli.tracking_run import reply_delay_for
    from sightmark.process import tune_process
    from sightmark.session import Session
    from sightmark_edge.traces import expectations
    from sightmark_edge.traces.recording import SEGMENTS
    from sightmark_protocol.errors import SightmarkError

    def verdicts(path: Path) -> list[expectations.Verdict]:
        source = _recorded(path, calibration)
        with contextlib.closing(source.events):
            require_camera(path, source)
            wanted = expectations.read_expectations(expect or path.with_suffix(".toml"))
            if not (server or source.has_replies):
                raise SourceError(f"{path}: it has no replies of its own, so it needs --server")
            delay = reply_delay_for(source, None)
            with Session(
                server or None,
                calibration=source.calibration,
                reply_delay_ms=delay,
                **source.settings,
            ) as session:
                results = filter(None, map(session.feed, source.events))
                return expectations.judge(wanted, results, is_asking=bool(server))

    tune_process()
    has_failed = False
    for given in traces:
        inside = (
            []
            if any(given.glob(SEGMENTS)) or (given / "metadata.yaml").exists()
            else sorted(given.glob("*.mcap"))
        )
        for path in inside or [given]:
            try:
                found = verdicts(path)
            except SightmarkError as error:
                output.complain(error)
                has_failed = True
                continue
            for verdict in found:
                has_failed |= not verdict.is_met
                if as_json:
                    output.show_json(
                        {"trace": str(path), "passed": verdict.is_met, "text": str(verdict)}
                    )
                else:
                    output.show(f"{'pass' if verdict.is_met else 'FAIL'}  {path}: {verdict}")
    raise typer.Exit(has_failed)


def _recorded(
    path: Path,
    calibration: Path | None = None,
    imu: Path | None = None,
    topics: list[str] | None = None,
) -> "Source":
    if not (path.is_file() or path.is_dir()) or path.suffix.lower() == ".toml":
        raise SourceError(f"{path}: {'not a recording' if path.exists() else 'no such file'}")
    return open_named(str(path), None, calibration, imu, topics)[0]


def _tell(written: "Written", trace: Path, as_json: bool, lacks: tuple[str, ...] = ()) -> None:
    if as_json:
        counts = {"frames": written.frames, "samples": written.samples}
        output.show_json(
            {"trace": str(trace), "seconds": written.seconds, **counts, "lacks": lacks}
        )
        return
    frames, samples = (
        output.counted(written.frames, "frame"),
        output.counted(written.samples, "IMU sample"),
    )
    missing = f" It has no {' and no '.join(lacks)}." if lacks else ""
    output.show(f"Wrote {written.seconds:.1f} s to {trace}: {frames} and {samples}.{missing}")
