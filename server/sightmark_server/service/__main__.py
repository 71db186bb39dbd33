"""The embedded server's process: `python -m sightmark_server.service CATALOGUE ENDPOINT`.

It prints an empty line when ready, or one line saying why not. It ends when its standard input
closes, so it cannot outlive its parent.
"""

import contextlib
import sys
from pathlib import Path

from sightmark_protocol.errors import SightmarkError
from sightmark_server.service.options import ServerOptions
from sightmark_server.service.server import Server


def main(catalogue: str, endpoint: str) -> None:
    try:
        server = Server(
            Path(catalogue), ServerOptions((endpoint,), workers=1, records_devices=False)
        )
    except SightmarkError as error:
        print(error)
        return
    with contextlib.closing(server):
        print(flush=True)
        server.run(sys.stdin.fileno())


if __name__ == "__main__":
    main(*sys.argv[1:])
