"""`annotate` and `export`."""

import contextlib
import json
from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import CatalogueArgument, JsonOption
from sightmark_protocol.errors import PictureError


def annotate(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    catalogue: Annotated[
        Path | None, typer.Option(help="Its folder. It may also stand among the photos.")
    ] = None,
    folder: Annotated[
        Path, typer.Option("--output", "-o", help="For the gallery, the JSON and the sidecars.")
    ] = Path("annotated"),
    beside: Annotated[
        bool, typer.Option("--beside", help="Put the XMP sidecars beside the photos.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Give photos boxes, titles, tags, places and articles. The photos are never changed."""
    from sightmark.process import tune_process
    from sightmark_protocol import picture_files
    from sightmark_server.catalogue.database import FILE_NAME, Database
    from sightmark_server.catalogue.reader import Reader
    from sightmark_server.mining import annotation, collection, gallery

    catalogue = catalogue or next((path for path in photos if (path / FILE_NAME).exists()), None)
    if catalogue is None or photos == [catalogue]:
        raise typer.BadParameter("name some photos, and a --catalogue")
    gallery.check_folder(folder)
    tune_process()
    found = picture_files.find_pictures(path for path in photos if path != catalogue)
    paths = [path for path in found if not collection.is_preview(path)]
    done = []
    with contextlib.closing(Database(catalogue)) as database:
        reader = Reader(database)
        for path in paths if as_json else output.with_progress(paths, "Annotating", len(paths)):
            try:
                done.append(annotation.annotate(reader, path))
            except PictureError as error:
                output.complain(f"{path}: {error}")
                continue
            if as_json:
                output.show_json(done[-1].as_json())
    kept = gallery.write_annotations(done, folder, beside) if done else []
    for sidecar in kept:
        output.complain(f"{sidecar}: another program's sidecar is there, and is left as it is")
    if done:
        count = sum(bool(each.objects) for each in done)
        labelled = f"Labelled {count:,} of {output.counted(len(done), 'photo')}"
        (output.note if as_json else output.show)(f"{labelled}: {folder / 'index.html'}")
    raise typer.Exit(bool(kept) or len(done) < len(paths))


def export(
    catalogue: CatalogueArgument,
    geojson: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write every object there; - is standard output."),
    ] = None,
    colmap: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write one mined object's photos and pairs there."),
    ] = None,
    object_id: Annotated[str | None, typer.Option("--object", help="For --colmap.")] = None,
) -> None:
    """Write GeoJSON, or an object's photos for COLMAP."""
    from sightmark_server.catalogue.database import Database
    from sightmark_server.mining import exports

    if not (geojson or colmap) or (colmap is None) != (object_id is None):
        raise typer.BadParameter("give --geojson, or --colmap with --object")
    if geojson and geojson.is_file() and geojson.suffix.lower() not in (".geojson", ".json"):
        raise typer.BadParameter(f"{geojson} is there already and is no GeoJSON; name a new file")
    with contextlib.closing(Database(catalogue)) as database:
        if str(geojson) == "-":
            output.show_json(exports.geojson(database))
        elif geojson is not None:
            collection = exports.geojson(database)
            geojson.write_text(json.dumps(collection, indent=1, ensure_ascii=False), "utf-8")
            output.note(
                f"Wrote {output.counted(len(collection['features']), 'object')} to {geojson}."
            )
        if colmap is not None and object_id is not None:
            photos, pairs = exports.for_colmap(database, object_id, colmap)
            output.note(f"Wrote {photos:,} photos and {output.counted(pairs, 'pair')} to {colmap}.")
