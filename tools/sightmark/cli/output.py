"""Results on standard output; progress and problems on standard error."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

_Item = TypeVar("_Item")

CatalogueArgument = Annotated[Path, typer.Argument(help="The catalogue's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
TARGET_HELP = "A catalogue folder, or a server such as tcp://host:5577."


def show(line: str) -> None:
    print(_printable(line), flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def note(line: str) -> None:
    print(_printable(line), file=sys.stderr, flush=True)


def complain(problem: object) -> None:
    note(f"sightmark: {problem}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_progress(items: Iterable[_Item], label: str, total: int | None) -> Iterable[_Item]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)


def _printable(line: str) -> str:
    """Titles and file names must not be able to steer the terminal or start a new line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
