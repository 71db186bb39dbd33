"""The edge's session, able to start its own server."""

import contextlib
import os

import sightmark_edge.session
from sightmark.embedded import Target
from sightmark.targets import Targets, closer, connected
from sightmark_edge.calibration import Calibration
from sightmark_edge.link.publisher import Format, Publisher
from sightmark_edge.models.options import Gate
from sightmark_edge.session import ReplyDelay
from sightmark_edge.traces.recording import Recording
from sightmark_edge.tracking.dwell import USUAL_DWELL_S


class Session(sightmark_edge.session.Session):
    """Recognises and tracks objects in the frames given.

    `target`, `key` and `copy` are as for `Client`. `publish` is an endpoint to publish events on.

    By default `track` never waits for the server. For a recording, set `reply_delay_ms`: each
    reply is then used that long, in the frames' own time, after its request. For a trace it may
    be "recorded"; or `target` may be None, which replays the trace's own replies.

    `record` is a trace file to write, or a `Recording`. `gate` is a model's file, or a `Gate`.
    """

    def __init__(
        self,
        target: Targets | None,
        *,
        calibration: Calibration | None = None,
        reply_delay_ms: ReplyDelay = None,
        smoothing: bool = True,
        key: str | None = None,
        copy: Target | None = None,
        publish: str | None = None,
        publish_format: Format = "msgpack",
        dwell_s: float = USUAL_DWELL_S,
        record: Recording | str | os.PathLike[str] | None = None,
        gate: Gate | str | os.PathLike[str] | None = None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            publisher = None
            if publish is not None:
                publisher = stack.enter_context(
                    contextlib.closing(Publisher(publish, publish_format))
                )
            super().__init__(
                None if target is None else stack.enter_context(connected(target, key, copy)),
                calibration=calibration,
                reply_delay_ms=reply_delay_ms,
                smoothing=smoothing,
                dwell_s=dwell_s,
                publisher=publisher,
                recording=Recording.of(record),
                gate=Gate.of(gate),
            )
            self.events_endpoint = publisher.endpoint if publisher else None
            self._release = closer(self, stack.pop_all())

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._release()
