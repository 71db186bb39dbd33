"""Several services asked as one. Every method returns at once, with a future."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sightmark_edge.link.switchboard import Answer, Service, Switchboard
from sightmark_protocol import geometry
from sightmark_protocol.errors import ProtocolError, SightmarkError
from sightmark_protocol.messages import (
    DetailsReply,
    DetailsRequest,
    DeviceReport,
    ErrorCode,
    ObjectDetails,
    RecognizedObject,
    RecognizeReply,
    RecognizeRequest,
    Reply,
    Request,
    StatusReply,
    StatusRequest,
    expect,
)

_Result = TypeVar("_Result")
_REMEMBERED_IDS = 4096
_CACHED_DETAILS = 256
_FRESH_REVISION_S = 1.0
_SAME_PLACE = 0.5


@dataclass(frozen=True)
class Merged:
    reply: RecognizeReply  # its revision is the sum of the services'
    problems: tuple[str, ...]  # of the services that gave nothing, or were stood in for


class Services:
    def __init__(self, services: Sequence[Service]) -> None:
        self._services = services
        self._board = Switchboard(services)
        self._origins: dict[str, Service] = {}  # the least recently recognised first
        # Which server answered and at what revision, and when that was last heard.
        self._states: dict[Service, tuple[object, float]] = {}
        self._details: dict[tuple[Service, str], tuple[object, ObjectDetails]] = {}
        self.changes = 0  # of those states

    def recognize(
        self, request: RecognizeRequest, timeout_s: float, result: Future[Merged] | None = None
    ) -> Future[Merged]:
        timed = dataclasses.replace(request, deadline_ms=1000 * timeout_s)
        calls = [
            self._board.call(each, timed, timeout_s, not request.live) for each in self._services
        ]
        return _when_all(calls, functools.partial(self._merge, request), result)

    def status(
        self, timeout_s: float, device: DeviceReport | None = None
    ) -> list[Future[StatusReply]]:
        """Of each service. With a report, every replica is told, and none is waited for."""
        if device is not None:
            for service in self._services:
                for spare in service.replicas[1:]:
                    self._board.call(Service((spare,)), StatusRequest(0, device), timeout_s, False)
        return [self._status(service, timeout_s, device) for service in self._services]

    def details(self, object_id: str, timeout_s: float) -> Future[ObjectDetails]:
        """From the service that recognised it, or else from the first that has it."""
        origin = self._origins.get(object_id)
        asked = [origin] if origin else self._services
        return _when_all([self._details_from(s, object_id, timeout_s) for s in asked], _first_found)

    def ask(self, request: Request, timeout_s: float) -> Future[Reply]:
        """The first service alone."""
        call = self._board.call(self._services[0], request, timeout_s)
        return _when_all([call], lambda _: call.result().reply)

    def close(self) -> None:
        self._board.loop.close()

    def _status(
        self, service: Service, timeout_s: float, device: DeviceReport | None = None
    ) -> Future[StatusReply]:
        call = self._board.call(service, StatusRequest(0, device), timeout_s, device is None)
        return _when_all([call], lambda _: self._heard(service, StatusReply, call.result()))

    def _details_from(self, service: Service, object_id: str, timeout_s: float) -> Future[Any]:
        key, result = (service, object_id), Future[ObjectDetails]()
        result.set_running_or_notify_cancel()
        cached = self._details.get(key)

        def keep(calls: Sequence[Future[Answer]]) -> ObjectDetails:
            reply = self._heard(service, DetailsReply, calls[0].result())
            if not calls[0].result().stand_in:
                _remember(
                    self._details, key, (self._states[service][0], reply.object), _CACHED_DETAILS
                )
            return reply.object

        def fetch_unless_cached(_: object = None) -> None:
            # If the server is away, its last revision stands, and so does what was cached.
            if cached and cached[0] == self._states[service][0]:
                result.set_result(cached[1])
            else:
                call = self._board.call(service, DetailsRequest(0, object_id), timeout_s)
                _when_all([call], keep, result)

        if cached and time.monotonic() - self._states[service][1] > _FRESH_REVISION_S:
            check = self._board.call(service, StatusRequest(0), min(timeout_s, 1.0), False)
            heard = _when_all([check], lambda _: self._heard(service, StatusReply, check.result()))
            heard.add_done_callback(fetch_unless_cached)
        else:
            fetch_unless_cached()
        return result

    def _heard(self, service: Service, kind: Any, answer: Answer) -> Any:
        reply = expect(kind, answer.reply)
        if not answer.stand_in:
            state, old = (answer.server, reply.revision), self._states.get(service)
            self.changes += old is not None and old[0] != state
            self._states[service] = state, time.monotonic()
        return reply

    def _merge(self, request: RecognizeRequest, calls: Sequence[Future[Answer]]) -> Merged:
        replies: list[RecognizeReply] = []
        errors: list[SightmarkError] = []
        problems, removed = [], []
        for service, call in zip(self._services, calls, strict=True):
            try:
                replies.append(reply := self._heard(service, RecognizeReply, call.result()))
            except SightmarkError as error:
                errors.append(error)
                problems.append(str(error))
                continue
            if cause := call.result().stand_in:  # it may just not have an object yet
                problems.append(f"using the local copy: {cause}")
            else:
                removed += [name for name in reply.removed if self._origins.get(name) == service]
            for found in reply.objects:
                _remember(self._origins, found.id, service, _REMEMBERED_IDS)
        if not replies:
            raise errors[0]
        merged = RecognizeReply(
            request.request_id,
            request.frame_id,
            " + ".join(reply.service for reply in replies),
            sum(reply.revision for reply in replies),
            _best_first([found for reply in replies for found in reply.objects], len(replies) > 1),
            partial=bool(errors) or any(reply.partial for reply in replies),
            removed=tuple(removed),
        )
        return Merged(merged, tuple(problems))


def _best_first(objects: list[RecognizedObject], may_repeat: bool) -> tuple[RecognizedObject, ...]:
    """An object that two services both hold is given once."""
    kept: list[RecognizedObject] = []
    for found in sorted(objects, key=lambda found: -found.confidence):
        outlines = (np.array(old.corners) for old in kept if may_repeat and old.id == found.id)
        if not any(
            geometry.overlap(old, np.array(found.corners)) > _SAME_PLACE for old in outlines
        ):
            kept.append(found)
    return tuple(kept)


def _first_found(futures: Sequence[Future[ObjectDetails]]) -> ObjectDetails:
    """An error other than "not found" comes before that one: its service may have the object."""

    def rank(future: Future[ObjectDetails]) -> int:
        error = future.exception()
        return bool(error) + (
            isinstance(error, ProtocolError) and error.code == ErrorCode.NOT_FOUND
        )

    return min(futures, key=rank).result()


def _remember(memory: dict[Any, Any], key: Any, value: Any, size: int) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > size:
        del memory[next(iter(memory))]


def _when_all(
    futures: Sequence[Future[Any]],
    combine: Callable[[Sequence[Future[Any]]], _Result],
    result: Future[_Result] | None = None,
) -> Future[_Result]:
    combined: Future[_Result] = result or Future()
    if result is None:
        combined.set_running_or_notify_cancel()  # so that a caller's cancelling cannot race with us
    left = iter(range(len(futures) - 1, -1, -1))

    def count(_: object) -> None:
        if next(left) == 0:
            try:
                combined.set_result(combine(futures))
            except Exception as error:
                combined.set_exception(error)

    for future in futures:
        future.add_done_callback(count)
    return combined
