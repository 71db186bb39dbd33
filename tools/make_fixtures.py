"""Add the present formats to `tests/fixtures/`: `python tools/make_fixtures.py [FOLDER]`.

A file that is there is never written again, since it stands for the version that made it.
The pictures are the sample photos and the simulator's; all text and places are made up.
"""

import dataclasses
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import msgpack
import numpy as np
import zmq
from zmq.utils import z85

import sightmark
from sightmark import sample_photos
from sightmark.bench.serving import serving
from sightmark.simulator import scene, town
from sightmark.simulator.script import Script
from sightmark.simulator.sequence import Sequence as Walk
from sightmark.simulator.sequence import SequenceOptions
from sightmark_edge import events
from sightmark_edge.traces.topics import FORMAT
from sightmark_protocol import messages, pictures, wire
from sightmark_protocol.keys import Keyring
from sightmark_server.catalogue.schema import FORMAT_VERSION

PLACE = messages.Position(*town.CENTRE, accuracy_m=12.5)


def small(name: str, width: int) -> bytes:
    photo = sample_photos.posters()[name]
    return pictures.encode_jpeg(
        pictures.resize(photo, (width, width * len(photo) // photo.shape[1])), 80
    )


def walk() -> Walk:
    wall = scene.gallery({"poster": sample_photos.posters()["Astronaut"]}, seed=0)
    return Walk(wall, Script(), SequenceOptions(seconds=0.4, size=(320, 240)))


def make_catalogue(file: Path, scratch: Path) -> None:
    """A backup, which unpacks to the catalogue's folder."""
    (scratch / "poster.jpg").write_bytes(small("Astronaut", 256))
    (scratch / "front.jpg").write_bytes(small("Cat", 256))
    (scratch / "near.jpg").write_bytes(small("Cat", 200))
    (scratch / "town").mkdir()
    rows = []
    for number, each in enumerate(
        town.visit({"Coffee": sample_photos.posters()["Coffee"]}, 3, 0, 0)
    ):
        photo = cv2.imdecode(np.frombuffer(each.jpeg, np.uint8), cv2.IMREAD_COLOR)
        jpeg = pictures.encode_jpeg(pictures.resize(photo, (400, 300)), 70)
        (scratch / f"town/{number}.jpg").write_bytes(jpeg)
        rows.append({"file": f"{number}.jpg", **each.about.as_json()})
    (scratch / "town/photos.json").write_text(json.dumps(rows))
    with sightmark.Catalogue(scratch / "catalogue") as catalogue:
        catalogue.add(
            scratch / "poster.jpg", title="Astronaute, côté", kind="flat", width_m=0.3,
            position=town.CENTRE, link="https://example.org/poster", description="Two\nlines.",
            credit="NASA", fields={"room": "W204", "floor": 2},
        )  # fmt: skip
        catalogue.add(scratch / "front.jpg", object_id="cat", kind="solid")
        catalogue.add(scratch / "near.jpg", object_id="cat", box=(20, 10, 180, 120))
        catalogue.mine(scratch / "town")
        catalogue.prepare_search()
        catalogue.wait_for_merges()
        catalogue.backup(file)
    file.chmod(0o644)


def make_trace(file: Path, catalogue: Path) -> None:
    """A short run with every topic and every kind of event."""

    def from_a_jpeg_camera(event: events.Event) -> events.Event:
        if not isinstance(event, events.Frame):
            return event
        jpeg = pictures.encode_jpeg(event.pixels, 80)
        grey = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        return dataclasses.replace(event, pixels=grey, encoded=jpeg, colour=None)

    def with_rare_events(run: Sequence[events.Event]) -> Iterator[events.Event]:
        *_, (place, last) = ((n, e) for n, e in enumerate(run) if isinstance(e, events.Frame))
        yield from run[:place]
        yield events.OrientationSample(last.t_ns, (0.5, 0.5, -0.5, 0.5))
        yield events.Located(PLACE)
        yield events.DeviceState("position", "unplugged")
        yield events.Located(None)
        yield events.RequestFailed(1000, is_declined=True)
        yield events.CatalogueChanged()
        yield events.Shed(1, "heat")
        yield last

    source, plain = walk().source(), catalogue.with_name("plain.mcap")
    calibration = dataclasses.replace(source.calibration, imu_offset_ns=1_000_000)
    with sightmark.Session(
        catalogue, calibration=calibration, reply_delay_ms=100, record=plain
    ) as session:
        list(session.run(map(from_a_jpeg_camera, source.events)))
    # Only a replay takes a request's outcome from its caller.
    recording = sightmark.Recording(
        plain.with_name("whole.mcap"), about={"source": "the simulator"}
    )
    with sightmark.Session(None, calibration=calibration, dwell_s=0.1, record=recording) as session:
        list(session.run(with_rare_events(list(sightmark.open_source(plain).events))))
    sightmark.cut_trace(recording.path, file, from_s=0.15)  # so that it starts at a checkpoint


def make_messages(file: Path, catalogue: Path) -> None:
    """A msgpack list of [request, reply], each as the bytes that went over the wire."""
    report = messages.DeviceReport("guide-1", "0.1.0", "ok", "late", 29.5, 51.5, 2**33)
    details = messages.ObjectDetails(
        "copy", "Copie, côté", "Two\nlines.", "https://example.org/copy", "NASA", "flat", 0.3, PLACE
    )
    corners = ((1.0, 2.0), (150.0, 2.0), (150.0, 155.0), (1.0, 155.0))
    frame = pictures.encode_jpeg(walk().frame(0).pixels, 80)
    requests: list[messages.Request] = [
        messages.StatusRequest(1, report),
        messages.RecognizeRequest(
            2,
            frame,
            7,
            (10.0, 20.0),
            (0.5, 0.5),
            PLACE,
            False,
            True,
            ("held",),
            ("gone",),
            30_000.0,
        ),
        messages.DetailsRequest(3, "poster"),
        messages.ListRequest(4, after=1),
        messages.PictureRequest(5, number=2),
        messages.AddRequest(
            6, details, small("Astronaut", 160), "copy.jpg", corners, '{"room": "W1"}', "new"
        ),
        messages.RemoveRequest(7, "copy", "copy.jpg"),
        messages.DetailsRequest(8, "copy"),  # for an error
    ]
    sent = list(map(wire.encode, requests))
    file.write_bytes(msgpack.packb(list(zip(sent, exchange(catalogue, sent), strict=True))))


def exchange(catalogue: Path, requests: Sequence[bytes]) -> list[bytes]:
    """A server's replies to an admin who has nothing but ZeroMQ."""
    pairing = Keyring(catalogue).add("admin", "admin")
    with (
        serving(catalogue, "--always-keys", "--workers", "1") as served,
        zmq.Context() as context,
        context.socket(zmq.REQ) as socket,
    ):
        secret = z85.encode(pairing.secret)
        socket.curve_serverkey, socket.curve_secretkey = pairing.server_public, secret
        socket.curve_publickey = zmq.curve_public(secret)
        socket.linger, socket.rcvtimeo = 0, 120_000
        socket.connect(served.endpoint)
        replies = []
        for request in requests:
            socket.send(request)
            replies.append(socket.recv())
        return replies


def present_files(folder: Path) -> tuple[Path, Path, Path]:
    return (
        folder / f"catalogue-format-{FORMAT_VERSION}.zip",
        folder / f"trace-format-{FORMAT}-every-topic.mcap",
        folder / f"messages-protocol-{messages.VERSION}.msgpack",
    )


def main(folder: Path) -> None:
    backup, trace, conversation = present_files(folder)
    with tempfile.TemporaryDirectory() as scratch:
        if not backup.exists():
            make_catalogue(backup, Path(scratch))
        sightmark.Catalogue.restore(backup, catalogue := Path(scratch, "museum")).close()
        if not trace.exists():
            make_trace(trace, catalogue)
        if not conversation.exists():
            make_messages(conversation, catalogue)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "tests/fixtures")
