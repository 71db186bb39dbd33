"""`calibrate`."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import CalibrationOption, ImuLogOption, JsonOption, TopicsOption
from sightmark.cli.tracking import open_named, require_camera
from sightmark_protocol.errors import SourceError

if TYPE_CHECKING:
    from sightmark_edge.calibration import Calibration
    from sightmark_edge.events import Event
    from sightmark_edge.source import Source

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Measure the lens, and the IMU against it."
)
_Corners = Annotated[
    str, typer.Option(metavar="ACROSSxDOWN", help="The board's points where four squares meet.")
]
_Output = Annotated[
    Path,
    typer.Option("--output", "-o", help="In Kalibr's form. What it holds of the other step stays."),
]
_USUAL_FILE = Path("calibration.yaml")
_LOOK_EVERY_NS = 300_000_000


@app.command()
def board(
    file: Annotated[Path, typer.Argument(help="A .pdf or .png file.")] = Path("board.pdf"),
    corners: _Corners = "9x6",
) -> None:
    """Write a chessboard to print."""
    from sightmark_edge.sensors.board import save_board

    if file.suffix.lower() not in (".pdf", ".png"):
        raise typer.BadParameter("the file's name must end in .pdf or .png")
    save_board(file, _size(corners))
    output.show(f"Print {file}, and stick it to something flat.")


@app.command()
def camera(
    source: Annotated[
        str, typer.Argument(help="A profile, a camera, a recording, or a folder of photos.")
    ],
    file: _Output = _USUAL_FILE,
    corners: _Corners = "9x6",
    fisheye: Annotated[bool, typer.Option("--fisheye", help="For over about 110 degrees.")] = False,
    views: Annotated[int, typer.Option(min=5, max=200, help="How many to gather.")] = 25,
    as_json: JsonOption = False,
) -> None:
    """Measure the intrinsics. Hold the board at many places and tilts."""
    from sightmark_edge.events import Frame
    from sightmark_edge.sensors.board import BoardViews

    gathered, old, looked_ns = BoardViews(_size(corners)), _held_by(file), None
    opened = _photos(Path(source)) or open_named(source, use_imu=False, is_calibrating=True)[0]
    if opened.is_live:
        output.note("Show the board, tilted, in every part of the view. Ctrl-C ends early.")
    with contextlib.closing(opened.events), contextlib.suppress(KeyboardInterrupt):
        for event in _while_working(source, opened):
            if isinstance(event, Frame) and (
                looked_ns is None or abs(event.t_ns - looked_ns) >= _LOOK_EVERY_NS
            ):
                looked_ns = event.t_ns
                if gathered.add(event.pixels) and opened.is_live:
                    output.note(f"View {len(gathered.views)} of {views}.")
                if len(gathered.views) >= (views if opened.is_live else 4 * views):
                    break
    fit = gathered.fit(fisheye)
    _save(
        file, fit.calibration.over(old), as_json, views=fit.views, error_px=round(fit.error_px, 3)
    )
    output.note(
        f"{fit.views} views fit to {fit.error_px:.2f} px, and cover {fit.covered:.0%} of the frame."
    )
    if fit.covered < 0.5:
        output.note("The frame's edges are a guess; show the board there too.")


@app.command()
def imu(
    source: Annotated[str, typer.Argument(help="A profile, or a recording with a gyro.")],
    file: _Output = _USUAL_FILE,
    seconds: Annotated[float, typer.Option(min=2, max=120, help="Of waving.")] = 8.0,
    calibration: CalibrationOption = None,
    log: ImuLogOption = None,
    topics: TopicsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the IMU's axes and clock offset. Wave the device meanwhile."""
    import dataclasses

    from sightmark_edge.sensors.waving import measure_mounting

    old = _held_by(file)
    opened, profile = open_named(source, None, calibration, log, topics, is_calibrating=True)
    known = opened.calibration.over(old) if calibration else old.over(opened.calibration)
    with contextlib.closing(opened.events):
        if "gyroscope" in opened.lacks or (opened.is_live and profile.imu is None):
            raise SourceError(f"{source}: it has no gyroscope")
        if opened.is_live:
            output.note(
                f"For {seconds:g} s, shake the device about all three axes, facing the room."
            )
        found = measure_mounting(_while_working(source, opened), known, seconds)
    measured = dataclasses.replace(
        known, cam_from_imu=found.cam_from_imu, imu_offset_ns=found.offset_ns
    )
    _save(file, measured, as_json, explained=round(found.explained, 3))
    output.note(f"The gyro explains {found.explained:.0%} of the picture's shaking.")
    if known.intrinsics is None:
        output.note("With no intrinsics, the axes are rough; `calibrate camera` makes them exact.")


