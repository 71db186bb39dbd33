"""A server after very many requests, good and bad."""

import contextlib
import statistics
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import msgpack
import numpy as np
import zmq

from sightmark import sample_photos
from sightmark.bench.machine import timed
from sightmark.bench.serving import Served, descriptor_count, serving
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark.client import Client
from sightmark.session import Session
from sightmark_edge.events import SECOND
from sightmark_protocol import limits, messages, pictures, wire
from sightmark_protocol.keys import Keyring, Pairing, public_of
from sightmark_protocol.memory import private_bytes

_REQUESTS = 100_000
_HOUR = 3600 * SECOND
_ODD_VALUES: list[Any] = [
    None, True, -1, 2**64 - 1, -(2**63), 1e308, float("nan"), "", "x" * 5000, "\0", b"",
    b"\xff\xd8\xff", [], [[]] * 256, [1e300, 1e-300], ["a"] * 300, {}, {1: 2}, {"latitude": 1e9},
    msgpack.ExtType(5, b""),
]  # fmt: skip


def run(_: Path | None) -> Iterator[Table]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Catalogue(Path(scratch, "catalogue")) as catalogue,
    ):
        for name, picture in sample_photos.posters().items():
            cv2.imwrite(f"{scratch}/{name}.png", picture)
            catalogue.add(f"{scratch}/{name}.png")
        yield Table(
            "endurance, requests in a row",
            f"{_REQUESTS:,} requests of 64 x 48 frames from one session. Its clock is five hours "
            "off, and steps up to an hour either way every 100 frames.",
            list(_in_a_row(catalogue)),
        )
        yield Table(
            "endurance, bad input",
            "Seeded malformed, oversized and many-part messages and picture bombs from a paired "
            "device; a message of 1 GB; and requests with no key, an unknown and a revoked one.",
            [abused(catalogue, _REQUESTS)],
        )


def _in_a_row(catalogue: Catalogue) -> Iterator[Row]:
    random = np.random.default_rng(0)
    photo = pictures.grey_copy(sample_photos.load("grass.png"))
    t_ns, sent, times = 5 * _HOUR, 0, []
    with serving(catalogue) as served, Session(served.endpoint, reply_delay_ms=0) as session:
        while sent < _REQUESTS:
            t_ns += 4 * SECOND if sent % 100 else int(random.integers(-_HOUR, _HOUR))
            x, y = random.integers(400, size=2)
            result, ms = timed(session.track, photo[y : y + 48, x : x + 64], t_ns)
            if result.sent_bytes:
                sent += 1
                times.append(ms)
            else:
                t_ns += 4 * SECOND
            if len(times) == _REQUESTS // 5:
                yield {
                    "requests": sent,
                    "median ms": round(statistics.median(times), 2),
                    "server MB": served.megabytes(),
                    "server descriptors": served.descriptors(),
                    "device MB": round(private_bytes() / 1e6, 1),
                    "device descriptors": descriptor_count(),
                }
                times = []


def abused(catalogue: Catalogue, count: int) -> Row:
    keyring = Keyring(Path(catalogue))
    paired, revoked = keyring.add("paired", "query"), keyring.add("revoked", "admin")
    keyring.revoke("revoked")
    unknown = Pairing(paired.server_public, bytes(range(32)))
    before = catalogue.objects()
    with (
        serving(catalogue, "--always-keys", "--workers", "1") as served,
        zmq.Context() as context,
        contextlib.ExitStack() as stack,
    ):
        workers, resting = served.workers(), served.megabytes()
        peak = stack.enter_context(_peak_megabytes(served))
        strangers = [
            stack.enter_context(_dealer(context, served, key)) for key in (None, unknown, revoked)
        ]
        for stranger in strangers:
            stranger.send(wire.encode(messages.StatusRequest(1)), zmq.NOBLOCK)
        outcomes = _send_bad_messages(context, served, paired, count)
        _send_without_end(context, served, paired)
        with Client(served.endpoint, key=paired.code) as client:
            client.status()
        return {
            "messages": count,
            **outcomes,
            "answers to strangers": sum(bool(stranger.poll(0)) for stranger in strangers),
            "objects changed": int(catalogue.objects() != before),
            "workers lost": len(set(workers) - set(served.workers())),
            "MB at rest": resting,
            "MB at most": max(peak),
            "MB afterwards": served.megabytes(),
        }


