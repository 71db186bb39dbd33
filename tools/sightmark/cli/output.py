"""Results on standard output; progress and problems on standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import typer

from sightmark_protocol.errors import PictureError

_Item = TypeVar("_Item")

Report = tuple[dict[str, Any], list[str]]  # JSON fields, and lines for people


def show(line: str) -> None:
    print(_printable(line), flush=True)


def show_columns(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  ".join(map(str.ljust, row, widths)).rstrip())


def show_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def note(line: str) -> None:
    print(_printable(line), file=sys.stderr, flush=True)


def complain(problem: object) -> None:
    note(f"sightmark: {problem}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_progress(items: Iterable[_Item], label: str, total: int | None) -> Iterable[_Item]:
    if not sys.stderr.isatty() or total == 0:
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)


def watcher(label: str) -> Callable[[Iterable[_Item], int], Iterable[_Item]]:
    """For the library's `watch` arguments."""
    return lambda items, total: with_progress(items, label, total)


def report_on_pictures(paths: list[Path], report: Callable[[Path], Report], as_json: bool) -> None:
    """Go through picture files. A bad one is named and makes the exit 1, but the rest go on."""
    from sightmark_protocol import picture_files

    has_failed = False
    for path in picture_files.find_pictures(paths):
        started = time.perf_counter()
        try:
            fields, lines = report(path)
        except PictureError as error:
            complain(f"{path}: {error}")
            has_failed = True
            continue
        ms = round(1000 * (time.perf_counter() - started), 2)
        if as_json:
            show_json({"image": str(path), "ms": ms, **fields})
        else:
            for line in lines:
                show(line)
    raise typer.Exit(has_failed)


def _printable(line: str) -> str:
    """Titles and file names must not be able to steer the terminal or start a new line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
