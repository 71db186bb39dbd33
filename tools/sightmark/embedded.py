"""Turning a target into an endpoint, by starting the real server for a catalogue folder."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sightmark_protocol.errors import ServerUnavailableError

Target = str | os.PathLike[str]


@contextlib.contextmanager
def endpoint_for(target: Target) -> Iterator[str]:
    """An endpoint as it is; for a folder, that of a child process which lasts for the block."""
    name = os.fspath(target)
    if "://" in name:
        yield name
        return
    if re.fullmatch(r"[\w.-]+:\d+", name) and not Path(name).exists():
        raise ServerUnavailableError(f"an endpoint needs its transport: write tcp://{name}")
    with private_endpoint() as endpoint, child("sightmark_server.service", name, endpoint):
        yield endpoint


@contextlib.contextmanager
def private_endpoint() -> Iterator[str]:
    """Its folder is private to this user. Its path must stay under 107 bytes."""
    parent = None if len(tempfile.gettempdir()) < 70 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="sightmark-", dir=parent) as folder:
        yield f"ipc://{folder}/server"


@contextlib.contextmanager
def child(module: str, *arguments: str, secret: str = "") -> Iterator[subprocess.Popen[bytes]]:
    """A process that prints an empty line when ready, or why not, and ends with its input.

    `secret` is its first line of input, where other users cannot see it.
    """
    with subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the parent, which then ends the child
    ) as process:
        try:
            assert process.stdin is not None and process.stdout is not None
            if secret:
                os.write(process.stdin.fileno(), f"{secret}\n".encode())
            line = os.fsdecode(process.stdout.readline())
            if line != "\n":
                raise ServerUnavailableError(line.strip() or "the embedded server crashed")
            yield process
        finally:
            process.terminate()
