"""`recognize`."""

import contextlib
import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import (
    TARGET_HELP,
    CopyOption,
    ImagesArgument,
    JsonOption,
    PositionOption,
    position_from,
)
from sightmark.embedded import endpoint_for
from sightmark_protocol.messages import RecognizedObject


def recognize(
    target: Annotated[str, typer.Argument(help=TARGET_HELP)],
    images: ImagesArgument,
    position: PositionOption = None,
    accuracy: Annotated[float | None, typer.Option(min=0, help="Of --position, in metres.")] = None,
    also: Annotated[
        list[str] | None, typer.Option(metavar="TARGET", help="Another service to ask as well.")
    ] = None,
    copy: CopyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say which enrolled objects are in some pictures."""
    place = position_from(position, accuracy)
    problems: set[str] = set()
    with contextlib.ExitStack() as stack:
        if copy is None:
            with ThreadPoolExecutor(1) as loader:  # both sides load their libraries at once
                loader.submit(importlib.import_module, "sightmark.client")
                target = stack.enter_context(endpoint_for(target))
        from sightmark.client import Client

        client = stack.enter_context(Client([target, *(also or ())], copy=copy))

        def report(path: Path) -> output.Report:
            objects = client.recognize(path, place)
            for problem in sorted(set(objects.problems) - problems):
                problems.add(problem)
                output.complain(problem)
            line = f"{path}: {', '.join(map(_text, objects)) or 'unknown'}"
            fields = {"objects": [found.as_json() for found in objects], "partial": objects.partial}
            return fields, [line + " (partial)" * objects.partial]

        output.report_on_pictures(images, report, as_json)


def _text(found: RecognizedObject) -> str:
    name = found.id if found.title == found.id else f"{found.title} [{found.id}]"
    return f"{name} ({found.confidence:.2f})"
