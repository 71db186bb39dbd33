import contextlib
import os
import signal
import subprocess
import sys
import time

import cv2
import msgpack
import numpy as np
import pytest
import zmq

import sightmark
from helpers import cli, photograph, serving
from sightmark_edge.link.connection import Connection
from sightmark_protocol import pictures, wire
from sightmark_protocol.errors import ServerUnavailableError
from sightmark_protocol.messages import ErrorReply, RecognizeRequest, StatusRequest


@pytest.fixture
def connection(endpoint):
    with contextlib.closing(Connection(endpoint)) as opened:
        yield opened


@pytest.fixture(scope="module")
def jpeg(posters):
    return pictures.encode_jpeg(posters["Coffee"], 90)


def ask(connection, request):
    connection.send(request)
    return connection.receive(request.request_id)


def test_status(connection):
    reply = ask(connection, StatusRequest(5))
    assert (reply.request_id, reply.objects, reply.revision) == (5, 3, 1)


def test_corners_come_back_in_the_pixels_of_the_whole_frame(connection, posters):
    frame, truth = photograph({"Coffee": posters["Coffee"]}, size=(1280, 960))
    crop = pictures.resize(frame[100:900, 200:1100], (450, 400))
    request = RecognizeRequest(1, pictures.encode_jpeg(crop, 90), 42, (200, 100), (0.5, 0.5))
    reply = ask(connection, request)
    assert reply.frame_id == 42
    np.testing.assert_allclose(reply.objects[0].corners, truth["Coffee"], atol=0.7)


def test_a_template_is_sent_only_to_those_who_lack_it(connection, jpeg):
    (first,) = ask(connection, RecognizeRequest(1, jpeg, want_templates=True)).objects
    assert pictures.decode_template(first.template).size > 200 * 200
    known = RecognizeRequest(2, jpeg, want_templates=True, known_templates=(first.template_key,))
    assert ask(connection, known).objects[0].template is None
    assert ask(connection, RecognizeRequest(3, jpeg)).objects[0].template is None


@pytest.mark.parametrize("live", [False, True])
def test_only_live_requests_are_superseded(connection, jpeg, live):
    for number in range(8):
        connection.send(RecognizeRequest(number, jpeg, live=live))
    replies = {r.request_id: r for r in (connection.try_receive(10_000) for _ in range(8))}
    codes = {reply.code for reply in replies.values() if isinstance(reply, ErrorReply)}
    assert sorted(replies) == list(range(8))
    assert codes == ({"superseded"} if live else set())
    assert replies[7].objects[0].id == "Coffee"


def test_bad_messages_get_typed_errors_and_the_server_goes_on(endpoint, jpeg):
    png = cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1].tobytes()
    huge = pictures.encode_jpeg(np.zeros((5000, 5000), np.uint8), 10)
    cases = [
        ([b"\xc1junk"], "bad_message"),
        ([b"two", b"parts"], "bad_message"),
        ([wire.encode(ErrorReply(1, "a", "b"))], "bad_message"),
        ([msgpack.packb({"version": 2, "type": "status", "request_id": 1})], "version_mismatch"),
        *(
            ([wire.encode(RecognizeRequest(1, data))], "bad_picture")
            for data in (png, huge, jpeg[:900])
        ),
    ]
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.rcvtimeo = 10_000
        socket.connect(endpoint)
        for parts, code in cases:
            socket.send_multipart(parts)
            assert wire.decode(socket.recv()).code == code
        socket.send(wire.encode(RecognizeRequest(1, jpeg)))
        assert wire.decode(socket.recv()).objects[0].id == "Coffee"


def test_a_plain_req_socket_is_a_client(endpoint, jpeg):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.rcvtimeo = 10_000
        socket.connect(endpoint)
        socket.send(
            msgpack.packb({"version": 1, "type": "recognize", "request_id": 1, "jpeg": jpeg})
        )
        assert msgpack.unpackb(socket.recv())["objects"][0]["id"] == "Coffee"


def test_a_running_server_follows_the_catalogue(empty, poster_files):
    with serving(empty) as address, sightmark.Client(address) as client:
        empty.add(poster_files["Cat"], poster_files["Coffee"])
        assert [found.id for found in client.recognize(poster_files["Cat"])] == ["Cat"]
        empty.remove("Cat")
        assert client.recognize(poster_files["Cat"]) == []
        taken = cli("serve", os.fspath(empty), "--bind", address)
        assert taken.stderr == f"sightmark: cannot listen on {address}: address already in use\n"


def test_the_embedded_server_does_not_outlive_a_killed_parent(catalogue):
    program = (
        "import sys, time; from sightmark.embedded import endpoint_for\n"
        "with endpoint_for(sys.argv[1]) as address: print(address, flush=True); time.sleep(60)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, catalogue], stdout=subprocess.PIPE
    ) as parent:
        connection = Connection(parent.stdout.readline().decode().strip())
        assert ask(connection, StatusRequest(1)).objects == 3
        parent.send_signal(signal.SIGKILL)
    with contextlib.closing(connection), pytest.raises(ServerUnavailableError):
        for number in range(200):
            ask(connection, StatusRequest(number))
            time.sleep(0.05)
