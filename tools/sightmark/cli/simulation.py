"""`demo` and `simulate`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark_protocol.errors import PictureError


def demo(
    video: Annotated[Path, typer.Option(help="Where to write the video.")] = Path(
        "sightmark-demo.mp4"
    ),
    mining: Annotated[
        bool, typer.Option("--mining", help="Instead: crawl, mine and annotate a made-up town.")
    ] = False,
    folder: Annotated[
        Path, typer.Option("--output", "-o", help="Where --mining writes its gallery.")
    ] = Path("sightmark-demo"),
) -> None:
    """Run the whole system on a simulated walk. It needs no camera or network."""
    if mining:
        from sightmark.cli.mining_tour import tour

        return tour(folder)
    from sightmark import sample_photos
    from sightmark.cli.tracking_run import Outputs, track_source
    from sightmark.simulator import export, scene, script, sequence

    gallery = scene.gallery(sample_photos.posters(), seed=0)
    options = sequence.SequenceOptions(seconds=14, readout_ms=10)
    walk = sequence.Sequence(gallery, script.SCRIPTS["tour"], options)
    with tempfile.TemporaryDirectory(prefix="sightmark-demo-") as scratch:
        output.note("Enrolling three pictures. The first run also compiles the server.")
        catalogue = export.enrol(gallery, Path(scratch), kind="flat")
        output.note("Walking past them with a simulated camera and gyro.")
        track_source(walk.source(), catalogue, Outputs(video=video), reply_delay_ms=100)
    output.note("`sightmark demo --mining` shows the other half.")
    return output.show(str(video.absolute()))


def simulate(
    folder: Annotated[Path, typer.Argument(help="A new folder for the sequence.")],
    pictures: Annotated[
        list[Path] | None, typer.Argument(help="Pictures to hang up. Default: three samples.")
    ] = None,
    scenario: Annotated[
        str, typer.Option(help="still, calm, tilt, zoom, cover, light, pan or tour.")
    ] = "tour",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600)] = 8.0,
    size: Annotated[tuple[int, int], typer.Option(metavar="WIDTH HEIGHT")] = (640, 480),
    fps: Annotated[float, typer.Option(min=1, max=240)] = 30.0,
    exposure_ms: Annotated[float, typer.Option(min=0, max=200, help="Sets the blur.")] = 8.0,
    readout_ms: Annotated[float, typer.Option(min=0, max=100, help="Rolling shutter.")] = 0.0,
    noise: Annotated[float, typer.Option(min=0, max=100, help="In grey levels.")] = 2.0,
    imu_hz: Annotated[float, typer.Option(min=1, max=2000)] = 200.0,
    imu_offset_ms: Annotated[
        float, typer.Option(min=-900, max=900, help="IMU time minus camera time.")
    ] = 0.0,
) -> None:
    """Write a hand-held sequence with exact corners. It is a EuRoC folder, with an IMU."""
    from sightmark import sample_photos
    from sightmark.simulator import export, scene, script, sequence
    from sightmark_protocol import picture_files

    if scenario.lower() not in script.SCRIPTS:
        raise typer.BadParameter(f"--scenario must be one of {', '.join(script.SCRIPTS)}")
    if not all(64 <= side <= 4096 for side in size):
        raise typer.BadParameter("each side of --size must be from 64 to 4096")
    posters = {}
    for path in picture_files.find_pictures(pictures or []):
        if path.stem in posters:
            raise typer.BadParameter(f"two pictures are named {path.stem!r}")
        try:
            posters[path.stem] = picture_files.decode(
                picture_files.read_file(path), colour=True
            ).pixels
        except PictureError as error:
            raise PictureError(f"{path}: {error}") from None
    options = sequence.SequenceOptions(
        seed,
        seconds,
        size,
        fps,
        exposure_ms,
        readout_ms,
        noise,
        imu_hz,
        imu_offset_ms=imu_offset_ms,
    )
    gallery = scene.gallery(posters or sample_photos.posters(), seed)
    made = sequence.Sequence(gallery, script.SCRIPTS[scenario.lower()], options)
    export.export(made, folder)
    output.note(f"Wrote {output.counted(made.frame_count, 'frame')} to {folder}.")
