import dataclasses
import functools
import itertools
import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sightmark
from helpers import cli
from sightmark.simulator.photo_service import CONTACT, KEY, Page, PhotoService, Upload
from sightmark_protocol import pictures
from sightmark_protocol.messages import Position
from sightmark_server.mining import texts
from sightmark_server.mining.crawling import commons, flickr, mediawiki
from sightmark_server.mining.crawling.area import Area, Tile, metres_between
from sightmark_server.mining.crawling.services import Services
from sightmark_server.mining.crawling.web import Pace, RefusedError, ServiceError, Web
from sightmark_server.mining.photo import About

HERE = Position(51.75, -1.25)
AREA = Area.around(HERE, 1000)


@functools.cache
def jpeg(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (12, 16), np.uint8)
    return pictures.encode_jpeg(pictures.resize(noise, (160, 120)), 60)


def upload(number, north=0.0, east=0.0, data=None, **fields):
    about = About(
        f"Tower & <b>{number}</b>", ("Old towers", "Oxford"), f"Author {number}",
        f"account{number}", "CC BY 4.0",
        taken="2011-06-21T09:05:13", uploaded="2020-02-10T07:16:51",
        latitude=HERE.latitude + north, longitude=HERE.longitude + east,
    )  # fmt: skip
    return Upload(data or jpeg(number), dataclasses.replace(about, **fields))


def listed(folder):
    return json.loads((folder / "photos.json").read_text())


def surveyed(service, name, area=AREA):
    """The ids that a whole survey finds, with nothing downloaded, and what it cannot reach."""
    found, gaps, tiles = set(), [], area.tiles()
    with Services(name, service.access(name)) as services:
        while tiles:
            survey = services.photos.survey(tiles.pop())
            found |= {photo.id for photo in survey.photos}
            tiles += survey.tiles
            gaps += filter(None, [survey.unreachable])
    assert not service.offences
    return found, gaps


@pytest.mark.parametrize("name", ["commons", "flickr"])
def test_a_crawl_keeps_credits_and_dates_apart_and_stays_in_its_circle(name, tmp_path):
    with PhotoService([upload(1), upload(2, 0.008, 0.013)]) as service:
        report = sightmark.crawl(tmp_path, AREA, service.access(name), name)
    assert (report.photos, report.is_complete, service.offences) == (1, True, [])
    (photo,) = listed(tmp_path)
    assert (tmp_path / photo["file"]).read_bytes() == jpeg(1)
    expected = upload(1).about.as_json()
    for field in (
        "title",
        "author",
        "uploader",
        "licence",
        "taken",
        "uploaded",
        "latitude",
        "longitude",
    ):
        assert photo[field] == expected[field]
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("*.*"))


def test_commons_is_split_where_it_is_full_and_never_asked_for_a_box_it_refuses():
    places = (
        np.random.default_rng(0).normal(0, [[0.001]] * 700 + [[0.1]] * 50, (750, 2)).clip(-0.2, 0.2)
    )
    spot = [upload(0, 0.05, 0.05)] * 620
    with PhotoService([upload(0, *place) for place in places.tolist()] + spot) as service:
        found, gaps = surveyed(service, "commons", Area(51.5, -1.6, 52, -0.9))
    assert (len(found), gaps) == (750 + 620, [])


def test_a_full_spot_of_commons_is_reported_if_its_search_will_not_list_it(tmp_path):
    refusal = 200, {}, b'{"error": {"code": "search-text-disabled", "info": "no"}}'
    with PhotoService(
        [upload(1)] * 520, interfere=lambda _, q: refusal if "srsearch" in q else None
    ) as service:
        report = sightmark.crawl(
            tmp_path, Area.around((HERE.latitude, HERE.longitude), 12), service.access()
        )
    assert "51.750" in report.unreachable[0] and "only 500" in report.unreachable[0]


def test_a_full_spot_of_flickr_is_split_by_date(monkeypatch):
    days = [f"20{10 + n % 15}-0{1 + n % 9}-1{n % 7}T00:00:00" for n in range(4300)]
    with PhotoService([upload(0, uploaded=day) for day in days]) as service:
        found, gaps = surveyed(service, "flickr", Area.around(HERE, 90))
    assert (len(found), gaps) == (4300, [])
    monkeypatch.setattr(flickr, "_RESULTS", 250)
    with PhotoService([upload(0)] * 300) as service:
        assert surveyed(service, "flickr", Area.around(HERE, 90))[1] == [
            "Flickr lists only 250 of its 300 photos"
        ]


