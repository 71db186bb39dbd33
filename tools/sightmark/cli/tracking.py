"""`track`."""

import contextlib
import dataclasses
import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sightmark.cli import output
from sightmark.cli.arguments import (
    TARGET_HELP,
    AllowOption,
    CalibrationOption,
    CopyOption,
    ImuLogOption,
    TopicsOption,
)
from sightmark_protocol.errors import ArgumentError, SourceError

if TYPE_CHECKING:
    from sightmark_edge.models.options import Gate
    from sightmark_edge.profile import Profile
    from sightmark_edge.source import Source
    from sightmark_edge.traces.recording import Recording

SOURCE_HELP = (
    "A device's profile (.toml); a camera: 0, /dev/video0, picamera2, a URL, "
    "imagezmq://ADDRESS:PORT or imagezmq-sub://HOST:PORT; or a recording: a trace, a video, "
    "a EuRoC folder, a ROS bag or a phone's export."
)


class FormatChoice(enum.Enum):
    MSGPACK = "msgpack"
    JSON = "json"


def track(
    source: Annotated[str, typer.Argument(help=SOURCE_HELP)],
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET",
            help=f"{TARGET_HELP} Repeat it to ask several. A trace needs none.",
        ),
    ] = None,
    jsonl: Annotated[
        Path | None, typer.Option(help="Write each frame's objects here; - is standard output.")
    ] = None,
    video: Annotated[Path | None, typer.Option(help="Write the labelled video here.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --jsonl -.")] = False,
    show: Annotated[
        bool, typer.Option("--show", help="Display it live: on the screen, or in a browser.")
    ] = False,
    record: Annotated[Path | None, typer.Option(help="Write a trace here, as MCAP.")] = None,
    record_lossy: Annotated[
        bool, typer.Option("--record-lossy", help="Record frames as JPEG, for a slow card.")
    ] = False,
    record_max_mb: Annotated[
        float | None, typer.Option(min=1, help="The recording's largest size. Default: 4000.")
    ] = None,
    ring_minutes: Annotated[
        float | None, typer.Option(help="Keep only this much of the recording's end.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use its settings with another source.")
    ] = None,
    calibration: CalibrationOption = None,
    imu: ImuLogOption = None,
    topics: TopicsOption = None,
    no_imu: Annotated[bool, typer.Option("--no-imu", help="Ignore the source's IMU.")] = False,
    no_smoothing: Annotated[
        bool, typer.Option("--no-smoothing", help="Give corners as measured.")
    ] = False,
    reply_delay_ms: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=600_000,
            help="For a recording: how late each reply arrives. Default: as in a trace, else 100.",
        ),
    ] = None,
    publish: Annotated[
        str | None, typer.Option(metavar="ENDPOINT", help="Publish events here, for `watch`.")
    ] = None,
    publish_format: Annotated[
        FormatChoice | None, typer.Option(case_sensitive=False, help="Default: msgpack.")
    ] = None,
    gate: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="A .tflite or .onnx that picks the views to send."),
    ] = None,
    gate_class: Annotated[
        list[int] | None, typer.Option(min=0, help="One worth sending; may be repeated.")
    ] = None,
    copy: CopyOption = None,
    allow: AllowOption = None,
) -> None:
    """Track objects in a camera's view, a recording or a trace."""
    from sightmark.cli.tracking_run import Outputs, reply_delay_for, track_source

    if as_json and jsonl is not None:
        raise typer.BadParameter("give either --json or --jsonl")
    files = [path.resolve() for path in (Path(source), imu, jsonl, video, record) if path]
    if len(set(files)) < len(files):
        raise typer.BadParameter(
            "the source, --jsonl, --video and --record must be different files"
        )
    if jsonl is not None and jsonl.is_file() and jsonl.suffix.lower() in (".csv", ".gcsv"):
        raise typer.BadParameter(f"{jsonl} is there already, and may be a sensor's log")
    opened, settings = open_named(source, profile, calibration, imu, topics, allow, not no_imu)
    with contextlib.closing(opened.events):
        require_camera(source, opened)
        targets = server or (None if opened.has_replies else settings.server)
        if not targets and not opened.has_replies:
            raise typer.BadParameter("--server is needed: a catalogue's folder, or an endpoint")
        if not targets and reply_delay_ms is not None:
            raise typer.BadParameter(
                "--reply-delay-ms needs --server; a trace's own come as recorded"
            )
        changes = {
            "path": record,
            "lossy": record_lossy,
            "max_mb": record_max_mb,
            "ring_minutes": ring_minutes,
        }
        outputs = Outputs(
            Path("-") if as_json else jsonl,
            video,
            settings.display if show or (settings.display.show and opened.is_live) else None,
            _recording(source, opened, settings, changes),
        )
        track_source(
            opened, targets, outputs, not no_imu, seconds,
            reply_delay_ms=reply_delay_for(opened, reply_delay_ms),
            publish=publish or (settings.events.publish if opened.is_live else None),
            publish_format=publish_format.value if publish_format else settings.events.format,
            gate=_gate(settings.gate, gate, gate_class),
            copy=copy or (None if server else settings.copy),
            **({"smoothing": False} if no_smoothing else {}),
        )  # fmt: skip


