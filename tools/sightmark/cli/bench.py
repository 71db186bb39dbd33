"""`bench`."""

import enum
import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import JsonOption

if TYPE_CHECKING:
    from sightmark.bench.table import Table


class Suite(enum.Enum):
    RECOGNITION = "recognition"
    CONDITIONS = "conditions"
    CONFIDENCE = "confidence"
    SEARCH = "search"
    ENROLMENT = "enrolment"
    SCALE = "scale"
    CRASHES = "crashes"
    SERVICE = "service"
    ENDURANCE = "endurance"
    NETWORK = "network"
    MINING = "mining"
    EXPANSION = "expansion"
    LABELS = "labels"
    MODEL = "model"
    GATE = "gate"
    CLUSTER = "cluster"
    CONSOLE = "console"
    TRACKING = "tracking"
    PARTICULARS = "particulars"
    CLIPS = "clips"
    DEVICE = "device"
    RECORDINGS = "recordings"
    ORIENTATION = "orientation"


_NEED_DATA = set(Suite) - {
    Suite.RECOGNITION,
    Suite.CRASHES,
    Suite.ENDURANCE,
    Suite.NETWORK,
    Suite.TRACKING,
    Suite.PARTICULARS,
    Suite.DEVICE,
    Suite.GATE,
}
_NEED_MODELS = {Suite.MODEL, Suite.GATE}

_ON_REQUEST = {
    Suite.SCALE,
    Suite.CRASHES,
    Suite.ENDURANCE,
    Suite.NETWORK,
    Suite.CLUSTER,
    Suite.CONSOLE,
}


def bench(
    suites: Annotated[
        list[Suite] | None,
        typer.Argument(
            help="What to measure. Default: all that can run, but for scale, crashes, "
            "endurance, network, cluster and console."
        ),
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
        int, typer.Option(min=2000, help="For scale: how many pictures to end with.")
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
    """Measure speed and accuracy beside the peers, on one core."""
    from sightmark.bench import (
        cluster,
        conditions,
        confidence,
        console,
        crashes,
        device,
        endurance,
        enrolment,
        expansion,
        gate,
        labels,
        mining,
        model,
        network,
        orientation,
        particulars,
        recognition,
        recordings,
        scale,
        search,
        service,
        tracking,
    )
    from sightmark.process import tune_process

    runners: dict[Suite, Callable[[Path | None], Iterator[Table]]] = {
        Suite.RECOGNITION: recognition.run,
        Suite.CONDITIONS: conditions.run,
        Suite.CONFIDENCE: confidence.run,
        Suite.SEARCH: search.run,
        Suite.ENROLMENT: enrolment.run,
        Suite.SCALE: lambda folder: scale.run(folder, largest, work),
        Suite.CRASHES: crashes.run,
        Suite.SERVICE: service.run,
        Suite.ENDURANCE: endurance.run,
        Suite.NETWORK: network.run,
        Suite.MINING: mining.run,
        Suite.EXPANSION: expansion.run,
        Suite.LABELS: labels.run,
        Suite.MODEL: lambda folder: model.run(folder, models),
        Suite.GATE: lambda folder: gate.run(folder, models),
        Suite.CLUSTER: lambda folder: cluster.run(folder, models),
        Suite.CONSOLE: console.run,
        Suite.TRACKING: tracking.simulated,
        Suite.PARTICULARS: particulars.run,
        Suite.CLIPS: tracking.recorded,
        Suite.DEVICE: device.run,
        Suite.RECORDINGS: recordings.run,
        Suite.ORIENTATION: orientation.run,
    }
    if data is None and (lacking := _NEED_DATA.intersection(suites or ())):
        raise typer.BadParameter(f"{', '.join(suite.value for suite in lacking)} needs --data")
    if models is None and (lacking := _NEED_MODELS.intersection(suites or ())):
        raise typer.BadParameter(f"{', '.join(suite.value for suite in lacking)} needs --models")
    if not all(map(importlib.util.find_spec, ("asmk", "imagezmq", "vqf"))):
        output.note("Some peers are left out. To have them: pip install '.[bench]' in a checkout.")
    tune_process()
    usual = [s for s in Suite if s not in _ON_REQUEST and (data or s not in _NEED_DATA)]
    usual = [suite for suite in usual if models or suite not in _NEED_MODELS]
    for suite in suites or usual:
        output.note(f"Measuring {suite.value} ...")
        for table in runners[suite](data):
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
