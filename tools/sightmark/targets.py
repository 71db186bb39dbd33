"""From the targets that a user names to connected services."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator, Sequence

from sightmark.embedded import Target, child, endpoint_for
from sightmark_edge.link.services import Services
from sightmark_edge.link.switchboard import Service
from sightmark_protocol.endpoints import check_endpoint
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.keys import Pairing

Targets = Target | Sequence[Target]


@contextlib.contextmanager
def connected(targets: Targets, key: str | None, copy: Target | None) -> Iterator[Services]:
    """Each target is a catalogue folder, an endpoint, or replicas' endpoints joined by commas."""
    names = [
        os.fspath(t) for t in ([targets] if isinstance(targets, str | os.PathLike) else targets)
    ]
    if not names:
        raise ArgumentError("name a catalogue's folder or a server")
    if copy is not None and "://" not in names[0]:
        raise ArgumentError("a copy is kept of a server's catalogue, not of a folder")
    pairing = Pairing.from_code(key) if key else None
    with contextlib.ExitStack() as stack:
        services: list[Service] = []
        for name in names:
            replicas = tuple(filter(None, map(str.strip, name.split(","))))
            if "://" not in name:
                replicas = (stack.enter_context(endpoint_for(name)),)
            for endpoint in replicas:
                check_endpoint(endpoint)
            local = None
            if copy is not None and not services:
                secret = pairing.code if pairing else "-"
                stack.enter_context(
                    child("sightmark.copying", name, os.fspath(copy), secret=secret)
                )
                local = stack.enter_context(endpoint_for(copy))
            services.append(Service(replicas, pairing if "://" in name else None, local))
        yield stack.enter_context(contextlib.closing(Services(services)))


def closer(owner: object, stack: contextlib.ExitStack) -> Callable[[], object]:
    """It closes the stack once, when called or when its owner goes; never in a forked child."""
    process = os.getpid()
    return weakref.finalize(owner, lambda: stack.close() if os.getpid() == process else None)
