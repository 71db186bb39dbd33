"""Fuzz the message decoder: `pip install atheris; python tools/fuzz_wire.py -max_total_time=300`.

Anything but a ProtocolError is a fault, and so is a message that changes when it is sent on.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sightmark_protocol"]):
    from sightmark_protocol import messages, wire
    from sightmark_protocol.errors import ProtocolError

_CORNERS = ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0))
_ABOUT = messages.ObjectDetails("a", "b", kind="flat", position=messages.Position(1, 2, 3))
_SEEDS: list[messages.Message] = [
    messages.StatusRequest(1, messages.DeviceReport("a", "1", "ok", "ok", 30.0, 50.0, 1)),
    messages.RecognizeRequest(1, b"j", position=_ABOUT.position, tracked=("a",), deadline_ms=1.0),
    messages.RecognizeReply(
        1, 2, "s", 3, (messages.RecognizedObject("a", "b", 1, _CORNERS, "flat"),)
    ),
    messages.ListReply(1, 2, (messages.ListedPicture(1, "k", _ABOUT),)),
    messages.AddRequest(1, _ABOUT, b"f", "n", _CORNERS, "{}"),
    messages.AddReply(1, "added", "", messages.Rating("good", "r")),
    messages.PictureRequest(1, 2),
    messages.ErrorReply(1, "c", "m"),
]


def _decode(data: bytes) -> None:
    try:
        message = wire.decode(data)
    except ProtocolError as error:
        wire.encode(messages.ErrorReply(error.request_id, error.code, str(error)))
    else:
        assert wire.decode(wire.encode(message)) == message


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(_SEEDS):
            Path(corpus, str(number)).write_bytes(wire.encode(seed))
        atheris.Setup([*sys.argv, corpus], _decode)
        atheris.Fuzz()
