"""Starting the console's process, and starting it again if it dies."""

import contextlib
import json
import logging
import os
import secrets
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import asdict

from sightmark.console.options import ConsoleOptions
from sightmark.embedded import child
from sightmark_protocol import extras
from sightmark_protocol.errors import ArgumentError, SightmarkError

TOKEN_VARIABLE = "SIGHTMARK_CONSOLE_TOKEN"
_LEAST_TOKEN = 8
_LOOK_EVERY_S, _RETRY_S = 0.5, 5.0
_log = logging.getLogger(__name__)


def token_to_use() -> str:
    for module in ("fastapi", "uvicorn", "segno", "cryptography"):
        extras.need("console", module)
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    if (
        len(token) < _LEAST_TOKEN
        or not (token.isascii() and token.isprintable())
        or token != token.strip()
    ):
        raise ArgumentError(f"{TOKEN_VARIABLE} needs {_LEAST_TOKEN} or more ASCII characters")
    return token


@contextlib.contextmanager
def running(options: ConsoleOptions, token: str) -> Iterator[None]:
    """It prints its own link. Only a failure of the first start is raised."""
    stopping, current = threading.Event(), contextlib.ExitStack()

    def start() -> subprocess.Popen[bytes]:
        arguments = json.dumps(asdict(options))
        return current.enter_context(child("sightmark.console", arguments, secret=token))

    def keep(process: subprocess.Popen[bytes]) -> None:
        while not stopping.wait(_LOOK_EVERY_S):
            if process.poll() is None:
                continue
            _log.error("console died", extra={"fields": {"status": process.returncode}})
            current.close()
            while not stopping.is_set():
                try:
                    process = start()
                    break
                except (SightmarkError, OSError) as error:
                    _log.error("console not restarted", extra={"fields": {"cause": str(error)}})
                    stopping.wait(_RETRY_S)

    with current:
        keeper = threading.Thread(target=keep, args=[start()], name="sightmark console")
        keeper.start()
        try:
            yield
        finally:
            stopping.set()
            keeper.join()
