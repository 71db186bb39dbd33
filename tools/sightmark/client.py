"""Recognising single pictures through servers, blocking or with asyncio."""

import asyncio
import contextlib
from concurrent.futures import Future
from typing import Self

from sightmark.embedded import Target
from sightmark.targets import Targets, closer, connected
from sightmark_edge.link.services import Merged
from sightmark_protocol import queries
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.messages import ObjectDetails, PositionLike, RecognizedObject, StatusReply

_TIMEOUT_S = 60.0


class Recognition(list[RecognizedObject]):
    """The objects in a picture, best first."""

    def __init__(self, merged: Merged) -> None:
        super().__init__(merged.reply.objects)
        self.partial = merged.reply.partial  # a service gave no answer, so objects may be missing
        self.problems = merged.problems


class _Asker:
    def __init__(
        self,
        target: Targets,
        *,
        key: str | None = None,
        copy: Target | None = None,
        timeout_s: float | None = _TIMEOUT_S,
    ) -> None:
        """`target` is a catalogue folder, an endpoint such as `tcp://host:5577`, the endpoints of
        replicas joined by commas, or a list of those to ask at once.

        `key` is a pairing code, in place of those that `sightmark keys pair` stored. `copy` is a
        folder that mirrors the first server's catalogue, and answers while no server does.
        """
        self._timeout_s = _TIMEOUT_S if timeout_s is None else timeout_s
        self._limit(None)
        stack = contextlib.ExitStack()
        self._services = stack.enter_context(connected(target, key, copy))
        self._release = closer(self, stack)

    def close(self) -> None:
        self._release()

    def _limit(self, timeout_s: float | None) -> float:
        timeout_s = self._timeout_s if timeout_s is None else timeout_s
        if not timeout_s > 0:
            raise ArgumentError("timeout_s must be positive")
        return min(timeout_s, 1e9)

    def _ask(
        self, picture: queries.PictureLike, position: PositionLike | None, timeout_s: float | None
    ) -> Future[Merged]:
        request = queries.request_for(picture, 0, position)
        return self._services.recognize(request, self._limit(timeout_s))


class Client(_Asker):
    """Any number of threads may share one."""

    def recognize(
        self,
        picture: queries.PictureLike,
        position: PositionLike | None = None,
        *,
        timeout_s: float | None = None,
    ) -> Recognition:
        """The objects in a file, a file's bytes or an array; best first, and empty if unknown."""
        return Recognition(self._ask(picture, position, timeout_s).result())

    def details(self, object_id: str, *, timeout_s: float | None = None) -> ObjectDetails:
        """Its description, link, credit and thumbnail; cached until the revision changes."""
        return self._services.details(object_id, self._limit(timeout_s)).result()

    def status(self, *, timeout_s: float | None = None) -> list[StatusReply]:
        """Each service's name, revision and count of objects."""
        return [status.result() for status in self._services.status(self._limit(timeout_s))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Asker):
    """The same calls as `Client`'s, to be awaited. Several may be under way at once."""

    async def recognize(
        self,
        picture: queries.PictureLike,
        position: PositionLike | None = None,
        *,
        timeout_s: float | None = None,
    ) -> Recognition:
        # Reading and shrinking a picture would hold up the event loop.
        asked = await asyncio.to_thread(self._ask, picture, position, timeout_s)
        return Recognition(await asyncio.wrap_future(asked))

    async def details(self, object_id: str, *, timeout_s: float | None = None) -> ObjectDetails:
        return await asyncio.wrap_future(self._services.details(object_id, self._limit(timeout_s)))

    async def status(self, *, timeout_s: float | None = None) -> list[StatusReply]:
        asked = self._services.status(self._limit(timeout_s))
        return await asyncio.gather(*map(asyncio.wrap_future, asked))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)
