"""`model`."""

import contextlib
import logging
from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import CatalogueArgument, ClusterOption

app = typer.Typer(
    help="Give a catalogue a learned model, for harder objects.", no_args_is_help=True
)


@app.command()
def prepare(
    file: Annotated[Path, typer.Argument(help="The .onnx file to write.")],
    folder: Annotated[
        Path | None,
        typer.Option("--from", help="One with config.json and model.safetensors; fetch nothing."),
    ] = None,
) -> None:
    """Make an int8 ONNX file of DINOv2. It fetches facebook/dinov2-small from Hugging Face."""
    from sightmark_server.learned import preparing

    if file.suffix.lower() != ".onnx":
        raise typer.BadParameter("the file's name must end in .onnx")
    logging.getLogger().setLevel(logging.ERROR)  # the quantiser's advice is for other graphs
    preparing.prepare(file, folder)
    output.note(f"Wrote {file}. Next: sightmark model use CATALOGUE {file}")


@app.command()
def use(
    catalogue: CatalogueArgument,
    file: Annotated[Path, typer.Argument(help="From `model prepare`.")],
    cluster: ClusterOption = None,
) -> None:
    """Store the model in a catalogue, and describe its pictures."""
    from sightmark.process import tune_process
    from sightmark_server.catalogue.writer import Writer
    from sightmark_server.cluster.mapping import working_on
    from sightmark_server.learned import upkeep

    tune_process()
    model = upkeep.read_model(file)
    with (
        contextlib.closing(Writer(catalogue, create=True)) as writer,
        working_on(cluster, writer.database),
        writer.working(),
    ):
        upkeep.use_model(writer.database, model, output.watcher("Describing"))
        with writer.database.reading():
            count = writer.database.value("SELECT count(*) FROM pictures")
    output.note(f"{catalogue} now uses the model, and has {output.counted(count, 'picture')}.")


@app.command()
def drop(catalogue: CatalogueArgument) -> None:
    """Go back to local features alone."""
    from sightmark_server.catalogue.database import Database
    from sightmark_server.learned import upkeep

    with contextlib.closing(Database(catalogue)) as database:
        had_one = upkeep.drop_model(database)
    output.note(f"{catalogue} {'no longer has a' if had_one else 'has no'} model.")
