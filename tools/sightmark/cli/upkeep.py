"""`check`, `backup` and `restore`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import CatalogueArgument, ClusterOption, JsonOption

_BackupArgument = Annotated[Path, typer.Argument(help="The backup, a ZIP file.")]


def check(
    catalogue: CatalogueArgument, cluster: ClusterOption = None, as_json: JsonOption = False
) -> None:
    """Find damage in a catalogue, and mend what can be rebuilt."""
    from sightmark.process import tune_process
    from sightmark_server.catalogue.check import check
    from sightmark_server.catalogue.database import Database
    from sightmark_server.cluster.mapping import working_on

    tune_process()
    with contextlib.closing(Database(catalogue)) as database, working_on(cluster, database):
        report = check(database, output.watcher("Checking"))
    if as_json:
        output.show_json(vars(report))
    for line in report.mended:
        output.note(f"Mended: {line}.")
    for problem in report.problems:
        output.complain(problem)
    if not report.problems:
        output.note(f"{catalogue} is sound, with {output.counted(report.pictures, 'picture')}.")
    raise typer.Exit(bool(report.problems))


def backup(catalogue: CatalogueArgument, file: _BackupArgument) -> None:
    """Write a catalogue to one file. Servers and writers may go on meanwhile."""
    from sightmark_server.catalogue.backup import back_up
    from sightmark_server.catalogue.database import Database

    with contextlib.closing(Database(catalogue)) as database:
        count = back_up(database, file, output.watcher("Copying"))
    output.note(f"Wrote {output.counted(count, 'picture')} to {file}.")


def restore(
    file: _BackupArgument,
    catalogue: Annotated[Path, typer.Argument(help="A new or empty folder.")],
) -> None:
    """Unpack a backup into a new catalogue."""
    from sightmark_server.catalogue.backup import restore

    restore(file, catalogue, output.watcher("Restoring"))
    output.note(f"Restored {file} to {catalogue}.")
