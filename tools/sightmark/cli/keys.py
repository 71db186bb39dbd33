"""`keys add`, `list`, `revoke` and `pair`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import JsonOption
from sightmark_protocol.errors import ServerUnavailableError

if TYPE_CHECKING:
    from sightmark_protocol.keys import Keyring

app = typer.Typer(no_args_is_help=True, help="Make, list and revoke keys, and pair this device.")

_EVENTS = "events"
_Owner = Annotated[
    str,
    typer.Argument(
        metavar="CATALOGUE",
        help=f"The catalogue's folder, or `{_EVENTS}` for the events that this device publishes.",
    ),
]
_Name = Annotated[str, typer.Argument(help="What to call the device.")]


@app.command()
def add(
    owner: _Owner,
    name: _Name,
    admin: Annotated[bool, typer.Option("--admin", help="Let it enrol and remove too.")] = False,
) -> None:
    """Make a key for a device, and print its pairing code."""
    pairing = _keyring(owner).add(name, "admin" if admin else "query")
    output.note("Keep this code secret; it is shown only once. On the device, run")
    output.note("`sightmark keys pair tcp://HOST:PORT` and paste it:")
    output.show(pairing.code)


@app.command("list")
def list_(owner: _Owner, as_json: JsonOption = False) -> None:
    """List the devices that have a key."""
    devices = sorted(_keyring(owner).devices().values(), key=lambda device: device.name)
    if as_json:
        for device in devices:
            output.show_json(vars(device))
    elif devices:
        output.show_columns([[device.name, device.role, device.key[:16]] for device in devices])
    else:
        output.note("No device has a key.")


@app.command()
def revoke(owner: _Owner, name: _Name) -> None:
    """Withdraw a device's key. If it is connected, it is cut off within a second."""
    _keyring(owner).revoke(name)
    output.note(f"Revoked the key of {name}.")


@app.command()
def pair(
    endpoint: Annotated[
        str, typer.Argument(help="As this device will name it. Commas join replicas.")
    ],
    code: Annotated[
        str | None, typer.Argument(help="From `keys add`. Default: read from standard input.")
    ] = None,
) -> None:
    """Store a pairing code on this device, for that endpoint."""
    from sightmark_edge.link.connection import probe
    from sightmark_protocol import keys

    if code is None and sys.stdin.isatty():
        code = typer.prompt("Pairing code", hide_input=True, err=True)
    pairing = keys.Pairing.from_code(sys.stdin.read(1000) if code is None else code)
    for replica in map(str.strip, endpoint.split(",")):
        is_connected, refusal = probe(replica, pairing)
        if refusal is not None:
            raise ServerUnavailableError(refusal)
        keys.remember(replica, pairing)
        doubt = "" if is_connected else " Nothing answers there now, so the code is untested."
        output.note(f"Paired with {replica}.{doubt}")


def _keyring(owner: str) -> "Keyring":
    from sightmark_protocol import keys

    if owner == _EVENTS:
        return keys.Keyring(keys.device_folder())
    from sightmark_server.catalogue.database import Database

    Database(Path(owner)).close()
    return keys.Keyring(Path(owner))
