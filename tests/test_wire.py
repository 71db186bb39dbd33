import contextlib

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightmark_protocol import limits, wire
from sightmark_protocol.errors import ProtocolError
from sightmark_protocol.messages import (
    ErrorReply,
    Position,
    RecognizedObject,
    RecognizeReply,
    RecognizeRequest,
    StatusReply,
    StatusRequest,
)

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)
CORNERS = ((0.0, 0.0), (9.5, 0.0), (9.5, 7.0), (0.0, 7.0))
OBJECT = RecognizedObject("é", "名", 0.9, CORNERS, "flat", 0.2, 1.5, "key", b"\xff")
REQUEST = RecognizeRequest(
    3, b"jpeg", 7, (4.0, 8.0), (0.5, 0.5), Position(-33.9, 151.2, 10.0), True, True, ("a", "b")
)
REPLY = RecognizeReply(3, 7, "museum", 12, (OBJECT,), partial=True)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats()
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=8,
)


def changed(message, **fields):
    return msgpack.packb(msgpack.unpackb(wire.encode(message)) | fields)


@pytest.mark.parametrize(
    "message",
    [REQUEST, REPLY, StatusRequest(1), StatusReply(1, "s", 2, 3), ErrorReply(1, "c", "m")],
)
def test_messages_survive_the_wire(message):
    assert wire.decode(wire.encode(message)) == message


def test_unknown_fields_are_ignored():
    assert wire.decode(changed(REQUEST, from_the_future=[1, 2])) == REQUEST


def test_another_version_is_named_and_keeps_its_request_id():
    with pytest.raises(ProtocolError, match="version 99") as caught:
        wire.decode(changed(REQUEST, version=99))
    assert (caught.value.code, caught.value.request_id) == ("version_mismatch", 3)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"jpeg": "text"}, "recognize.jpeg must be of type bytes"),
        ({"scale": [1.0]}, "recognize.scale must have 2 items"),
        ({"scale": [0.0, 1.0]}, "scale must lie between"),
        ({"crop_origin": [float("nan"), 0]}, "must be finite"),
        ({"position": {"latitude": 1}}, "position.longitude is missing"),
        ({"position": {"latitude": 91, "longitude": 0}}, "latitude"),
        ({"frame_id": True}, "frame_id must be of type int"),
        ({"type": "dance"}, "type must be one of"),
        ({"known_templates": ["k"] * 1000}, "exceeds"),
    ],
)
def test_bad_fields_are_named(fields, cause):
    with pytest.raises(ProtocolError, match=cause):
        wire.decode(changed(REQUEST, **fields))


def test_an_oversized_message_is_refused_before_sending():
    with pytest.raises(ProtocolError, match="limit"):
        wire.encode(RecognizeRequest(1, bytes(limits.MAX_MESSAGE_BYTES)))


def test_deep_nesting_is_refused():
    with pytest.raises(ProtocolError):
        wire.decode(b"\x91" * 100_000)


@seeded
@given(st.sampled_from([REQUEST, REPLY]), st.data())
def test_any_value_in_any_field_is_refused_or_round_trips(message, data):
    name = data.draw(st.sampled_from([*vars(message), "version", "type"]))
    with contextlib.suppress(ProtocolError):
        decoded = wire.decode(changed(message, **{name: data.draw(values)}))
        assert wire.decode(wire.encode(decoded)) == decoded


@seeded
@given(st.integers(0, 150), st.binary(max_size=4))
def test_damaged_bytes_are_refused_or_round_trip(place, junk):
    data = wire.encode(REPLY)
    with contextlib.suppress(ProtocolError):
        decoded = wire.decode(data[:place] + junk + data[place + 1 :])
        assert wire.decode(wire.encode(decoded)) == decoded
