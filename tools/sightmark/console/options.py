"""How a console is set up, and starting one."""

import contextlib
import ipaddress
import json
import os
import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from sightmark.embedded import child
from sightmark_protocol import extras
from sightmark_protocol.errors import ArgumentError

TOKEN_VARIABLE = "SIGHTMARK_CONSOLE_TOKEN"
_LEAST_TOKEN = 8


@dataclass(frozen=True)
class ConsoleOptions:
    catalogue: str
    server: str  # an endpoint that asks for no key
    host: str
    port: int
    certificate: str | None = None
    key: str | None = None  # unless the certificate's file has it

    @property
    def is_secure(self) -> bool:
        return self.certificate is not None or not is_loopback(self.host)


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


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
    """It prints its own link."""
    with child("sightmark.console", json.dumps(asdict(options)), secret=token):
        yield
