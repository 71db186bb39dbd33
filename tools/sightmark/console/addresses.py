"""What this machine is called."""

import contextlib
import ipaddress
import socket

from sightmark.console.options import ConsoleOptions


def own_names(host: str) -> set[str]:
    name = socket.gethostname().lower()
    return {"localhost", host.lower(), name, f"{name.partition('.')[0]}.local"}


def is_address(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def reachable(host: str) -> str:
    """For a wildcard, the address on the default route."""
    if host not in ("0.0.0.0", "::"):
        return host
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))  # this only looks the route up, and sends nothing
        return probe.getsockname()[0]
    return "localhost"


def origin(options: ConsoleOptions, host: str, port: int) -> str:
    scheme = "https" if options.is_secure else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
