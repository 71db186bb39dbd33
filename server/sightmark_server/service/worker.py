"""A worker's process: `python -m sightmark_server.service.worker PIPE CATALOGUE SAVED SHARDS`.

A job is two messages: an imagezmq header, or nothing for our own protocol; then the request. Its
answer is two as well: "ok" or an error's code; then the reply. It ends when the pipe closes.
"""

import contextlib
import dataclasses
import functools
import json
import logging
import signal
import sys
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

from sightmark_protocol import imagezmq, queries, wire
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.memory import keep_freed_memory
from sightmark_protocol.messages import (
    Edit,
    ErrorCode,
    ErrorReply,
    Query,
    RecognizeReply,
    RecognizeRequest,
    Reply,
    expect,
)
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader
from sightmark_server.catalogue.writer import Writer
from sightmark_server.cluster.shards import Shards
from sightmark_server.service import logs
from sightmark_server.service.editing import apply_edit
from sightmark_server.service.handler import Handler
from sightmark_server.service.saving import QuerySaver
from sightmark_server.service.warm_up import warm_up

_STUCK_S = 60
_log = logging.getLogger("sightmark_server.service.worker")


class _Answerer:
    def __init__(self, catalogue: Path, saved_queries: Path | None, shards: Path | None) -> None:
        self._catalogue = catalogue
        self._shards = None if shards is None else Shards(shards)
        self._reader = Reader(Database(catalogue), self._shards.of if self._shards else None)
        self._handler = Handler(self._reader)
        self._saver = saved_queries and QuerySaver(saved_queries)
        self._catch_up()
        warm_up()

    @functools.cached_property
    def _writer(self) -> Writer:
        return Writer(self._catalogue)

    def own(self, data: bytes) -> tuple[str, bytes]:
        request = wire.decode(data)
        assert isinstance(request, Query | Edit)
        reply = self._reply(request)
        return reply.code if isinstance(reply, ErrorReply) else "ok", wire.encode(reply)

    def imagezmq(self, header: bytes, buffer: bytes) -> tuple[str, bytes]:
        started, name = time.perf_counter(), imagezmq.text_of(header)
        try:
            picture = imagezmq.picture_of(header, buffer)
            reply = expect(RecognizeReply, self._reply(queries.request_for(picture, 0, None)))
        except SightmarkError as error:
            answer = {"image": name, "error": str(error)}
            return getattr(error, "code", ErrorCode.BAD_PICTURE), json.dumps(answer).encode()
        ms = round(1000 * (time.perf_counter() - started), 2)
        objects = [found.as_json() for found in reply.objects]
        return "ok", json.dumps(
            {"image": name, "ms": ms, "objects": objects, "partial": reply.partial}
        ).encode()

    def _reply(self, request: Query | Edit) -> Reply:
        try:
            if isinstance(request, Edit):
                return apply_edit(self._writer, request)
            self._catch_up()
            signal.alarm(_STUCK_S)  # it ends this process even inside native code
            if self._shards is not None:
                self._shards.begin()
            reply = self._handler.answer(request)
            if self._shards and isinstance(reply, RecognizeReply):
                reply = dataclasses.replace(reply, partial=self._shards.is_partial)
            if self._saver and isinstance(request, RecognizeRequest):
                self._saver.save(request, reply)
            return reply
        except SightmarkError as error:
            return ErrorReply(request.request_id, ErrorCode.INTERNAL, str(error))
        except Exception:  # one request must not cost every other device a worker
            _log.exception("request failed")
            return ErrorReply(request.request_id, ErrorCode.INTERNAL, "see the server's log")
        finally:
            signal.alarm(0)

    def _catch_up(self) -> None:
        """This may rebuild the index, which takes as long as it takes."""
        with self._reader.snapshot():
            pass


def main(descriptor: str, catalogue: str, saved_queries: str, shards: str) -> None:
    """The last two may be empty."""
    keep_freed_memory()
    logs.write_json_lines(logging.WARNING)
    warnings.filterwarnings("ignore", module="PIL")
    with Connection(int(descriptor)) as pipe, contextlib.suppress(EOFError, ConnectionError):
        try:
            answerer = _Answerer(
                Path(catalogue), *(Path(n) if n else None for n in (saved_queries, shards))
            )
        except SightmarkError as error:
            pipe.send_bytes(str(error).encode(errors="surrogateescape"))
            return
        pipe.send_bytes(b"")
        while True:
            header, data = pipe.recv_bytes(), pipe.recv_bytes()
            outcome, answer = answerer.imagezmq(header, data) if header else answerer.own(data)
            pipe.send_bytes(outcome.encode())
            pipe.send_bytes(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
