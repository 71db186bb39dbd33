import contextlib
import signal
import subprocess

import numpy as np
import pytest
import zmq

import sightmark
from helpers import COMMAND, track_until, until
from sightmark_edge.link.publisher import Publisher
from sightmark_edge.results import FrameResult, ImuStatus, TrackedObject
from sightmark_protocol import keys
from sightmark_protocol.errors import ServerUnavailableError

ANY_PORT = "tcp://127.0.0.1:*"


def result(frame, *places):
    objects = tuple(
        TrackedObject(track, "a", "A", "visual", ((x, 0), (9, 0), (9, 9), (0, 9)), (0, 0, 1))
        for track, x in places
    )
    return FrameResult(frame, 1000 * frame, 0, objects, None, ImuStatus(), None, 0)


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_found_moved_and_lost(form):
    with contextlib.closing(Publisher(ANY_PORT, form)) as publisher:
        events = sightmark.watch(publisher.endpoint, timeout_s=10)
        assert next(events)["objects"] == []
        for frame, places in enumerate([[(1, 0)], [(1, 0.1)], [(1, 3), (2, 0)], [(2, 0)]]):
            publisher.publish(result(frame, *places))
    heard = []
    while (event := next(events)).get("state") != "stopped":
        heard += [(event["event"], event["track"], event["t_ns"])] if "track" in event else []
    assert heard == [
        ("found", 1, 0),
        ("moved", 1, 2000),
        ("found", 2, 2000),
        ("lost", 1, 3000),
        ("lost", 2, 3000),
    ]


def test_a_late_subscriber_learns_what_is_tracked(endpoint, shot):
    with sightmark.Session(endpoint, publish=ANY_PORT) as session:
        track_until(session, shot[0], lambda result: result.objects)
        command = [*COMMAND, "watch", session.events_endpoint]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
            assert "tracking #1 Coffee" in watching.stdout.readline()
            watching.send_signal(signal.SIGINT)
        (found,) = next(sightmark.watch(session.events_endpoint, ["status"], timeout_s=10))[
            "objects"
        ]
    np.testing.assert_allclose(found["corners"], shot[1], atol=1)
    assert len(found["pose"]["translation"]) == 3


def test_a_subscriber_that_never_reads_holds_up_nobody():
    with (
        contextlib.closing(Publisher(ANY_PORT, "json")) as publisher,
        zmq.Context() as context,
        context.socket(zmq.SUB) as stuck,
    ):
        stuck.rcvhwm, stuck.rcvbuf = 1, 4096
        stuck.subscribe(b"")
        stuck.connect(publisher.endpoint)
        assert stuck.poll(10_000)
        for frame in range(3000):
            publisher.publish(result(frame, *((track, frame) for track in range(5))))
        statuses = sightmark.watch(publisher.endpoint, ["status"], timeout_s=10)
        assert until(lambda: next(statuses)["frame"] == 2999)


def test_events_off_this_machine_need_a_key_and_revoking_ends_them(monkeypatch):
    monkeypatch.setattr("sightmark_protocol.listener.is_local", lambda _: False)
    keyring = keys.Keyring(keys.device_folder())
    code = keyring.add("robot", "query").code
    with contextlib.closing(Publisher(ANY_PORT)) as publisher:
        with pytest.raises(ServerUnavailableError, match="wants a key"):
            next(sightmark.watch(publisher.endpoint, timeout_s=10))
        events = sightmark.watch(publisher.endpoint, key=code, timeout_s=10)
        assert next(events)["event"] == "status"
        keyring.revoke("robot")
        with pytest.raises(ServerUnavailableError, match="revoked"):
            until(lambda: not next(events), seconds=5)
