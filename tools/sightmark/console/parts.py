"""What the console's pages share."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from sightmark.client import AsyncClient
from sightmark.console.options import ConsoleOptions
from sightmark.console.tokens import Tokens
from sightmark_server.catalogue.browsing import Browser
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader
from sightmark_server.catalogue.writer import Writer


class Parts:
    def __init__(self, options: ConsoleOptions, token: str) -> None:
        self.options, self.tokens = options, Tokens(token)
        self.folder = Path(options.catalogue)
        self.database = Database(self.folder)
        self.browser = Browser(self.database)
        self.reader = Reader(Database(self.folder))  # its own, so a photo holds up no page
        self.client = AsyncClient(options.server)
        self.phones = 0
        self._writer, self._turn = Writer(self.folder), threading.Lock()

    @contextlib.contextmanager
    def writer(self) -> Iterator[Writer]:
        with self._turn:
            yield self._writer

    def close(self) -> None:
        self.client.close()
        self._writer.close()
        self.database.close()


async def _of(request: HTTPConnection) -> Parts:
    return request.app.state.parts


Shared = Annotated[Parts, Depends(_of)]
