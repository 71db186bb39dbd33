import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import cv2
import msgpack
import numpy as np
import pytest
import zmq

import sightmark
from helpers import cli, photograph, until
from sightmark.bench.endurance import abused
from sightmark.bench.service import overloaded
from sightmark.bench.serving import serving
from sightmark_protocol import pictures, wire
from sightmark_protocol.errors import ServerUnavailableError
from sightmark_protocol.messages import ErrorReply, RecognizeRequest, StatusRequest
from sightmark_server.service.fairness import FairQueue, Job


@contextlib.contextmanager
def dealer(endpoint):
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.rcvtimeo, socket.linger = 20_000, 0
        socket.connect(endpoint)
        yield socket


@pytest.fixture
def connection(endpoint):
    with dealer(endpoint) as socket:
        yield socket


@pytest.fixture(scope="module")
def jpeg(posters):
    return pictures.encode_jpeg(posters["Coffee"], 90)


def ask(connection, request):
    connection.send(wire.encode(request))
    return wire.decode(connection.recv())


def test_status(connection, jpeg):
    revision = ask(connection, RecognizeRequest(1, jpeg)).revision
    reply = ask(connection, StatusRequest(5))
    assert (reply.request_id, reply.objects, reply.revision) == (5, 3, revision)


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
        connection.send(wire.encode(RecognizeRequest(number, jpeg, live=live)))
    replies = {r.request_id: r for r in (wire.decode(connection.recv()) for _ in range(8))}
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


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_taken_address_says_so(empty, endpoint, transport):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as other:
        other.bind("tcp://127.0.0.1:*")
        address = other.last_endpoint.decode() if transport == "tcp" else endpoint
        taken = cli("serve", Path(empty), "--bind", address)
    assert taken.stderr == f"sightmark: cannot listen on {address}: address already in use\n"


def test_the_embedded_server_does_not_outlive_a_killed_parent(catalogue):
    program = (
        "import sys, time; from sightmark.embedded import endpoint_for\n"
        "with endpoint_for(sys.argv[1]) as address: print(address, flush=True); time.sleep(60)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, catalogue], stdout=subprocess.PIPE
    ) as parent:
        client = sightmark.Client(parent.stdout.readline().decode().strip(), timeout_s=0.5)
        assert client.status(timeout_s=10)[0].objects == 3
        parent.send_signal(signal.SIGKILL)
    with client, pytest.raises(ServerUnavailableError):
        until(lambda: not client.status())


def job(device, at, connection=0, live=False, size=1):
    return Job(None, device, (device, connection), size, at, 0.6 if live else 99, live)


def test_devices_take_turns_however_much_each_sends():
    queue = FairQueue()
    for connection in range(50):
        assert queue.put(job("greedy", 0, connection)) == []
    queue.put(job("modest", 0.1))
    queue.put(job("modest", 0.1))
    order = [queue.next(1 + turn)[0].device for turn in range(5)]
    assert order == ["greedy", "modest", "greedy", "modest", "greedy"]


def test_a_stale_frame_is_refused_and_its_device_keeps_its_turn():
    queue = FairQueue()
    queue.put(job("a", 0, live=True))
    queue.put(job("b", 0.9, live=True))
    assert [refusal.code for refusal in queue.expire(1)] == ["busy"]
    queue.put(job("a", 1.1, live=True))
    assert queue.next(1.2)[0].device == "a"


def test_a_full_queue_refuses_whoever_holds_most():
    queue = FairQueue()
    refused = [r.job.device for n in range(90) for r in queue.put(job(n % 4, 0, size=2**23))]
    assert queue.size <= 192 * 2**20
    assert len(refused) == 90 - queue.count
    assert [r.job.device for r in queue.put(job("small", 0))] in ([0], [1], [2], [3])


@pytest.fixture(scope="module")
def served(catalogue, tmp_path_factory):
    saved = tmp_path_factory.mktemp("saved")
    options = "--workers", "2", "--metrics", "0", "--log-requests", "--save-queries", str(saved)
    with serving(catalogue, *options) as running:
        yield running, saved


def logged(served):
    return [json.loads(line) for line in served.log.read_text().splitlines() if line[0] == "{"]


def test_overload_serves_everyone_and_answers_everything(served, jpeg):
    row = overloaded(served[0], [jpeg], devices=10, rate=400, seconds=1.5)
    assert row["fewest answers to a device"] >= 1
    assert row["no reply"] == 0
    assert row["answered"] < row["sent"]


def test_a_dead_worker_is_replaced_and_shows_in_log_and_metrics(served, jpeg):
    server, saved = served
    victims = server.workers()
    for worker in victims:
        os.kill(worker, signal.SIGSTOP)
    with dealer(server.endpoint) as connection:
        connection.send(wire.encode(RecognizeRequest(1, jpeg)))
        assert ask(connection, StatusRequest(2)).objects == 3  # so the first is with a worker
        until(lambda: not connection.poll(100))
        for worker in victims:
            os.kill(worker, signal.SIGKILL)
        assert wire.decode(connection.recv()).code == "internal"
        until(lambda: not set(victims) & set(server.workers()))
        assert ask(connection, RecognizeRequest(3, jpeg)).objects[0].id == "Coffee"
    assert {line["pid"] for line in logged(server) if line["event"] == "worker lost"} == set(
        victims
    )
    metrics = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.addresses[1])
    text = metrics.read().decode()
    assert "sightmark_workers_lost 2.0" in text
    assert 'sightmark_requests_total{outcome="internal",type="recognize"} 1.0' in text
    assert max(saved.glob("*.jpg")).read_bytes() == jpeg
    assert json.loads(max(saved.glob("*.json")).read_text())["objects"][0]["id"] == "Coffee"


def test_stopping_answers_all_that_was_taken_and_stores_no_frame(empty, poster_files, jpeg):
    empty.add(poster_files["Cat"])
    with serving(empty, "--workers", "1") as server, dealer(server.endpoint) as connection:
        workers = server.workers()
        for number in range(30):
            connection.send(wire.encode(RecognizeRequest(number, jpeg)))
        connection.send(wire.encode(StatusRequest(30)))
        replies = [wire.decode(connection.recv())]
        while replies[-1].request_id != 30:
            replies.append(wire.decode(connection.recv()))
        server.process.terminate()
        replies += [wire.decode(connection.recv()) for _ in range(31 - len(replies))]
        assert server.process.wait(10) == 0
    assert {getattr(reply, "code", "ok") for reply in replies} == {"ok", "busy"}
    assert not any(Path(f"/proc/{worker}").exists() for worker in workers)
    assert subprocess.run(["grep", "-rqF", "JFIF", empty, "--exclude", "catalogue.*"]).returncode


def test_bad_input_gains_nothing_and_breaks_nothing(empty, poster_files):
    empty.add(poster_files["Cat"])
    row = abused(empty, 1000)
    assert row["bad_message"] > 500
    assert row["bad_picture"] >= 2
    assert row["forbidden"] > 0
    assert not row.keys() & {"internal", "no reply"}
    assert row["answers to strangers"] == row["objects changed"] == row["workers lost"] == 0
    assert row["MB at most"] < row["MB at rest"] + 900  # the endless message has 1,074
