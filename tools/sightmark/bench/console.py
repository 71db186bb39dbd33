"""What the console costs: pages in a large catalogue, HTTP over ZeroMQ, and the phone's view."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from sightmark.bench import crowd, data
from sightmark.bench.browser import camera_flags, chromium
from sightmark.bench.machine import timed
from sightmark.bench.serving import Served, http_client, serving
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark.client import Client
from sightmark.simulator import export, scene
from sightmark.simulator.script import SCRIPTS
from sightmark.simulator.sequence import Sequence, SequenceOptions
from sightmark_protocol import extras

_SIZES = (1000, 100_000)
_OPTIONS = ("--workers", "1", "--console", "0")
_PAGES = {
    "the first page": "/api/objects",
    "a late page": "/api/objects?before=900",
    "a search with many results": "/api/objects?search=synthetic",
    "a search with none": "/api/objects?search=zebra+crossing",
    "a thumbnail": "/api/picture?number=1",
}
_PHONE_S = 10
# It notes when each reply comes, and how long it took.
_SPY = """window.replies = []; const sent = [], send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  const note = () => replies.push(performance.now() - sent.shift());
  if (!this.isWatched) this.addEventListener("message", note);
  this.isWatched = true; sent.push(performance.now()); send.call(this, data);
};"""


def run(folder: Path | None) -> Iterator[Table]:
    collection = data.recognition_collection(folder)
    with tempfile.TemporaryDirectory() as name:
        small, large = Path(name, "small"), Path(name, "large")
        synthesiser = crowd.Synthesiser(collection.distractors)
        for own, size in zip((small, large), _SIZES, strict=True):
            with Catalogue(own) as catalogue:
                data.enrol(catalogue, collection)
                synthesiser.fill(own, len(catalogue.objects()), size)
        with serving(small, *_OPTIONS) as first, serving(large, *_OPTIONS) as second:
            yield Table(
                "console: pages",
                "Median milliseconds over HTTP, taking turns. Most objects are synthetic.",
                list(_pages(first, second)),
            )
            yield Table(
                "console: recognition",
                f"Medians of {len(collection.queries)} photos, taking turns.",
                [_recognition(first, [query.path for query in collection.queries])],
            )
    if chromium():
        yield Table(
            "console: phone",
            "Headless Chromium, with a simulated walk at 640 x 480 and 30 frames a second as its "
            "camera. It shares the cores with the server. Delay is from sending to the scene.",
            list(_phone(folder)),
        )


def _pages(*consoles: Served) -> Iterator[Row]:
    with http_client(consoles[0]) as small, http_client(consoles[1]) as large:
        for name, path in _PAGES.items():
            pairs = [
                [timed(lambda c=c, p=path: c.get(p).raise_for_status())[1] for c in (small, large)]
                for _ in range(100)
            ]
            few, many = map(statistics.median, zip(*pairs, strict=True))
            yield {
                "request": name,
                f"{_SIZES[0]:,} objects": round(few, 2),
                f"{_SIZES[1]:,}": round(many, 2),
                "ratio": round(many / few, 2),
                "the first time": round(pairs[0][1], 1),
            }


def _recognition(served: Served, photos: list[Path]) -> Row:
    with http_client(served) as web, Client(served.endpoint) as client:

        def post(picture: bytes) -> object:
            return web.post("/api/recognize", content=picture).raise_for_status().json()

        times: dict[object, list[float]] = {post: [], client.recognize: []}
        for number, photo in enumerate(photos):
            picture, ways = photo.read_bytes(), [post, client.recognize]
            client.recognize(picture)  # so that neither pays for unpacking the views
            for way in ways[:: (-1) ** number]:
                times[way].append(timed(way, picture)[1])
    http_ms, zmq_ms = map(statistics.median, times.values())
    return {
        "HTTP ms": round(http_ms, 1),
        "ZeroMQ ms": round(zmq_ms, 1),
        "more %": round(100 * (http_ms / zmq_ms - 1), 1),
    }


def _phone(folder: Path | None) -> Iterator[Row]:
    gallery = scene.gallery(data.covers(folder, 3), seed=0)
    film = Sequence(gallery, SCRIPTS["calm"], SequenceOptions(seconds=4))
    with (
        tempfile.TemporaryDirectory() as name,
        serving(export.enrol(gallery, Path(name)), *_OPTIONS) as served,
        extras.need("dev", "playwright.sync_api").sync_playwright() as driver,
    ):
        flags = camera_flags(
            (film.frame(n).pixels for n in range(film.frame_count)), Path(name, "camera.y4m")
        )
        browser = driver.chromium.launch(executable_path=chromium(), args=flags)
        for slowing in (1, 10):
            page = browser.new_page(viewport={"width": 390, "height": 780})
            page.add_init_script(_SPY)
            page.goto(served.addresses[-1].replace("/?", "/phone?"))
            page.click("#start")
            page.wait_for_selector("#seen button")
            page.context.new_cdp_session(page).send(
                "Emulation.setCPUThrottlingRate", {"rate": slowing}
            )
            page.evaluate("replies.length = 0")
            started_s = time.monotonic()
            time.sleep(_PHONE_S)
            delays = page.evaluate("replies")
            yield {
                "browser slowed by": slowing,
                "frames a second": round(len(delays) / (time.monotonic() - started_s), 1),
                "median delay ms": round(statistics.median(delays), 1),
                "in its last tenth": round(statistics.median(delays[-len(delays) // 10 :]), 1),
            }
            page.close()
