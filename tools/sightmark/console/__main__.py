"""The console's process: `python -m sightmark.console OPTIONS`, with its token on standard input.

It prints an empty line when ready, or one line saying why not, and ends when its input closes.
"""

import contextlib
import json
import os
import socket
import sys
import threading
import urllib.parse

import uvicorn

from sightmark.console import addresses, certificate
from sightmark.console.app import make_app
from sightmark.console.options import ConsoleOptions
from sightmark.console.parts import Parts
from sightmark.console.phone import MAX_MESSAGE_BYTES
from sightmark.process import tune_process
from sightmark_protocol.errors import SightmarkError


def main(options: ConsoleOptions, token: str) -> None:
    tune_process()
    with contextlib.ExitStack() as stack:
        try:
            listener = stack.enter_context(_listening(options))
            files = certificate.files_for(options)
            names = addresses.own_names(options.host) | certificate.names_in(files[0])
            parts = stack.enter_context(contextlib.closing(Parts(options, token)))
        except SightmarkError as error:
            return print(error)
        settings = uvicorn.Config(
            make_app(parts, names),
            ssl_certfile=files[0],
            ssl_keyfile=files[1],
            log_level="error",  # a request's line would hold the token
            proxy_headers=False,
            server_header=False,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=3,
        )
        server = uvicorn.Server(settings)

        def stop_with_parent() -> None:
            os.read(sys.stdin.fileno(), 1)
            server.should_exit = True

        threading.Thread(target=stop_with_parent, daemon=True).start()
        origin = addresses.origin(
            options, addresses.reachable(options.host), listener.getsockname()[1]
        )
        print(
            f"Serving the console on {origin}/?token={urllib.parse.quote(token, safe='')}",
            file=sys.stderr,
        )
        print(flush=True)
        server.run([listener])


def _listening(options: ConsoleOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise SightmarkError(f"cannot listen on {options.host}:{options.port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


if __name__ == "__main__":
    main(ConsoleOptions(**json.loads(sys.argv[1])), sys.stdin.readline().strip())