def test_photos_near_articles_come_first_and_a_crawl_goes_on_where_it_stopped(tmp_path):
    uploads = [upload(n, 0.005) for n in range(1, 6)] + [upload(n) for n in range(6, 9)]
    page = Page("Carfax Tower", "A tower.\nMore.", (51.75, -1.25), [upload(9)])
    with PhotoService(uploads, [page]) as service:
        first = sightmark.crawl(tmp_path, AREA, service.access(), max_photos=3)
        assert not first.is_complete and {p["latitude"] for p in listed(tmp_path)} == {51.75}
        service.interfere = lambda path, _: (503, {}, b"") if path > "/pictures/2.jpg" else None
        with pytest.raises(ServiceError, match="run this again"):
            sightmark.crawl(tmp_path, AREA, service.access())
        assert len(listed(tmp_path)) == 5
        service.interfere, service.requests = lambda *_: None, []
        last = sightmark.crawl(tmp_path, AREA, service.access())
    assert (last.photos, last.articles, last.is_complete) == (8, 1, True)
    assert [path for _, path, _ in service.requests] == [f"/pictures/{n}.jpg" for n in (3, 4, 5)]
    (article,) = json.loads((tmp_path / "articles.json").read_text())
    assert (article["extract"], article["link"]) == (
        "A tower.",
        "https://en.wikipedia.org/wiki/Carfax_Tower",
    )
    assert [(tmp_path / name).read_bytes() for name in article["pictures"]] == [jpeg(9)]


@pytest.mark.parametrize(
    ("name", "reply", "wait_s"),
    [
        ("commons", (429, {"Retry-After": "77"}, b""), 77),
        (
            "commons",
            (200, {"Retry-After": "9"}, b'{"error": {"code": "maxlag", "info": "lag"}}'),
            9,
        ),
        ("commons", (200, {}, b"<html>"), 5),
        ("flickr", (200, {}, b'{"stat": "fail", "code": 201, "message": "away"}'), 5),
        ("flickr", (502, {}, b""), 5),
    ],
)
def test_a_busy_service_is_given_its_time(name, reply, wait_s, tmp_path):
    replies = iter([reply])
    with PhotoService([upload(1)], interfere=lambda *_: next(replies, None)) as service:
        assert (
            sightmark.crawl(tmp_path, AREA, service.access(name), name, wikipedia=False).photos == 1
        )
    assert wait_s <= service.requests[1][0] - service.requests[0][0] < wait_s + 2


@pytest.mark.parametrize(("name", "a_minute"), [("commons", 200), ("flickr", 60)])
def test_calls_keep_under_the_rate_limit(name, a_minute):
    with PhotoService([]) as service, Services(name, service.access(name)) as services:
        for _ in range(5):
            services.photos.search("tower", 5)
    assert min(np.diff([at_s for at_s, _, _ in service.requests])) > 60 / a_minute


def test_repeats_placeholders_and_other_hosts_are_dropped(tmp_path):
    blank = pictures.encode_jpeg(np.full((300, 400), 240, np.uint8), 90)
    with PhotoService([]) as elsewhere:
        uploads = [
            upload(1),
            upload(2, data=jpeg(1)),
            upload(3, data=blank),
            upload(4, data=jpeg(4)[:400]),
        ]
        uploads += [upload(n, data=jpeg(5)) for n in range(5, 10)] + [
            upload(10),
            upload(11),
            upload(12),
        ]
        uploads += [
            dataclasses.replace(upload(13), address=f"{elsewhere.url}/pictures/1.jpg"),
            upload(14, licence=""),
        ]
        answers = {
            "/pictures/10.jpg": (302, {"Location": f"{elsewhere.url}/pictures/1.jpg"}, b""),
            "/pictures/11.jpg": (302, {"Location": "/images/photo_unavailable.png"}, b""),
            "/pictures/12.jpg": (404, {}, b""),
        }
        with PhotoService(uploads, interfere=lambda path, _: answers.get(path)) as service:
            report = sightmark.crawl(tmp_path, AREA, service.access("flickr"), "flickr")
    assert [path.name for path in (tmp_path / "photos").iterdir()] == ["flickr-1.jpg"]
    assert report.dropped == {
        "it repeats another": 1, "it is a placeholder": 7, "it is not a whole picture": 1,
        "it is not on the service's own hosts": 2, "it answers HTTP 404": 1,
    }  # fmt: skip
    assert not elsewhere.requests


@pytest.mark.parametrize(
    ("address", "is_own"),
    [
        ("https://upload.wikimedia.org/a.jpg", True),
        ("https://thumb.wikimedia.org/a.jpg", True),
        ("http://upload.wikimedia.org/a.jpg", False),
        ("https://upload.wikimedia.org:8443/a.jpg", False),
        ("https://upload.wikimedia.org.example.org/a.jpg", False),
        ("https://upload.wikimedia.org@example.org/a.jpg", False),
        ("file:///a.jpg", False),
    ],
)
def test_which_hosts_are_wikimedias(address, is_own, monkeypatch):
    monkeypatch.setattr(Web, "_get", lambda *_: b"asked")
    access = sightmark.Access(CONTACT)
    web = commons.Commons(access, Pace(1, access.clock)).web
    if is_own:
        assert web.download(address) == b"asked"
    else:
        with pytest.raises(RefusedError):
            web.download(address)


