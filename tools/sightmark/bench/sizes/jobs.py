"""Crawling, mining and annotating, at one size and at ten times that."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from sightmark.bench.commands import run_command
from sightmark.bench.machine import timed
from sightmark.bench.sizes import inputs
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark.simulator import town
from sightmark.simulator.photo_service import PhotoService, Upload
from sightmark_protocol.messages import Position
from sightmark_server.mining.crawling.area import Area
from sightmark_server.mining.crawling.crawler import crawl

_PHOTOS_OF_EACH = 10


def run(folder: Path | None) -> Iterator[Table]:
    murals = list(inputs.posters(folder, 40).items())
    rows: dict[str, Row] = {}
    for count in (len(murals) // 10, len(murals)):
        visit = town.visit(dict(murals[:count]), _PHOTOS_OF_EACH, 2 * count, inputs.SEED)
        with tempfile.TemporaryDirectory() as name:
            for job, cost in _costs(visit, Path(name)):
                rows.setdefault(job, {"job": job})[f"{len(visit)} photos"] = cost
    yield Table(
        "jobs",
        "A simulated town, crawled from a mock of Commons that skips its waits. Seconds on all "
        "cores, and a command's peak MB.",
        list(rows.values()),
    )


def _costs(visit: list[town.Snapshot], scratch: Path) -> Iterator[tuple[str, str]]:
    crawled, mined, holiday = scratch / "crawl", scratch / "catalogue", scratch / "holiday"
    with PhotoService([Upload(each.jpeg, each.about) for each in visit], []) as service:
        area = Area.around(Position(*town.CENTRE), 10_000)
        report, ms = timed(crawl, crawled, area, service.access())
    assert report.photos == len(visit), report
    yield "crawl, in Python", f"{ms / 1000:.1f}"
    with Catalogue(scratch / "other") as catalogue:
        yield "mine, in Python", f"{timed(catalogue.mine, crawled)[1] / 1000:.1f}"
    holiday.mkdir()
    for number, each in enumerate(visit):
        (holiday / f"{number}.jpg").write_bytes(each.jpeg)
    commands = {
        "mine": ("mine", crawled, mined),
        "mine again, with nothing new": ("mine", crawled, mined),
        "annotate": ("annotate", mined, holiday, "-o", scratch / "gallery"),
        "forget one author": ("forget", mined, "--author", "visitor1"),
    }
    for job, arguments in commands.items():
        ran = run_command(*arguments)
        yield job, f"{ran.seconds:.1f}; {ran.megabytes}"
