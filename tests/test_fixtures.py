"""What earlier versions wrote, and every later one must read. Never make these files again."""

import dataclasses
import hashlib
import json
import runpy
import shutil
from pathlib import Path

import msgpack
import numpy as np
import pytest
from mcap.reader import make_reader

import sightmark
from helpers import cli, ids_in, photograph
from sightmark.simulator import town
from sightmark_edge import events
from sightmark_edge.results import corner_distance
from sightmark_protocol import wire

FIXTURES = Path(__file__).with_name("fixtures")
MAKER = runpy.run_path(str(FIXTURES.parents[1] / "tools/make_fixtures.py"))
CATALOGUE = FIXTURES / "catalogue-format-2.zip"
TRACE = FIXTURES / "trace-format-1-every-topic.mcap"
MESSAGES = FIXTURES / "messages-protocol-1.msgpack"
MINED = "coffee-mural-038547"


def holds(read, written):
    """Whether all that was written is there. A later version may have more fields."""
    if dataclasses.is_dataclass(read):
        read = vars(read)
    if isinstance(written, dict):
        return all(key in read and holds(read[key], value) for key, value in written.items())
    if isinstance(written, list | tuple):
        return len(read) == len(written) and all(map(holds, read, written))
    return read == written


@pytest.fixture
def museum(tmp_path):
    sightmark.Catalogue.restore(CATALOGUE, tmp_path / "museum").close()
    return tmp_path / "museum"


def test_each_present_format_has_its_fixture():
    missing = [file.name for file in MAKER["present_files"](FIXTURES) if not file.exists()]
    assert not missing, "run tools/make_fixtures.py, and test what it adds"


def test_the_script_makes_what_is_missing_and_nothing_else(tmp_path):
    kept, *others = MAKER["present_files"](tmp_path)
    shutil.copy(FIXTURES / kept.name, kept)
    MAKER["main"](tmp_path)
    assert kept.read_bytes() == (FIXTURES / kept.name).read_bytes()
    assert all(10_000 < file.stat().st_size < 500_000 for file in others)


@pytest.mark.parametrize("as_backup", [True, False])
def test_a_catalogue_of_format_2_opens_whole(as_backup, tmp_path, posters):
    if as_backup:
        sightmark.Catalogue.restore(CATALOGUE, tmp_path / "old").close()
    else:
        shutil.unpack_archive(CATALOGUE, tmp_path / "old")
    blank = dict.fromkeys(("width_m", "position", "link", "description", "credit", "taken"))
    expected = [
        {**blank, "id": "cat", "title": "cat", "kind": "solid", "fields": {},
         "images": ["front.jpg", "near.jpg"]},
        {**blank, "id": MINED, "title": "Coffee Mural", "kind": "solid", "images": ["1.jpg"],
         "position": [-48.869802, -123.390109], "credit": "photos: visitor2, CC BY 4.0",
         "fields": {"labels": ["Coffee Mural", "Muraltown", "sunny"], "photos": 3,
                    "tags": ["Coffee", "Muraltown", "Coffee Mural", "Mural", "sunny"],
                    "photographers": 3}},
        {**blank, "id": "poster", "title": "Astronaute, côté", "kind": "flat", "width_m": 0.3,
         "position": [-48.87, -123.39], "images": ["poster.jpg"], "description": "Two\nlines.",
         "link": "https://example.org/poster", "credit": "NASA",
         "fields": {"room": "W204", "floor": 2}},
    ]  # fmt: skip
    with sightmark.Catalogue(tmp_path / "old", create=False) as catalogue:
        assert holds(catalogue.objects(), expected), catalogue.objects()
        photos = sorted(catalogue.photos(MINED), key=lambda photo: photo.name)
        assert [(p.name, p.about.title, p.about.credit, p.about.taken, p.box) for p in photos] == [
            ("0.jpg", "Coffee Mural", "visitor1, CC BY 4.0", "2026-01-01T12:00:00",
             (0.063, 0.061, 0.869, 0.897)),
            ("1.jpg", "Coffee Mural, Muraltown", "visitor2, CC BY 4.0", "2026-02-02T12:00:00",
             (0.131, 0.12, 0.871, 0.998)),
            ("2.jpg", "IMG_1658", "visitor3, CC BY 4.0", "2026-03-03T12:00:00",
             (0.083, 0.123, 0.7, 0.796)),
        ]  # fmt: skip
        for photo in photos:
            assert hashlib.sha256(photo.read(Path(catalogue))).hexdigest() == photo.sha256

        frame, truth = photograph({"poster": posters["Astronaut"]})
        (found,) = catalogue.recognize(frame)
        assert found.id == "poster" and corner_distance(found.corners, truth["poster"]) < 1.5
        assert ids_in(catalogue, posters["Cat"]) == ["cat"]
        assert ids_in(catalogue, posters["Coffee"]) == [MINED]
        similar = catalogue.search(posters["Cat"], top=2)
        assert {result.image for result in similar} == {"front.jpg", "near.jpg"}
        assert catalogue.check().problems == []