def test_the_command_needs_a_contact_and_names_a_bad_key_without_showing_it(tmp_path, monkeypatch):
    monkeypatch.delenv("SIGHTMARK_CONTACT", raising=False)
    monkeypatch.setenv("FLICKR_API_KEY", "wrong-secret")
    with PhotoService([upload(1)]) as service:
        command = "crawl", tmp_path / "c", "--near", 51.75, -1.25, "--per-minute", 9999, "--api"
        done = cli(*command, f"{service.url}/commons")
        assert done.returncode == 2 and "--contact" in done.stderr and not service.requests
        done = cli(*command, f"{service.url}/commons", "--contact", CONTACT, "--json")
        assert json.loads(done.stdout)["photos"] == 1
        done = cli(*command, f"{service.url}/flickr", "--contact", CONTACT, "--service", "flickr")
    assert (
        done.returncode == 1
        and "refuses the key" in done.stderr
        and "wrong-secret" not in done.stderr
    )


def test_a_forgotten_author_stays_out_of_a_crawl(tmp_path):
    with PhotoService([upload(1), upload(2), upload(3, 0.02, author="author_2")]) as service:
        sightmark.crawl(tmp_path, AREA, service.access())
        assert "erased 1 photo" in cli("forget", tmp_path, "--author", "AUTHOR 2").stdout
        assert sightmark.crawl(tmp_path, Area.around(HERE, 5000), service.access()).photos == 1
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*.*"))
    assert (
        jpeg(1) in kept
        and jpeg(2) not in kept
        and not re.search(rb"(?i)author.2|account[23]", kept)
    )


@settings(max_examples=60, derandomize=True)
@given(st.floats(-89, 89), st.floats(-180, 180), st.floats(10, 1e5), st.floats(0, 6.3))
def test_an_areas_tiles_cover_its_circle_anywhere_on_earth(north, east, radius_m, angle):
    area = Area.around(centre := Position(north, east), radius_m)
    step = (
        0.9
        * radius_m
        / 111_195
        * np.array([np.sin(angle), np.cos(angle) / np.cos(np.radians(north))])
    )
    place = Position(np.clip(north + step[0], -90, 90), (east + step[1] + 180) % 360 - 180)
    tiles = [
        part
        for tile in area.tiles()
        for half in tile.parts()
        for part in half.parts()
        if area.touches(part)
    ]
    if metres_between(centre, place) < radius_m:
        assert any(
            t.south <= place.latitude <= t.north and t.west <= place.longitude <= t.east
            for t in tiles
        )


@pytest.mark.parametrize(
    ("value", "date"),
    [
        ("Taken on 3 May 2015", "2015-05-03"),
        ("2015:09:12 13:47:48", "2015-09-12T13:47:48"),
        ('circa 1917 <div style="display: none;">date QS:P,+1917-01-02<div>x</div></div>', "1917"),
        ("0000-00-00 00:00:00", ""),
        ("Unknown date", ""),
    ],
)
def test_capture_dates_in_free_text(value, date):
    assert texts.date_in(texts.text_in_html(value)) == date


def test_saved_replies_of_the_real_services(shared):
    def saved(name):
        return json.loads((shared / f"recognition/photo-metadata/api/{name}.json").read_bytes())

    files = commons.listed_in(mediawiki.pages_in(saved("commons-imageinfo")["query"]), {})
    assert len(files) == 28 and all(f.about.licence and f.about.uploader for f in files)
    assert not any(
        "<" in text or "QS:" in text for f in files for text in (f.about.title, f.about.author)
    )
    assert (files[0].about.uploader, files[0].about.taken) == ("user0720", "2009-03-17")
    assert "user0727" in files[0].about.author and 49.41158 in {f.about.latitude for f in files}
    photos = flickr.listed_in(saved("flickr-photos-search")["photos"]["photo"])
    first = photos[0].about
    assert len(photos) == 30 and (first.taken[:10], first.uploaded[:10]) == (
        "2011-11-05",
        "2020-02-10",
    )
    assert (first.licence, first.author, first.uploader) == (
        "CC BY-NC-SA 2.0",
        "user0717",
        "user0716",
    )
    replies = [each["reply"] for each in saved("wikipedia-geosearch")]
    answers = itertools.cycle((200, {}, json.dumps(reply).encode()) for reply in replies)
    with (
        PhotoService([], interfere=lambda *_: next(answers)) as service,
        Services("commons", service.access()) as services,
    ):
        with pytest.raises(RefusedError, match="invalid-coord"):
            services.wikipedia.located_in(Tile(0, 0, 0.01, 0.01))
        assert services.wikipedia.located_in(Tile(0, 0, 0.01, 0.01))[0][0]["title"] == "Null Island"
