"""How replies reach the core: whenever they come, at a fixed delay of trace time, or as a
trace has them."""

import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import Future

from sightmark_edge.events import MILLISECOND, CatalogueChanged, Outcome, RequestFailed
from sightmark_edge.link.services import Merged, Services
from sightmark_protocol.errors import (
    DeclinedError,
    ProtocolError,
    ServerUnavailableError,
    SightmarkError,
)
from sightmark_protocol.messages import ErrorCode, RecognizeReply, RecognizeRequest

Asker = Callable[[RecognizeRequest, float], Future[Merged]]

USUAL_REPLY_DELAY_MS = 100.0
_LIVE_TIMEOUT_S = 3.0
_REPLAY_TIMEOUT_S = 60.0
_BUSY_IS_A_PROBLEM_S = 5.0


class LiveLink:
    """Never waits. Trouble with the server becomes `problem`, and tracking goes on."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._asked: dict[int, Future[Merged]] = {}
        self._changes = 0
        self._answered_s = time.monotonic()
        self.problem: str | None = None
        self.waited_s = 0.0

    def send(self, request: RecognizeRequest, t_ns: int, ask: Asker | None = None) -> None:
        live = dataclasses.replace(request, live=True)
        self._asked[request.request_id] = (ask or self._services.recognize)(live, _LIVE_TIMEOUT_S)

    def outcomes(self, t_ns: int) -> list[Outcome]:
        done = [request_id for request_id, future in self._asked.items() if future.done()]
        outcomes = [self._outcome(request_id, self._asked.pop(request_id)) for request_id in done]
        if self._services.changes != self._changes:
            self._changes = self._services.changes
            outcomes.append(CatalogueChanged())
        return outcomes

    def _outcome(self, request_id: int, future: Future[Merged]) -> Outcome:
        try:
            merged = future.result()
        except DeclinedError:
            return RequestFailed(request_id, is_declined=True)
        except SightmarkError as error:
            code = error.code if isinstance(error, ProtocolError) else None
            is_brief = time.monotonic() - self._answered_s < _BUSY_IS_A_PROBLEM_S
            if code != ErrorCode.SUPERSEDED and not (code == ErrorCode.BUSY and is_brief):
                self.problem = str(error)
            return RequestFailed(request_id)
        self.problem, self._answered_s = "; ".join(merged.problems) or None, time.monotonic()
        return merged.reply


class ReplayLink:
    """Waits for each reply when it falls due, so that runs repeat exactly. Trouble is raised."""

    problem = None

    def __init__(self, services: Services, delay_ns: int) -> None:
        for status in services.status(_REPLAY_TIMEOUT_S):
            status.result()
        self._services = services
        self._delay_ns = delay_ns
        self._sent: dict[int, tuple[int, Future[Merged]]] = {}  # by id, with the trace time
        self.waited_s = 0.0  # during the latest `outcomes`

    def send(self, request: RecognizeRequest, t_ns: int, ask: Asker | None = None) -> None:
        self._sent[request.request_id] = (
            t_ns,
            (ask or self._services.recognize)(request, _REPLAY_TIMEOUT_S),
        )

    def outcomes(self, t_ns: int) -> list[Outcome]:
        started = time.perf_counter()
        outcomes: list[Outcome] = []
        for request_id in self._due(t_ns):
            try:
                merged = self._sent.pop(request_id)[1].result()
            except DeclinedError:
                outcomes.append(RequestFailed(request_id, is_declined=True))
                continue
            if merged.reply.partial and merged.problems:
                raise ServerUnavailableError("; ".join(merged.problems))
            outcomes.append(merged.reply)
        self.waited_s = time.perf_counter() - started
        return outcomes

    def _due(self, t_ns: int) -> list[int]:
        # A clock that steps back makes the reply due as well.
        return [n for n, (at_ns, _) in self._sent.items() if not 0 < t_ns - at_ns < self._delay_ns]


class RecordedDelayLink(ReplayLink):
    """A reply comes when the trace's did. For a frame that its run did not send, that is after
    the latest delay that it had."""

    def __init__(self, services: Services) -> None:
        super().__init__(services, round(USUAL_REPLY_DELAY_MS * MILLISECOND))
        self._open: dict[int, int] = {}  # the trace's own requests, with their times
        self._ended: list[RecognizeReply | RequestFailed] = []

    def note_sent(self, request_id: int, t_ns: int) -> None:
        self._open[request_id] = t_ns

    def note_ended(self, outcome: RecognizeReply | RequestFailed) -> None:
        self._ended.append(outcome)

    def note_gap(self) -> None:
        self._open.clear()

    def _due(self, t_ns: int) -> list[int]:
        due = [number for number in super()._due(t_ns) if number not in self._open]
        for outcome in self._ended:
            if (sent_ns := self._open.pop(outcome.request_id, None)) is not None:
                due += [outcome.request_id] if outcome.request_id in self._sent else []
                if isinstance(outcome, RecognizeReply):
                    self._delay_ns = t_ns - sent_ns
        self._ended.clear()
        return due


class NoLink:
    """For a trace that brings its own replies."""

    problem: str | None = None
    waited_s = 0.0

    def send(self, request: RecognizeRequest, t_ns: int, ask: Asker | None = None) -> None:
        pass

    def outcomes(self, t_ns: int) -> list[Outcome]:
        return []