def test_new_photos_join_what_format_2_mined(museum, posters, tmp_path):
    (tmp_path / "more").mkdir()
    (visit,) = town.visit({"Coffee": posters["Coffee"]}, 1, 0, seed=1)
    (tmp_path / "more/new.jpg").write_bytes(visit.jpeg)
    with sightmark.Catalogue(museum) as catalogue:
        catalogue.mine(tmp_path / "more")
        assert len(catalogue.photos(MINED)) == 4
        assert catalogue.forget("visitor2") == 1
        assert ids_in(catalogue, posters["Coffee"]) == [MINED]


def test_a_trace_of_format_1_gives_all_that_it_holds():
    with TRACE.open("rb") as file:
        stored = [(c.topic, m.data) for _, c, m in make_reader(file).iter_messages()]
    assert len({topic for topic, _ in stored}) == 10

    def written(wanted):
        return [json.loads(data) for topic, data in stored if topic == wanted]

    source = sightmark.open_source(TRACE)
    read = list(source.events)

    def of(*kinds):
        return [event for event in read if isinstance(event, kinds)]

    assert holds(source.calibration.intrinsics, {"fx": 256, "fy": 256, "cx": 159.5, "cy": 119.5})
    np.testing.assert_array_equal(source.calibration.cam_from_imu, np.eye(3))
    assert source.calibration.imu_offset_ns == 1_000_000
    assert holds(source.settings, {"smoothing": True, "dwell_s": 0.1})
    assert holds(of(events.ImuSample), written("/imu"))
    assert holds(of(events.OrientationSample), written("/orientation"))
    assert [frame.noted for frame in of(events.Frame)] == written("/frames")
    assert {frame.pixels.shape for frame in of(events.Frame)} == {(240, 320)}
    (checkpoint,), (reply,) = of(events.Checkpoint), of(events.RecognizeReply)
    assert (checkpoint.memory.frame, checkpoint.memory.objects[1].id) == (5, "poster")
    assert len(checkpoint.memory.templates) == 1
    assert [found.as_json() for found in reply.objects] == written("/replies")[0]["objects"]
    assert read[-7:-1] == [
        events.Located(sightmark.Position(-48.87, -123.39, 12.5)),
        events.DeviceState("position", "unplugged"),
        events.Located(None),
        events.RequestFailed(1000, is_declined=True),
        events.CatalogueChanged(),
        events.Shed(1, "heat"),
    ]


def test_a_trace_of_format_1_replays_and_is_reported(tmp_path):
    source = sightmark.open_source(TRACE)
    run = list(source.events)
    with sightmark.Session(None, calibration=source.calibration, **source.settings) as session:
        results = [result for _, result in session.run(run)]
    recorded = [event.noted for event in run if isinstance(event, events.Frame)]
    assert [result.frame for result in results] == list(range(5, 12))
    for result, line in zip(results, recorded, strict=True):
        (found,), (then,) = result.objects, line["objects"]
        assert (found.track, found.id, found.state) == (1, "poster", "visual")
        assert corner_distance(found.corners, then["corners"]) < 0.5
        assert found.pose.translation == pytest.approx(then["pose"]["translation"], abs=0.01)
    assert results[-1].selected == 1
    assert cli("report", TRACE, "-o", tmp_path / "page.html").returncode == 0
    assert "unplugged" in (tmp_path / "page.html").read_text()


def test_every_message_of_protocol_1_is_read_and_written_whole():
    types = set()
    for data in (data for pair in msgpack.unpackb(MESSAGES.read_bytes()) for data in pair):
        written, message = msgpack.unpackb(data), wire.decode(data)
        assert holds(msgpack.unpackb(wire.encode(message)), written), written["type"]
        types.add(written["type"])
    requests = ("status", "recognize", "details", "list", "picture", "add", "remove")
    assert types == {*requests, *(f"{name}_reply" for name in requests), "error"}


def test_a_server_answers_a_client_of_protocol_1_as_it_did(museum):
    def steady(fields):
        """Without what a better recogniser, encoder or wording would change."""
        if isinstance(fields, list):
            return list(map(steady, fields))
        if not isinstance(fields, dict):
            return bytes if isinstance(fields, bytes) else fields
        loose = ("confidence", "corners", "key", "template_key", "revision", "message", "reason")
        return {k: type(v) if k in (*loose, "grade") else steady(v) for k, v in fields.items()}

    requests, replies = zip(*msgpack.unpackb(MESSAGES.read_bytes()), strict=True)
    then, now = (
        list(map(msgpack.unpackb, each)) for each in (replies, MAKER["exchange"](museum, requests))
    )
    assert holds(steady(now), steady(then)), steady(now)
    assert corner_distance(now[1]["objects"][0]["corners"], then[1]["objects"][0]["corners"]) < 2
