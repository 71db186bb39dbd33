"""The server under load: requests a second, the cost of the round trip, and overload."""

import contextlib
import functools
import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zmq

from sightmark.bench import data
from sightmark.bench.data import Collection
from sightmark.bench.machine import one_core, timed
from sightmark.bench.serving import Served, serving
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.client import Client
from sightmark_protocol import wire
from sightmark_protocol.keys import Keyring
from sightmark_protocol.messages import ErrorReply, RecognizeRequest

_CORES = 2
_SENDERS = 4
_DEVICES, _OVERLOAD, _OVERLOAD_S = 200, 5, 30.0


def run(folder: Path | None) -> Iterator[Table]:
    collection = data.recognition_collection(folder)
    jpegs = [query.path.read_bytes() for query in collection.queries]
    allowed = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as scratch, Catalogue(scratch) as catalogue:
        data.enrol(catalogue, collection)
        os.sched_setaffinity(0, sorted(allowed)[-_CORES:])
        try:
            with one_core():
                single, trips = _ours(catalogue, jpegs), list(_round_trips(catalogue, jpegs))
            rates = {"sightmark, one core": single, "sightmark": _ours(catalogue, jpegs)}
            if importlib.util.find_spec("imagezmq"):
                rates["SIFT + FLANN behind imagezmq"] = _peer(collection, jpegs)
            with serving(catalogue) as served:
                overload = overloaded(
                    served, jpegs, _DEVICES, _OVERLOAD * rates["sightmark"], _OVERLOAD_S
                )
        finally:
            os.sched_setaffinity(0, allowed)
    yield Table(
        "service, requests a second",
        f"{_SENDERS} senders go through {len(jpegs)} photos on loopback. Senders and server share "
        f"{_CORES} cores unless stated. The peer runs one hub on each.",
        [
            {
                "server": name,
                "a second": round(rate, 1),
                "we are": round(rates["sightmark"] / rate, 2),
            }
            for name, rate in rates.items()
        ],
    )
    yield Table(
        "service, round trip",
        "Medians on one core. Each photo is recognised in this process and through a server.",
        trips,
    )
    yield Table(
        "service, overload",
        f"{_DEVICES} devices send live frames at {_OVERLOAD} times the rate above for "
        f"{_OVERLOAD_S:.0f} s. An answer's age counts from when its frame was sent.",
        [overload],
    )


def _rate(senders: Sequence[Callable[[bytes], object]], jpegs: list[bytes]) -> float:
    def all_once(todo: Iterator[bytes]) -> None:
        with ThreadPoolExecutor(len(senders)) as pool:
            list(pool.map(lambda send: [send(jpeg) for jpeg in todo], senders))

    all_once(iter(jpegs[:20]))
    return 1000 * len(jpegs) / timed(all_once, iter(jpegs))[1]


def _ours(catalogue: Catalogue, jpegs: list[bytes]) -> float:
    with serving(catalogue) as served, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(served.endpoint)) for _ in range(_SENDERS)]
        return statistics.median(_rate([c.recognize for c in clients], jpegs) for _ in range(3))


def _peer(collection: Collection, jpegs: list[bytes]) -> float:
    import imagezmq

    files = [*collection.references.values(), *collection.distractors]
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        endpoints = [f"ipc://{scratch}/{number}" for number in range(_CORES)]
        hubs = []
        for endpoint in endpoints:
            command = [
                sys.executable,
                "-m",
                "sightmark.bench.peers.imagezmq_hub",
                endpoint,
                *map(str, files),
            ]
            hubs.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(hubs[-1].kill)
        for hub in hubs:
            assert hub.stdout is not None
            hub.stdout.readline()
        senders = [
            stack.enter_context(imagezmq.ImageSender(endpoint))
            for endpoint in itertools.islice(itertools.cycle(endpoints), _SENDERS)
        ]
        return _rate([functools.partial(sender.send_jpg, "") for sender in senders], jpegs)


def _round_trips(catalogue: Catalogue, jpegs: list[bytes]) -> Iterator[Row]:
    code = Keyring(Path(catalogue)).add("bench", "query").code
    for name, options, key in (("plain", (), None), ("encrypted", ("--always-keys",), code)):
        with serving(catalogue, *options) as served, Client(served.endpoint, key=key) as client:
            pairs = [
                [timed(asker.recognize, jpeg)[1] for asker in (catalogue, client)] for jpeg in jpegs
            ]
        alone, through = map(statistics.median, zip(*pairs, strict=True))
        yield {
            "connection": name,
            "in process ms": round(alone, 2),
            "through the server ms": round(through, 2),
            "added %": percent(through - alone, alone),
        }


def overloaded(
    served: Served, jpegs: list[bytes], devices: int, rate: float, seconds: float
) -> Row:
    """Each device sends at its share of the rate, whether or not it has been answered."""
    random = np.random.default_rng(0)
    sent_s: dict[int, float] = {}
    ages, megabytes = [], []
    answers: Counter[int] = Counter()
    outcomes: Counter[str] = Counter()
    with zmq.Context() as context, contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(context.socket(zmq.DEALER)) for _ in range(devices)]
        poller = zmq.Poller()
        for socket in sockets:
            socket.linger = 0
            socket.connect(served.endpoint)
            poller.register(socket, zmq.POLLIN)
        started, total, number = time.monotonic(), round(rate * seconds), 0
        while (number < total or sent_s) and time.monotonic() - started < seconds + 10:
            while number < min((time.monotonic() - started) * rate, total):
                request = RecognizeRequest(number, jpegs[random.integers(len(jpegs))], live=True)
                sent_s[number] = time.monotonic()
                sockets[number % devices].send(wire.encode(request))
                number += 1
                if number in (total // 3, total):
                    megabytes.append(served.megabytes())
            time.sleep(0.01)  # polling so many sockets more often would take a core from the server
            for socket, _ in poller.poll(0):
                while socket.poll(0):
                    reply = wire.decode(socket.recv())
                    age = time.monotonic() - sent_s.pop(reply.request_id)
                    outcomes[reply.code if isinstance(reply, ErrorReply) else "answered"] += 1
                    if not isinstance(reply, ErrorReply):
                        ages.append(age)
                        answers[reply.request_id % devices] += 1
    shares = [answers[device] for device in range(devices)]
    return {
        "sent": total,
        **outcomes,
        "no reply": len(sent_s),
        "fewest answers to a device": min(shares),
        "most": max(shares),
        "younger than 1 s %": percent(sum(age < 1 for age in ages), len(ages)),
        "99th percentile s": round(float(np.percentile(ages, 99)), 2),
        "MB after a third": megabytes[0],
        "MB at the end": megabytes[1],
    }
