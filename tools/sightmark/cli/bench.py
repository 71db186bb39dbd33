"""`bench`."""

import enum
import importlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import JsonOption

if TYPE_CHECKING:
    from sightmark.bench.table import Table


@dataclass(frozen=True)
class _Runner:
    module: str  # under `sightmark.bench`
    function: str = "run"
    needs: tuple[str, ...] = ("data",)  # the options that it cannot do without
    takes: tuple[str, ...] = ()  # those that it is given, after the data
    is_long: bool = False  # so it runs only when named


_RUNNERS = {
    "start": _Runner("sizes.start", needs=()),
    "photos": _Runner("sizes.photos", needs=()),
    "frames": _Runner("sizes.frames", needs=()),
    "catalogues": _Runner("sizes.catalogues", takes=("largest",), is_long=True),
    "traces": _Runner("sizes.traces", needs=(), is_long=True),
    "jobs": _Runner("sizes.jobs"),
    "recognition": _Runner("recognition", needs=()),
    "conditions": _Runner("conditions"),
    "confidence": _Runner("confidence"),
    "search": _Runner("search"),
    "enrolment": _Runner("enrolment"),
    "scale": _Runner("scale", takes=("largest", "work"), is_long=True),
    "crashes": _Runner("crashes", needs=(), is_long=True),
    "service": _Runner("service"),
    "endurance": _Runner("endurance", needs=(), is_long=True),
    "network": _Runner("network", needs=(), is_long=True),
    "mining": _Runner("mining"),
    "expansion": _Runner("expansion"),
    "labels": _Runner("labels"),
    "model": _Runner("model", needs=("data", "models"), takes=("models",)),
    "gate": _Runner("gate", needs=("models",), takes=("models",)),
    "cluster": _Runner("cluster", takes=("models",), is_long=True),
    "console": _Runner("console", is_long=True),
    "tracking": _Runner("tracking", "simulated", needs=()),
    "particulars": _Runner("particulars", needs=()),
    "clips": _Runner("tracking", "recorded"),
    "device": _Runner("device", needs=()),
    "recordings": _Runner("recordings"),
    "orientation": _Runner("orientation"),
}
Suite = enum.Enum("Suite", {name: name for name in _RUNNERS})  # type: ignore[misc]
_LONG = ", ".join(name for name, runner in _RUNNERS.items() if runner.is_long)


def bench(
    suites: Annotated[
        list[Suite] | None,
        typer.Argument(help=f"What to measure. Default: all that can run, but for {_LONG}."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="Real photos and clips. Default: simulated ones."
        ),
    ] = None,
    models: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="As `make models` fills it.")
    ] = None,
    largest: Annotated[
        int, typer.Option(min=2000, help="For scale and catalogues: how many pictures to end with.")
    ] = 100_000,
    work: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            help="For scale: a folder to build in, so that a stopped run can go on. "
            "It needs 35 KB a picture; delete it afterwards.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure speed, accuracy and memory, beside the peers."""
    from sightmark.process import tune_process

    given = {"data": data, "models": models, "largest": largest, "work": work}
    names = [suite.name for suite in suites or ()] or [
        name
        for name, runner in _RUNNERS.items()
        if not runner.is_long and all(map(given.get, runner.needs))
    ]
    for name in names:
        if lacking := [option for option in _RUNNERS[name].needs if given[option] is None]:
            raise typer.BadParameter(f"{name} needs --{lacking[0]}")
    if not all(map(importlib.util.find_spec, ("asmk", "imagezmq", "vqf"))):
        output.note("Some peers are left out. To have them: pip install '.[bench]' in a checkout.")
    tune_process()
    for name in names:
        output.note(f"Measuring {name} ...")
        runner = _RUNNERS[name]
        run = getattr(importlib.import_module(f"sightmark.bench.{runner.module}"), runner.function)
        for table in run(data, *map(given.get, runner.takes)):
            if as_json:
                output.show_json(vars(table))
            else:
                _show(table)


def _show(table: "Table") -> None:
    """As Markdown, which reads well in a terminal and pastes into a report."""
    for line in (f"## {table.name}", "", table.method, ""):
        output.show(line)
    if table.rows:
        cells = [list(table.rows[0])]
        cells += [
            ["-" if value is None else str(value) for value in row.values()] for row in table.rows
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        for row in cells:
            output.show("| " + " | ".join(map(str.ljust, row, widths)) + " |")
    output.show("")
