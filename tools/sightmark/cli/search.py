"""`search`."""

from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import CatalogueArgument, ImagesArgument, JsonOption


def search(
    catalogue: CatalogueArgument,
    images: ImagesArgument,
    top: Annotated[int, typer.Option(min=1, help="How many results to give.")] = 10,
    box: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="X0 Y0 X1 Y1", help="Search with this part of each picture."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Rank the enrolled pictures by likeness to some pictures."""
    from sightmark.catalogue import Catalogue
    from sightmark.process import tune_process

    if box is not None and not (box[0] < box[2] and box[1] < box[3]):
        raise typer.BadParameter("--box is X0 Y0 X1 Y1, with X0 < X1 and Y0 < Y1")
    tune_process()
    with Catalogue(catalogue, create=False) as opened:
        opened.prepare_search(output.watcher("Linking"))

        def report(path: Path) -> output.Report:
            results = opened.search(path, top, box)
            rows = [{**vars(result), "score": round(result.score, 5)} for result in results]
            lines = [f"  {result.score:.3f}  {result.image} [{result.id}]" for result in results]
            return {"results": rows}, [f"{path}:", *(lines or ["  nothing is like it"])]

        output.report_on_pictures(images, report, as_json)