def _send_bad_messages(
    context: zmq.Context[Any], served: Served, pairing: Pairing, count: int
) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    socket = _dealer(context, served, pairing)
    for parts in _bad_messages(count):
        socket.send_multipart(parts)
        if max(map(len, parts)) > limits.MAX_MESSAGE_BYTES:
            outcomes["dropped for size"] += not socket.poll(200)
            socket.close()
            socket = _dealer(context, served, pairing)
        elif socket.poll(20_000):
            reply = wire.decode(socket.recv_multipart()[-1])
            outcomes[reply.code if isinstance(reply, messages.ErrorReply) else "still valid"] += 1
        else:
            outcomes["no reply"] += 1
    socket.close()
    return outcomes


def _bad_messages(count: int) -> Iterator[list[bytes]]:
    random = np.random.default_rng(0)
    jpeg = pictures.encode_jpeg(random.integers(0, 256, (24, 32), dtype=np.uint8), 50)
    sound = [
        wire.encode(request)
        for request in (
            messages.RecognizeRequest(1, jpeg, position=messages.Position(1, 2), tracked=("a",)),
            messages.StatusRequest(1, messages.DeviceReport("a", "1")),
            messages.DetailsRequest(1, "absent"),
            messages.ListRequest(1, 99),
            messages.PictureRequest(1, 99),
            messages.AddRequest(1, messages.ObjectDetails("new"), jpeg),
            messages.RemoveRequest(1, "Cat"),
        )
    ]
    heavy = [[wire.encode(messages.RecognizeRequest(1, bomb))] for bomb in _picture_bombs(jpeg)]
    heavy += [[bytes(limits.MAX_MESSAGE_BYTES + 1)], [b"x"] * 5000, [b"\x91" * 10**6]]
    heavy.append([msgpack.packb([[[[]] * 120] * 256] * 256)])
    for number in range(count):
        data, kind = bytearray(sound[random.integers(len(sound))]), random.integers(5)
        if number % 1000 < len(heavy):
            yield heavy[number % 1000]
        elif kind == 0:
            for place in random.integers(len(data), size=random.integers(1, 6)):
                data[place] = random.integers(256)
            yield [bytes(data)]
        elif kind == 1:
            yield [bytes(data[: random.integers(len(data))]) + random.bytes(number % 9)]
        elif kind == 2:
            yield [random.bytes(number % 40) for _ in range(random.integers(1, 30))]
        else:
            fields = msgpack.unpackb(data)
            fields[random.choice(list(fields))] = _ODD_VALUES[random.integers(len(_ODD_VALUES))]
            yield [msgpack.packb(fields)]


def _picture_bombs(jpeg: bytes) -> list[bytes]:
    """A header that claims 4 billion pixels, and a large picture of thousands of empty scans."""
    size_at = jpeg.index(b"\xff\xc0") + 5
    flags = [cv2.IMWRITE_JPEG_PROGRESSIVE, 1]
    progressive = cv2.imencode(".jpg", np.zeros((4096, 4096), np.uint8), flags)[1].tobytes()
    last_scan = progressive[progressive.rindex(b"\xff\xda") : -2]
    return [
        jpeg[:size_at] + b"\xff\x00\xff\x00" + jpeg[size_at + 4 :],
        progressive[:-2] + last_scan * 5000 + progressive[-2:],
    ]


def _send_without_end(context: zmq.Context[Any], served: Served, pairing: Pairing) -> None:
    """A gigabyte in one message, each part of which is within the limit."""
    part = zmq.Frame(bytes(2**22))
    with _dealer(context, served, pairing) as socket:
        socket.reconnect_ivl = -1
        with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            socket.send_multipart([part] * 256, copy=False)
            zmq.select([socket, monitor], [], [], 60)
            socket.disable_monitor()


def _dealer(
    context: zmq.Context[Any], served: Served, pairing: Pairing | None
) -> zmq.Socket[bytes]:
    socket = context.socket(zmq.DEALER)
    socket.linger = 0
    if pairing is not None:
        socket.curve_serverkey, socket.curve_secretkey = pairing.server_public, pairing.secret
        socket.curve_publickey = public_of(pairing.secret)
    socket.connect(served.endpoint)
    return socket


@contextlib.contextmanager
def _peak_megabytes(served: Served) -> Iterator[list[float]]:
    """A list whose one item is the most so far."""
    peak, stop = [served.megabytes()], threading.Event()

    def sample() -> None:
        while not stop.wait(0.01):
            peak[0] = max(peak[0], served.megabytes())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield peak
    finally:
        stop.set()
        thread.join()
