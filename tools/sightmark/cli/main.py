"""The `sightmark` command."""

import logging
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from sightmark.cli import (
    annotating,
    bench,
    calibration,
    catalogue,
    doctor,
    events,
    keys,
    mining,
    models,
    output,
    recognition,
    search,
    service,
    simulation,
    traces,
    tracking,
    upkeep,
)
from sightmark_protocol import __version__
from sightmark_protocol.errors import SightmarkError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(simulation.demo)
app.command()(catalogue.add)
app.command()(catalogue.edit)
app.command()(catalogue.remove)
app.command()(catalogue.sync)
app.command("list")(catalogue.list_)
app.command()(upkeep.check)
app.command()(upkeep.backup)
app.command()(upkeep.restore)
app.command()(recognition.recognize)
app.command()(search.search)
app.command()(mining.crawl)
app.command()(mining.mine)
app.command()(mining.forget)
app.command()(annotating.annotate)
app.command()(annotating.export)
app.add_typer(models.app, name="model")
app.command()(service.serve)
app.add_typer(keys.app, name="keys")
app.command()(service.devices)
app.command()(service.copy)
app.command()(tracking.track)
app.command()(events.watch)
app.command()(doctor.doctor)
app.add_typer(calibration.app, name="calibrate")
app.command("import")(traces.import_)
app.command()(traces.report)
app.add_typer(traces.app, name="trace")
app.command()(simulation.simulate)
app.command()(bench.bench)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.show(f"sightmark {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Tell a camera what it is looking at, and keep the answer pinned to the object."""


def run() -> None:
    # These libraries would add their own lines to the one that names the problem.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # no command would use its threads
    warnings.filterwarnings("ignore", module="PIL")
    logging.basicConfig(format="sightmark: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that files get finished
    try:
        app(prog_name="sightmark")
    except SightmarkError as error:
        output.complain(error)
        sys.exit(1)
    except ModuleNotFoundError as error:
        output.complain(f"this needs the module {error.name}; run `pip install .` in a checkout")
        sys.exit(1)
    except OSError as error:
        output.complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