@app.command()
def show(
    file: Annotated[Path, typer.Argument(help="From `calibrate`, OpenCV, ROS or Kalibr.")],
    as_json: JsonOption = False,
) -> None:
    """Print what is read from a calibration file."""
    from sightmark_edge.calibration_files import read_calibration

    _show(read_calibration(file), as_json)


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d\d?)\s*[x\u00d7,]\s*(\d\d?)", text.strip().lower())
    if not match or min(map(int, match.groups())) < 3:
        raise typer.BadParameter("--corners must be like 9x6, with at least 3 each way")
    return int(match[1]), int(match[2])


def _photos(folder: Path) -> "Source | None":
    from sightmark_edge.events import SECOND
    from sightmark_edge.source import Source
    from sightmark_edge.traces.importing.video import picture_frames
    from sightmark_protocol.picture_files import SUFFIXES

    files = sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
    stamped = [(number * SECOND, file) for number, file in enumerate(files)]
    return Source(picture_frames(stamped), 1.0) if len(files) > 1 else None


def _while_working(name: str, source: "Source") -> Iterator["Event"]:
    from sightmark_edge.events import DeviceState

    require_camera(name, source)
    for event in source.events:
        if (
            isinstance(event, DeviceState)
            and event.problem
            and event.role != "position"
            and source.is_live
        ):
            raise SourceError(event.problem)
        yield event


def _held_by(file: Path) -> "Calibration":
    from sightmark_edge.calibration import Calibration
    from sightmark_edge.calibration_files import read_calibration, read_fields

    if not file.parent.is_dir():
        raise SourceError(f"{file}: there is no folder {file.parent}")
    if not file.exists() or not file.stat().st_size:
        return Calibration()
    if read_fields(file).keys() != {"cam0"}:
        raise SourceError(
            f"{file}: it holds more than would be written back; name another --output"
        )
    return read_calibration(file)


def _save(file: Path, calibration: "Calibration", as_json: bool, **measured: float) -> None:
    from sightmark_edge.calibration_files import write_calibration

    write_calibration(file, calibration)
    _show(calibration, as_json, **measured)
    output.note(
        f'Wrote {file}. Use it with --calibration, or calibration = "{file.name}" in a profile.'
    )


def _show(calibration: "Calibration", as_json: bool, **measured: float) -> None:
    if as_json:
        return output.show_json({**calibration.as_json(), **measured})
    rows = []
    if (lens := calibration.intrinsics) is not None:
        rows += [["focal length", f"{lens.fx:.1f}, {lens.fy:.1f} px"]]
        rows += [["centre", f"{lens.cx:.1f}, {lens.cy:.1f} px"]]
        numbers = ", ".join(f"{value:.4g}" for value in lens.distortion)
        rows += [["fisheye" if lens.is_fisheye else "distortion", numbers or "none"]]
    if calibration.size is not None:
        rows += [["frame", "{} x {}".format(*calibration.size)]]
    for number, row in enumerate(
        () if calibration.cam_from_imu is None else calibration.cam_from_imu
    ):
        rows += [["" if number else "cam_from_imu", " ".join(f"{value:7.4f}" for value in row)]]
    if calibration.imu_offset_ns is not None:
        rows += [["IMU offset", f"{calibration.imu_offset_ns / 1e6:.1f} ms"]]
    return output.show_columns(rows)
