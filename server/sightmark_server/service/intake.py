"""From a received message to a job for a worker, and from its answer back to the sender."""

import json
import math
from dataclasses import dataclass

from sightmark_protocol import wire
from sightmark_protocol.errors import ProtocolError
from sightmark_protocol.keys import PairedDevice
from sightmark_protocol.listener import Listener, Received
from sightmark_protocol.messages import Edit, ErrorCode, ErrorReply, RecognizeRequest, Request
from sightmark_server.service.fairness import LIVE_WAIT_S, Job


@dataclass
class Ticket:
    """One request, and the way back to its sender."""

    listener: Listener
    envelope: list[bytes]  # the sender's routing id and, from a REQ socket, an empty part
    parts: list[bytes]
    device: PairedDevice | None
    arrived_s: float
    kind: str  # "imagezmq", a message's type, or "unknown"
    request_id: int = 0

    @classmethod
    def of(
        cls, listener: Listener, received: Received, is_imagezmq: bool, now_s: float
    ) -> "Ticket":
        parts = received.parts
        length = 2 if len(parts) > 2 and not parts[1] else 1
        kind = "imagezmq" if is_imagezmq else "unknown"
        return cls(listener, parts[:length], parts[length:], received.device, now_s, kind)

    def request(self) -> Request | None:
        """None for imagezmq, whose frames the workers read. Raises ProtocolError."""
        if self.kind == "imagezmq":
            if len(self.parts) != 2 or not self.parts[0]:
                raise ProtocolError(ErrorCode.BAD_MESSAGE, "not a frame from imagezmq")
            return None
        if len(self.parts) != 1:
            raise ProtocolError(ErrorCode.BAD_MESSAGE, "a message must have one part")
        request = wire.decode(self.parts[0])
        self.request_id = request.request_id
        if not isinstance(request, Request):
            raise ProtocolError(ErrorCode.BAD_MESSAGE, "not a request", self.request_id)
        self.kind, self.parts = wire.type_name(request), [b"", self.parts[0]]
        if isinstance(request, Edit) and not (self.device and self.device.role == "admin"):
            raise ProtocolError(
                ErrorCode.FORBIDDEN,
                "changing the catalogue needs an admin key; see `sightmark keys add --admin`",
                self.request_id,
            )
        return request

    def job(self, request: Request | None) -> Job["Ticket"]:
        wait_s, is_live = math.inf, False
        if isinstance(request, RecognizeRequest):
            is_live, wait_s = request.live, LIVE_WAIT_S if request.live else math.inf
            if request.deadline_ms is not None:
                wait_s = min(wait_s, request.deadline_ms / 1000)
        connection = self.listener, self.envelope[0]
        device = self.device.key if self.device else connection
        size = sum(map(len, self.parts))
        return Job(self, device, connection, size, self.arrived_s, wait_s, is_live)

    def error(self, code: str, reason: str) -> bytes:
        if self.kind == "imagezmq":
            return json.dumps({"image": None, "error": reason}).encode()
        return wire.encode(ErrorReply(self.request_id, code, reason))

    @property
    def is_revoked(self) -> bool:
        keyring = self.listener.keyring
        return bool(keyring and self.device and not keyring.device(self.device.key))
