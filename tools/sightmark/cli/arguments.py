"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from sightmark_protocol.messages import Position

CatalogueArgument = Annotated[Path, typer.Argument(help="The catalogue's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
ImagesArgument = Annotated[list[Path], typer.Argument(help="Picture files, or folders of them.")]
TARGET_HELP = "A catalogue folder, or a server such as tcp://host:5577. Commas join replicas."
CopyOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="Keep a copy of the first server's catalogue here, to use while no server answers.",
    ),
]
AllowOption = Annotated[
    list[str] | None,
    typer.Option(
        "--allow",
        metavar="ADDRESS",
        help="An address, or a range such as 10.0.0.0/24, that may send imagezmq frames.",
    ),
]
ImuLogOption = Annotated[
    Path | None,
    typer.Option(
        "--imu",
        metavar="LOG",
        help="A video's gyro log: CSV, gcsv, Sensor Logger or phyphox. "
        "Default: a .gcsv or .csv of the video's name.",
    ),
]
TopicsOption = Annotated[
    list[str] | None,
    typer.Option("--topic", help="Of a ROS bag's cameras or IMUs, the one to use."),
]
CalibrationOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="From `calibrate`, OpenCV, ROS or Kalibr.")
]
PositionOption = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LATITUDE LONGITUDE", help="Where it is, in degrees north and east."),
]


def position_from(
    degrees: tuple[float, float] | None, accuracy_m: float | None = None
) -> Position | None:
    if degrees is None and accuracy_m is not None:
        raise typer.BadParameter("--accuracy needs --position")
    try:
        return None if degrees is None else Position(*degrees, accuracy_m)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


ClusterOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="A Dask scheduler whose workers share the files and do the work."
    ),
]
