"""What both ends of a ZeroMQ connection need."""

import contextlib
import ipaddress
import re
import time
from collections.abc import Iterable
from typing import Any

import zmq

from sightmark_protocol.errors import ArgumentError


def check_endpoint(endpoint: str, binds: bool = False) -> None:
    """ZeroMQ would take 112160 or 5577x for some other port."""
    match = re.fullmatch(r"ipc://.+|tcp://\S+:(\d{1,5}|\*)", endpoint)
    port = match and (match[1] or "1").replace("*", "0")
    if not port or not (0 if binds else 1) <= int(port) <= 65535:
        raise ArgumentError(f"{endpoint!r} is not an endpoint such as tcp://127.0.0.1:5577")


def is_local(endpoint: str) -> bool:
    transport, _, address = endpoint.partition("://")
    return transport == "ipc" or is_loopback(address.rpartition(":")[0].strip("[]"))


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def readable(sockets: Iterable[Any], wait_s: float) -> set[Any]:
    """Of some ZeroMQ sockets and file descriptors, those that have something to read."""
    polled = [(each, zmq.POLLIN) for each in sockets]
    if wait_s and not polled:
        time.sleep(wait_s)
    return {each for each, _ in zmq.zmq_poll(polled, round(1000 * wait_s))}
