"""Deadlines, reconnection, several services, replicas, details and the local copy."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

import sightmark
from helpers import cli, ids_in, photograph, track_until, until, unused_endpoint
from sightmark.bench import network
from sightmark.bench.serving import serving
from sightmark.embedded import endpoint_for
from sightmark_protocol import pictures
from sightmark_protocol.errors import ProtocolError, ServerUnavailableError

ANSWER = {"type": "recognize_reply", "frame_id": 0, "service": "s", "revision": 1, "objects": []}
BUSY = {"type": "error", "code": "busy", "message": "the server is busy"}


@contextlib.contextmanager
def scripted(*answers):
    """A server that gives these answers in turn, and then none. Yields its endpoint."""
    stop = threading.Event()

    def answer():
        left = list(answers)
        while not stop.is_set():
            if socket.poll(20):
                sender, data = socket.recv_multipart()
                if left:
                    fields = {"version": 1, "request_id": msgpack.unpackb(data)["request_id"]}
                    socket.send_multipart([sender, msgpack.packb(fields | left.pop(0))])

    with (
        zmq.Context() as context,
        context.socket(zmq.ROUTER) as socket,
        ThreadPoolExecutor() as pool,
    ):
        socket.linger = 0
        socket.bind("tcp://127.0.0.1:*")
        address, done = socket.last_endpoint.decode(), pool.submit(answer)
        try:
            yield address
        finally:
            stop.set()
            done.result()


def test_a_deadline_ends_the_wait(shot):
    with (
        scripted() as silent,
        sightmark.Client(silent) as client,
        pytest.raises(ServerUnavailableError, match=r"did not answer in 0\.3 s"),
    ):
        client.recognize(shot[0], timeout_s=0.3)


def test_busy_is_tried_again_and_new_fields_are_ignored(shot):
    with (
        scripted(BUSY, BUSY, ANSWER | {"new": {1: [2]}}) as address,
        sightmark.Client(address) as client,
    ):
        assert client.recognize(shot[0]) == []


def test_another_version_says_so(shot):
    with (
        scripted(ANSWER | {"version": 2}) as address,
        sightmark.Client(address) as client,
        pytest.raises(ProtocolError, match="version 2 met version 1"),
    ):
        client.recognize(shot[0])


@pytest.mark.parametrize("first", ["absent", "silent", "busy"])
def test_the_next_replica_answers(endpoint, shot, first):
    with scripted(*[BUSY] * 99 * (first == "busy")) as address:
        address = unused_endpoint() if first == "absent" else address
        with sightmark.Client(f"{address}, {endpoint},") as client:
            found = [client.recognize(shot[0]) for _ in range(3)]
    assert [(each[0].id, each.partial) for each in found] == [("Coffee", False)] * 3


def test_a_request_that_a_killed_server_took_is_sent_again(catalogue, shot):
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        with zmq.Context() as context, context.socket(zmq.ROUTER) as doomed:
            doomed.bind("tcp://127.0.0.1:*")
            address = doomed.last_endpoint.decode()
            asked = pool.submit(stack.enter_context(sightmark.Client(address)).recognize, shot[0])
            assert doomed.poll(10_000)
        with serving(catalogue, "--workers", "1", bind=address):
            assert asked.result()[0].id == "Coffee"


def test_services_are_merged_and_a_missing_one_is_admitted(empty, endpoint, posters, poster_files):
    empty.add(poster_files["Coffee"])
    empty.add(poster_files["Cat"], object_id="pet", description="From the second service")
    frame, _ = photograph({name: posters[name] for name in ("Cat", "Coffee")})
    with endpoint_for(empty) as second:
        client = sightmark.Client([endpoint, second])
        both = client.recognize(frame)
        assert (sorted(o.id for o in both), both.partial) == (["Cat", "Coffee", "pet"], False)
        assert client.details("pet").description == "From the second service"
    with client:
        rest = client.recognize(frame, timeout_s=1)
        assert (sorted(o.id for o in rest), rest.partial) == (["Cat", "Coffee"], True)
        assert second in rest.problems[0]


def test_asyncio_and_threads_get_their_own_answers(endpoint, poster_files):
    names = list(poster_files) * 3

    async def ask_all():
        async with sightmark.AsyncClient(endpoint) as client:
            abandoned = asyncio.create_task(client.details("Cat"))
            await asyncio.sleep(0)
            abandoned.cancel()
            assert (await client.status())[0].objects == 3
            return await asyncio.gather(*(client.recognize(poster_files[name]) for name in names))

    assert [found[0].id for found in asyncio.run(ask_all())] == names
    with sightmark.Client(endpoint) as client, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda name: ids_in(client, poster_files[name])[0], names)) == names


def test_details_are_cached_until_the_revision_changes(empty, poster_files):
    empty.add(
        poster_files["Cat"],
        link="https://example.org",
        credit="S. van der Walt",
        box=(0, 0, 300, 200),
    )
    with endpoint_for(empty) as address:
        client = sightmark.Client(address)
        first = client.details("Cat")
        assert (first.title, first.link, first.credit) == (
            "Cat",
            "https://example.org",
            "S. van der Walt",
        )
        assert pictures.decode_template(first.thumbnail).shape == (200, 300)
        assert client.details("Cat") is first
        with pytest.raises(ProtocolError, match="no object has the id"):
            client.details("Dog")
        empty.edit("Cat", description="Tabby")
        second = until(lambda: (about := client.details("Cat")).description and about)
    with client:
        assert all(client.details("Cat") is second for _ in range(3))  # the server is gone


def test_a_removed_object_stops_being_tracked_even_the_last(empty, poster_files, shot):
    empty.add(poster_files["Coffee"])
    with sightmark.Session(empty) as session:
        track_until(session, shot[0], lambda result: result.objects)
        assert session.details("Coffee").result().thumbnail
        empty.edit("Coffee", title="Espresso")
        track_until(session, shot[0], lambda result: result.objects[0].title == "Espresso")
        empty.remove("Coffee")
        track_until(session, shot[0], lambda result: not result.objects)


def test_a_copy_follows_the_server_and_answers_without_it(empty, poster_files, shot, tmp_path):
    def copied():
        with sightmark.Catalogue(tmp_path / "copy") as copy:
            return [(o.id, o.title, o.fields) for o in copy.objects()]

    empty.add(poster_files["Cat"], poster_files["Astronaut"], fields={"price": "private"})
    with contextlib.ExitStack() as stack:
        with endpoint_for(empty) as address:
            assert cli("copy", address, tmp_path / "copy").stderr.startswith("Objects: 2 added")
            session = stack.enter_context(sightmark.Session(address, copy=tmp_path / "copy"))
            empty.remove("Astronaut")
            empty.add(poster_files["Coffee"], title="Espresso")
            until(lambda: copied() == [("Cat", "Cat", {}), ("Coffee", "Espresso", {})])
        result = track_until(session, shot[0], lambda result: result.objects)
        assert "local copy" in result.server_problem
        assert "is a copy" in cli("remove", tmp_path / "copy", "Cat").stderr
        np.testing.assert_allclose(result.objects[0].corners, shot[1], atol=1)
        assert session.details("Coffee").result().title == "Espresso"


def test_a_real_catalogue_is_never_made_a_copy(empty, endpoint, poster_files):
    empty.add(poster_files["Cat"], object_id="mine")
    assert "is not a copy" in cli("copy", endpoint, Path(empty)).stderr
    assert [o.id for o in empty.objects()] == ["mine"]


@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("nft"), reason="needs root and nftables")
@pytest.mark.slow
def test_answers_resume_after_a_cut_link_while_tracking_goes_on():
    (row,) = network.faults(7, slice(2, 3))  # TCP alone would next try again after 13 s
    assert (row["answers meanwhile"], row["frames held %"]) == (0, 100)
    assert row["first answer after s"] is not None


def test_another_catalogue_at_the_same_revision_is_noticed(poster_files, tmp_path):
    address = f"ipc://{tmp_path}/s"
    with sightmark.Client(address) as client:
        for title in ("old", "new"):
            with sightmark.Catalogue(tmp_path / title) as catalogue:
                catalogue.add(poster_files["Cat"], title=title)
            with serving(tmp_path / title, "--workers", "1", bind=address):
                assert client.recognize(poster_files["Cat"])[0].title == title
                assert client.details("Cat").title == title


def test_a_forked_child_is_told_so_and_leaves_the_parents_client_alone(catalogue):
    program = (
        "import os, sys, sightmark\n"
        "client = sightmark.Client(sys.argv[1])\n"
        "if os.fork(): os.wait()\n"
        "print(client.status()[0].objects)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, catalogue], capture_output=True, text=True, timeout=60
    )
    assert (done.stdout, "after a fork" in done.stderr) == ("3\n", True)


@pytest.mark.parametrize("port", ["112148", "5577x", "0", "*", ""])
def test_a_mistyped_port_is_not_taken_for_another(port):
    with pytest.raises(sightmark.SightmarkError, match="is not an endpoint"):
        sightmark.Client(f"tcp://127.0.0.1:{port}")
