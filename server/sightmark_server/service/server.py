"""The server's one loop: it takes requests, hands them to workers, and sends the answers back."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import zmq

from sightmark_protocol import limits, wire
from sightmark_protocol.endpoints import readable
from sightmark_protocol.errors import CatalogueError, ProtocolError
from sightmark_protocol.keys import Keyring
from sightmark_protocol.listener import Access, Listener
from sightmark_protocol.memory import MemoryWatch
from sightmark_protocol.messages import Edit, ErrorCode, StatusReply, StatusRequest
from sightmark_protocol.watchdog import Watchdog
from sightmark_server import parallel
from sightmark_server.catalogue.database import Database
from sightmark_server.cluster.placing import placed_shards
from sightmark_server.service.devices import Sightings
from sightmark_server.service.fairness import FairQueue, Refusal
from sightmark_server.service.intake import Ticket
from sightmark_server.service.options import ServerOptions
from sightmark_server.service.pool import Pool, Worker

_TICK_S = 0.1
_MESSAGES_AT_ONCE = 32  # then idle workers get their turn
_STOPPING_S = 5.0
_REPLIES_PER_PEER = 300  # more than it may have waiting
_log = logging.getLogger(__name__)


class Server:
    """Bound and ready to answer once constructed."""

    def __init__(self, catalogue: Path, options: ServerOptions) -> None:
        self._queries: FairQueue[Ticket] = FairQueue()
        self._edits: FairQueue[Ticket] = FairQueue()
        self._status = StatusReply(0, "", 0, 0)
        self._state: object = None  # of the catalogue, when the status was counted
        self._is_stopping = False
        with contextlib.ExitStack() as stack:
            self._database = stack.enter_context(contextlib.closing(Database(catalogue)))
            self.status(0)
            self._listen(catalogue, options, stack)
            if options.saved_queries is not None:
                options.saved_queries.mkdir(0o700, parents=True, exist_ok=True)
            shards = None
            if options.cluster is not None:
                shards = stack.enter_context(placed_shards(options.cluster, catalogue))
            arguments = [str(path or "") for path in (catalogue, options.saved_queries, shards)]
            self.pool: Pool[Ticket] = Pool(options.workers or parallel.core_count(), arguments)
            # A change may wait long for the writers' lock. Its worker starts with the first one.
            self._editors: Pool[Ticket] = Pool(0, arguments)
            for pool in (self.pool, self._editors):
                stack.callback(pool.close)
            self._sightings = None
            if options.records_devices:
                self._sightings = Sightings(catalogue, options.endpoints[0])
                stack.callback(self._sightings.close)
            self.metrics = None
            if options.metrics is not None:
                from sightmark_server.service.metrics import Metrics

                self.metrics = Metrics(*options.metrics, self._gauges())
                stack.callback(self.metrics.close)
            self.pool.start()
            self._memory = MemoryWatch()
            self._resources = stack.pop_all()

    def run(self, stop_descriptor: int) -> None:
        """Answer requests until the descriptor is readable or closed; then finish those begun."""
        tended_s, watchdog = 0.0, Watchdog()
        while not self._turn([stop_descriptor]):
            if time.monotonic() - tended_s > _TICK_S:
                tended_s = time.monotonic()
                self._tend()
                watchdog.ping()
        self._is_stopping = True
        for queue in (self._queries, self._edits):
            self._refuse(queue.refuse_all("it is stopping"))
        deadline = time.monotonic() + _STOPPING_S
        while time.monotonic() < deadline and any(w.job for _, w in self._workers()):
            self._turn([])

    def status(self, request_id: int) -> StatusReply:
        database = self._database
        with database.reading():
            if (state := (database.identity, database.revision())) != self._state:
                self._state, revision = state, state[1]
                count = database.value("SELECT count(*) FROM objects")
                self._status = StatusReply(0, database.name, revision, count)
        return dataclasses.replace(self._status, request_id=request_id)

    def close(self) -> None:
        self._resources.close()

    def _listen(self, catalogue: Path, options: ServerOptions, stack: contextlib.ExitStack) -> None:
        def listener(endpoint: str, access: Access, max_bytes: int) -> Listener:
            made = Listener(
                zmq.ROUTER, endpoint, access, max_bytes, [(zmq.SNDHWM, _REPLIES_PER_PEER)]
            )
            stack.callback(made.close, linger_ms=500)
            return made

        access = Access(Keyring(catalogue), options.always_keys)
        self.listeners = [listener(e, access, limits.MAX_MESSAGE_BYTES) for e in options.endpoints]
        self.private = None
        if options.private is not None:
            self.private = listener(options.private, Access(), limits.MAX_MESSAGE_BYTES)
            self.listeners.append(self.private)
        self.imagezmq = None
        if options.imagezmq is not None:
            access = Access(networks=options.allowed)
            self.imagezmq = listener(options.imagezmq, access, limits.MAX_IMAGEZMQ_BYTES)
            self.listeners.append(self.imagezmq)

    def _workers(self) -> list[tuple[Pool[Ticket], Worker[Ticket]]]:
        return [(pool, worker) for pool in (self.pool, self._editors) for worker in pool.workers]

    def _turn(self, descriptors: list[int]) -> bool:
        """Wait a little, and deal with what has come. Returns whether a descriptor is readable."""
        workers = {worker.pipe.fileno(): (pool, worker) for pool, worker in self._workers()}
        sockets = [*(listener.socket for listener in self.listeners), *workers, *descriptors]
        ready = readable(sockets, _TICK_S)
        for descriptor in workers.keys() & ready:
            pool, worker = workers[descriptor]
            ticket, answer = pool.collect(worker)
            if ticket is not None and answer is not None:
                self._answer(ticket, answer[0].decode(), answer[1])
            elif ticket is not None:
                self._fail(ticket, ErrorCode.INTERNAL, "the worker died on this request")
        for listener in self.listeners:
            for _ in range(_MESSAGES_AT_ONCE if listener.socket in ready else 0):
                if (received := listener.receive()) is None:
                    break
                self._admit(
                    Ticket.of(listener, received, listener is self.imagezmq, time.monotonic())
                )
        for queue, pool in ((self._queries, self.pool), (self._edits, self._editors)):
            while queue.count and (idle := pool.idle()) is not None:
                job, refusals = queue.next(time.monotonic())
                self._refuse(refusals)
                if job is not None and not job.payload.is_revoked:
                    idle.give(job.payload, job.payload.parts)
        return any(descriptor in ready for descriptor in descriptors)

    def _admit(self, ticket: Ticket) -> None:
        try:
            request = ticket.request()
            if self._sightings is not None:
                report = request.device if isinstance(request, StatusRequest) else None
                self._sightings.note(ticket.device, report, ticket.envelope[0])
            if self._is_stopping:
                self._fail(ticket, ErrorCode.BUSY, "the server is busy: it is stopping")
            elif isinstance(request, StatusRequest):
                self._answer(ticket, "ok", wire.encode(self.status(request.request_id)))
            elif isinstance(request, Edit):
                self._editors.size = 1
                self._refuse(self._edits.put(ticket.job(request)))
            else:
                self._refuse(self._queries.put(ticket.job(request)))
        except ProtocolError as error:
            ticket.request_id = error.request_id
            self._fail(ticket, error.code, str(error))
        except CatalogueError as error:
            self._fail(ticket, ErrorCode.INTERNAL, str(error))

    def _tend(self) -> None:
        self._refuse(self._queries.expire(time.monotonic()))
        for pool in (self.pool, self._editors):
            pool.refill()
        for listener in self.listeners:
            listener.cut_revoked()
        if self._sightings is not None:
            self._sightings.save_if_due()
        if self._memory.is_flooded():
            _log.error("a peer filled the server's memory, so all connections were dropped")
            for queue in (self._queries, self._edits):
                self._refuse(queue.refuse_all("its memory is full"))
            for listener in self.listeners:
                listener.reset()
            self._memory.start_afresh()

    def _refuse(self, refusals: Iterable[Refusal[Ticket]]) -> None:
        for refusal in refusals:
            self._fail(refusal.job.payload, refusal.code, refusal.reason)

    def _fail(self, ticket: Ticket, code: str, reason: str) -> None:
        self._answer(ticket, code, ticket.error(code, reason))

    def _answer(self, ticket: Ticket, outcome: str, data: bytes) -> None:
        ticket.listener.send([*ticket.envelope, data])
        seconds = time.monotonic() - ticket.arrived_s
        if self._sightings is not None and ticket.kind != "status":
            self._sightings.note_answer(ticket.device, ticket.envelope[0], outcome, seconds)
        if self.metrics is not None:
            self.metrics.count(ticket.kind, outcome, seconds)
        if _log.isEnabledFor(logging.DEBUG):
            device = ticket.device and ticket.device.name
            fields = {"type": ticket.kind, "device": device, "outcome": outcome}
            _log.debug("request", extra={"fields": {**fields, "ms": round(1000 * seconds, 2)}})

    def _gauges(self) -> dict[str, tuple[str, Callable[[], float]]]:
        pool, seen = self.pool, self._sightings
        return {
            "waiting_requests": ("Requests waiting for a worker", lambda: self._queries.count),
            "workers": ("Workers that are ready", lambda: sum(w.is_ready for w in pool.workers)),
            "workers_lost": ("Workers that have died", lambda: pool.restarts),
            "keys_refused": (
                "Connections refused",
                lambda: sum(x.refusals for x in self.listeners),
            ),
            "devices": (
                "Devices seen in the last minute",
                lambda: seen.recent_count() if seen else 0,
            ),
        }
