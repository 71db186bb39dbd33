"""`add`, `remove` and `list`."""

import contextlib
import enum
from collections import Counter
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import (
    CatalogueArgument,
    ImagesArgument,
    JsonOption,
    PositionOption,
    position_from,
)
from sightmark_protocol.errors import CatalogueError


class KindChoice(enum.Enum):
    FLAT = "flat"
    SOLID = "solid"


def add(
    catalogue: CatalogueArgument,
    paths: ImagesArgument,
    object_id: Annotated[
        str | None,
        typer.Option(
            "--object",
            metavar="ID",
            help="Add the pictures as views of this object. Otherwise each is its own object, "
            "named after its file.",
        ),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The label to show. Default: the id.")] = None,
    kind: Annotated[
        KindChoice | None,
        typer.Option(
            case_sensitive=False, help="flat: a cover or painting. solid: a building or product."
        ),
    ] = None,
    width: Annotated[float | None, typer.Option(help="The object's width in metres.")] = None,
    position: PositionOption = None,
) -> None:
    """Enrol pictures, making the catalogue if need be."""
    from sightmark.threads import use_one_thread
    from sightmark_protocol import picture_files
    from sightmark_server.catalogue.database import Database
    from sightmark_server.catalogue.enrolment import AddOptions
    from sightmark_server.catalogue.writer import Writer

    try:
        options = AddOptions(
            object_id, title, kind.value if kind else None, width, position_from(position)
        )
    except CatalogueError as error:
        raise typer.BadParameter(str(error)) from None
    use_one_thread()  # the writer already gives each core a picture
    files = list(picture_files.find_pictures(paths))
    tally: Counter[str] = Counter()
    with contextlib.closing(Database(catalogue, create=True)) as database:
        results = Writer(database).add(files, options)
        try:
            for result in output.with_progress(results, "Adding", len(files)):
                tally[result.status] += 1
                if result.status == "failed":
                    output.complain(f"{result.path}: {result.reason}")
        except KeyboardInterrupt:
            output.note(
                f"Stopped after {tally.total():,} of {len(files):,}; run it again to finish."
            )
            raise
    if tally["failed"] < len(files):
        already = f"; {tally['unchanged']:,} already there" if tally["unchanged"] else ""
        output.note(f"Added {output.counted(tally['added'], 'picture')} to {catalogue}{already}.")
    raise typer.Exit(bool(tally["failed"]))


def remove(
    catalogue: CatalogueArgument,
    ids: Annotated[list[str], typer.Argument(help="The objects' ids, as `list` shows them.")],
) -> None:
    """Remove objects and their pictures."""
    from sightmark_server.catalogue.database import Database
    from sightmark_server.catalogue.writer import Writer

    with contextlib.closing(Database(catalogue, create=False)) as database:
        unknown = Writer(database).remove(ids)
    for object_id in unknown:
        output.complain(f"{catalogue} has no object with the id {object_id!r}")
    if removed := len(set(ids)) - len(unknown):
        output.note(f"Removed {output.counted(removed, 'object')} from {catalogue}.")
    raise typer.Exit(bool(unknown))


def list_(catalogue: CatalogueArgument, as_json: JsonOption = False) -> None:
    """List the objects in a catalogue."""
    from sightmark_server.catalogue.database import Database
    from sightmark_server.catalogue.listing import list_objects

    with contextlib.closing(Database(catalogue, create=False)) as database:
        objects = list_objects(database)
    if not objects:
        output.note(f"The catalogue {catalogue} is empty; fill it with `sightmark add`.")
    id_width = min(max((len(listed.id) for listed in objects), default=0), 40)
    for listed in objects:
        if as_json:
            output.show_json(vars(listed))
        else:
            views = output.counted(len(listed.images), "picture")
            output.show(
                f"{listed.id:{id_width}}  {listed.kind or '-':5}  {views:11}  {listed.title}"
            )
