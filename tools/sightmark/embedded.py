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

# One thread answers fastest, and leaves the other cores to tracking.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


@contextlib.contextmanager
def endpoint_for(target: Target) -> Iterator[str]:
    """An endpoint as it is; for a folder, that of a child process which lasts for the block."""
    name = os.fspath(target)
    if "://" in name:
        yield name
        return
    if re.fullmatch(r"[\w.-]+:\d+", name) and not Path(name).exists():
        raise ServerUnavailableError(f"an endpoint needs its transport: write tcp://{name}")
    # The socket's folder is private to this user. Its path must stay under 107 bytes.
    parent = None if len(tempfile.gettempdir()) < 70 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="sightmark-", dir=parent) as folder:
        endpoint = f"ipc://{folder}/server"
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "sightmark_server.service", name, endpoint],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ONE_THREAD},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends the child
        ) as child:
            try:
                assert child.stdout is not None
                line = os.fsdecode(child.stdout.readline())
                if line != "\n":
                    raise ServerUnavailableError(line.strip() or "the embedded server crashed")
                yield endpoint
            finally:
                child.terminate()