def open_named(
    name: str,
    profile: Path | None = None,
    calibration: Path | None = None,
    imu: Path | None = None,
    topics: list[str] | None = None,
    allow: list[str] | None = None,
    use_imu: bool = True,
    is_calibrating: bool = False,
) -> tuple["Source", "Profile"]:
    """A source, and the profile that is that source or goes with it."""
    from sightmark_edge.calibration_files import read_calibration
    from sightmark_edge.opening import camera_named, open_source
    from sightmark_edge.profile import Profile, is_profile, read_profile

    if is_profile(name) and profile is not None:
        raise typer.BadParameter("the source is a profile already")
    profile = Path(name) if is_profile(name) else profile
    settings = Profile() if profile is None else read_profile(profile)
    if is_calibrating and settings.calibration and not settings.calibration.exists():
        settings = dataclasses.replace(settings, calibration=None)  # it is yet to be made
    given = None if calibration is None else read_calibration(calibration)
    camera = camera_named(name, allow or ())
    if camera is not None or is_profile(name):
        if imu is not None:
            raise typer.BadParameter("--imu is for a recording; a live IMU goes in a profile")
        settings = dataclasses.replace(
            settings, camera=camera or settings.camera, imu=settings.imu if use_imu else None
        )
        source = settings.open(must_open=camera is not None)
    else:
        source = open_source(name, imu=imu, topics=topics or ())
        if profile is not None:
            known = settings.calibrated(source.calibration)
            source = dataclasses.replace(
                source, calibration=known, settings=settings.tracking.for_session()
            )
    for note in source.notes:
        output.note(note)
    if given is not None:
        source = dataclasses.replace(source, calibration=given.over(source.calibration))
    return source, settings


def require_camera(name: object, source: "Source") -> None:
    if "camera" in source.lacks:
        fix = (
            ""
            if "gyroscope" in source.lacks
            else "; name its video as the source, with this as --imu"
        )
        raise SourceError(f"{name}: it has no {' and no '.join(source.lacks)}{fix}")


def _gate(usual: "Gate | None", model: Path | None, classes: list[int] | None) -> "Gate | None":
    from sightmark_edge.models.options import Gate

    gate = Gate(model) if model else usual
    if classes and gate is None:
        raise typer.BadParameter("--gate-class needs --gate")
    return dataclasses.replace(gate, classes=tuple(classes)) if gate and classes else gate


def _recording(
    name: str, source: "Source", profile: "Profile", options: dict[str, Any]
) -> "Recording | None":
    from sightmark_edge.sensors.driver import without_password
    from sightmark_edge.traces.recording import Recording

    changes = {
        key: value for key, value in options.items() if value is not None and value is not False
    }
    usual = profile.recording if source.is_live and "path" not in changes else None
    if usual is None and "path" not in changes:
        if changes:
            raise typer.BadParameter(
                "--record-lossy, --record-max-mb and --ring-minutes need --record"
            )
        return None
    changes["about"] = {"source": without_password(name)}
    if source.is_live:
        changes["about"]["profile"] = profile.as_json()
    try:
        return Recording(**changes) if usual is None else dataclasses.replace(usual, **changes)
    except ArgumentError as error:
        raise typer.BadParameter(str(error)) from None
