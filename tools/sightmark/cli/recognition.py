"""`recognize` and `serve`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import (
    TARGET_HELP,
    CatalogueArgument,
    ImagesArgument,
    JsonOption,
    PositionOption,
    position_from,
)
from sightmark_protocol.messages import DEFAULT_ENDPOINT, RecognizedObject


def recognize(
    target: Annotated[str, typer.Argument(help=TARGET_HELP)],
    images: ImagesArgument,
    position: PositionOption = None,
    accuracy: Annotated[float | None, typer.Option(min=0, help="Of --position, in metres.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Say which enrolled objects are in some pictures."""
    from sightmark.client import Client

    place = position_from(position, accuracy)
    with Client(target) as client:

        def report(path: Path) -> output.Report:
            objects = client.recognize(path, place)
            line = f"{path}: {', '.join(map(_text, objects)) or 'unknown'}"
            return {"objects": [*map(_json, objects)]}, [line]

        output.report_on_pictures(images, report, as_json)


def serve(
    catalogue: CatalogueArgument,
    bind: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="Where to listen.")
    ] = DEFAULT_ENDPOINT,
) -> None:
    """Run the recognition server."""
    from sightmark.threads import use_one_thread
    from sightmark_server.service.server import Server

    use_one_thread()
    with (
        contextlib.closing(Server(catalogue, bind)) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        objects = output.counted(server.object_count, "object")
        advice = "" if server.object_count else "; the catalogue is empty until `sightmark add`"
        output.note(f"Serving {objects} on {server.endpoint}{advice}")
        if not server.endpoint.startswith(("ipc://", "tcp://127.", "tcp://[::1]")):
            output.note("Anyone who can reach this address can query it, and nothing is encrypted.")
        server.run()


def _json(found: RecognizedObject) -> dict[str, object]:
    return {
        "id": found.id,
        "title": found.title,
        "confidence": round(found.confidence, 4),
        "corners": [[round(x, 2), round(y, 2)] for x, y in found.corners],
        "kind": found.kind,
    }


def _text(found: RecognizedObject) -> str:
    name = found.id if found.title == found.id else f"{found.title} [{found.id}]"
    return f"{name} ({found.confidence:.2f})"
