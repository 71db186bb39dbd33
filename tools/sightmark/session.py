"""The edge's session, able to start its own server."""

import contextlib

import sightmark_edge.session
from sightmark.embedded import Target, endpoint_for
from sightmark_edge.calibration import Calibration


class Session(sightmark_edge.session.Session):
    """Recognises and tracks objects in the frames given.

    `target` is a catalogue folder or an endpoint such as `tcp://host:5577`.

    By default `track` never waits for the server. For a recording, set `reply_delay_ms`: each
    reply is then used that long, in the frames' own time, after its request.
    """

    def __init__(
        self,
        target: Target,
        *,
        calibration: Calibration | None = None,
        reply_delay_ms: float | None = None,
        smoothing: bool = True,
    ) -> None:
        with contextlib.ExitStack() as server:
            endpoint = server.enter_context(endpoint_for(target))
            super().__init__(
                endpoint,
                calibration=calibration,
                reply_delay_ms=reply_delay_ms,
                smoothing=smoothing,
            )
            self._server = server.pop_all()

    def close(self) -> None:
        with self._server:
            super().close()
