"""`serve`, `devices` and `copy`."""

import contextlib
import dataclasses
import datetime
import logging
import os
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from sightmark.cli import output
from sightmark.cli.arguments import AllowOption, CatalogueArgument, ClusterOption, JsonOption
from sightmark_protocol.messages import DEFAULT_ENDPOINT


def serve(
    catalogue: CatalogueArgument,
    bind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ENDPOINT",
            help=f"Where to listen; may be repeated. Default: {DEFAULT_ENDPOINT}. "
            "Off loopback, only paired devices get in.",
        ),
    ] = None,
    always_keys: Annotated[
        bool, typer.Option("--always-keys", help="Ask for keys on loopback too.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Default: one for each core.")
    ] = None,
    imagezmq: Annotated[
        str | None, typer.Option(metavar="ENDPOINT", help="Also answer imagezmq senders here.")
    ] = None,
    allow: AllowOption = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT", help="Serve Prometheus metrics; on loopback by default."
        ),
    ] = None,
    log_requests: Annotated[
        bool, typer.Option("--log-requests", help="Log a line for every request.")
    ] = False,
    save_queries: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep each query frame and its answer.")
    ] = None,
    cluster: ClusterOption = None,
    console: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT",
            help="Serve the web console and HTTP API; on loopback by default, else over HTTPS.",
        ),
    ] = None,
    certificate: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For --console, as PEM. Default: our own."),
    ] = None,
    certificate_key: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="If it is in a file apart.")
    ] = None,
) -> None:
    """Run the recognition server."""
    from sightmark.console import launching
    from sightmark.console.options import ConsoleOptions
    from sightmark.embedded import private_endpoint
    from sightmark_server.catalogue.database import Database
    from sightmark_server.service import logs
    from sightmark_server.service.options import ServerOptions
    from sightmark_server.service.server import Server

    if allow and imagezmq is None:
        raise typer.BadParameter(
            "--allow is for --imagezmq; other devices are let in by their keys"
        )
    if (certificate and not console) or (certificate_key and not certificate):
        raise typer.BadParameter("--certificate needs --console, and --certificate-key needs it")
    place = None if console is None else _address(console, "--console")
    token = launching.token_to_use() if place else ""
    options = ServerOptions(
        tuple(bind or [DEFAULT_ENDPOINT]), workers, always_keys, imagezmq, tuple(allow or ()),
        None if metrics is None else _address(metrics, "--metrics"), save_queries, cluster,
    )  # fmt: skip
    logs.write_json_lines(logging.DEBUG if log_requests else logging.INFO)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        if place is not None:  # its user may have no terminal to add a first picture from
            Database(catalogue, create=True).close()
            options = dataclasses.replace(options, private=stack.enter_context(private_endpoint()))
        server = stack.enter_context(contextlib.closing(Server(catalogue, options)))
        stopped, stop = os.pipe()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: os.write(stop, b"!"))
        count = server.status(0).objects
        for listener in (each for each in server.listeners if each is not server.private):
            what = (
                "imagezmq senders"
                if listener is server.imagezmq
                else output.counted(count, "object")
            )
            advice = "" if count else "; the catalogue is empty until `sightmark add`"
            if listener.keyring is not None:
                paired = output.counted(len(listener.keyring.devices()), "paired device")
                advice += f"; encrypted, for {paired} (see `sightmark keys add`)"
            elif listener is server.imagezmq:
                advice += "; without keys"
            output.note(f"Serving {what} on {listener.endpoint}{advice}")
        if server.metrics is not None:
            output.note(f"Serving metrics on {server.metrics.url}")
        if place is not None:
            files = (str(path) if path else None for path in (certificate, certificate_key))
            own = ConsoleOptions(str(catalogue), str(options.private), *place, *files)
            stack.enter_context(launching.running(own, token))
        server.run(stopped)


def devices(catalogue: CatalogueArgument, as_json: JsonOption = False) -> None:
    """List the paired devices, and how each was when last seen."""
    from sightmark_server.catalogue.database import Database
    from sightmark_server.service.devices import list_devices

    Database(catalogue).close()
    listed = list_devices(catalogue)
    if as_json:
        for device in listed:
            output.show_json(device)
    elif listed:
        header = ["name", "role", "last seen", "version", "camera", "IMU", "fps", "temp", "free"]
        output.show_columns([header, *map(_cells, listed)])
    else:
        output.note(f"No device is paired; see `sightmark keys add {catalogue} NAME`.")


def copy(
    target: Annotated[str, typer.Argument(help="A server such as tcp://host:5577.")],
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier copy.")],
) -> None:
    """Mirror a server's catalogue, for use without a network."""
    from sightmark.copying import Copy
    from sightmark.process import tune_process
    from sightmark.targets import connected

    if "://" not in target:
        raise typer.BadParameter("the server comes first, as in tcp://host:5577")
    tune_process()
    with connected(target, None, None) as services, contextlib.closing(Copy(folder)) as mirror:
        done = mirror.update(services, output.watcher("Copying"))
    failed = [result for result in done.pictures if result.status == "failed"]
    for result in failed:
        output.complain(f"{result.id}: {result.reason}")
    output.note(f"Objects: {done.summary}.")
    raise typer.Exit(bool(failed))


def _address(text: str, option: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise typer.BadParameter(f"{option} takes a port, or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _cells(device: dict[str, Any]) -> list[str]:
    def shown(name: str, form: str = "{}", unit: float | None = None) -> str:
        value = device[name]
        return "-" if value is None else form.format(value / unit if unit else value)

    seen = "never"
    if device["last_seen"]:
        since = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(
            device["last_seen"]
        )
        seen = f"{datetime.timedelta(seconds=max(round(since.total_seconds()), 0))} ago"
    return [
        device["name"], device["role"], seen, shown("version"), shown("camera"), shown("imu"),
        shown("frames_per_second", "{:.0f}"), shown("temperature_c", "{:.0f} C"),
        shown("free_disk_bytes", "{:.1f} GB", 1e9),
    ]  # fmt: skip
