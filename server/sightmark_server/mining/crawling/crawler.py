"""Crawling an area. Every step is committed with the steps it leads to, so a crawl resumes."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightmark_protocol.messages import Position
from sightmark_server.mining.crawling import ledger, mediawiki
from sightmark_server.mining.crawling.area import Area, Tile
from sightmark_server.mining.crawling.ledger import Ledger
from sightmark_server.mining.crawling.services import (
    ServiceName,
    Services,
    fetch_picture,
    understood,
)
from sightmark_server.mining.crawling.web import Access, LongWaitError, RefusedError, ServiceError

USUAL_MAX_PHOTOS = 10_000
_FIND_ARTICLES, _READ_ARTICLES, _SEED, _TILE = range(4)  # ranks
_SEED_M = 100
_ARTICLES_A_TASK = 5
_BAD_PICTURES_IN_A_ROW = 3


@dataclass(frozen=True)
class CrawlReport:
    photos: int
    articles: int
    dropped: dict[str, int]  # by the reason
    unreachable: list[str]
    is_complete: bool  # if not, the same call goes on


def crawl(
    folder: str | os.PathLike[str],
    area: Area,
    access: Access,
    service: ServiceName = "commons",
    *,
    wikipedia: bool = True,
    max_photos: int = USUAL_MAX_PHOTOS,
    on_photo: Callable[[int], object] = lambda _: None,
) -> CrawlReport:
    """Photos near articles come first. `on_photo` gets the count so far."""
    with Services(service, access) as services:
        services.photos  # noqa: B018  # a missing key is refused before the folder is made
        with ledger.opened(Path(folder)) as book:
            crawler = _Crawler(book, services)
            for tile in area.tiles():
                crawler.plan(service, area, _TILE, tile)
                if wikipedia and services.has_wikipedia:
                    crawler.plan(service, area, _FIND_ARTICLES, tile)
            book.commit()
            is_complete = crawler.run(service, max_photos, on_photo)
            articles, dropped, gaps = book.tally()
            return CrawlReport(
                book.kept, articles, dict(dropped), gaps + crawler.postponed, is_complete
            )


class _Crawler:
    def __init__(self, book: Ledger, services: Services) -> None:
        self._book, self._services = book, services
        self.postponed: list[str] = []
        self._failures_in_a_row = 0

    def plan(self, service: str, area: Area, rank: int, what: Tile | list[int]) -> None:
        if isinstance(what, list) or area.touches(what):
            kind = "photos" if rank >= _SEED else "articles"
            subject = what if isinstance(what, list) else dataclasses.asdict(what)
            self._book.plan([service, kind, dataclasses.astuple(area), subject], rank)

    def run(self, service: str, max_photos: int, on_photo: Callable[[int], object]) -> bool:
        book = self._book
        while True:
            photo, planned = book.next_photo(len(self.postponed)), book.next_task()
            if not (photo or planned) or book.kept >= max_photos:
                return not (photo or planned or self.postponed)
            named = photo[0].partition("-")[0] if photo else planned and planned[0][0]
            if named != service:
                raise ServiceError(
                    f"this folder's crawl of {named} is unfinished; finish that first"
                )
            if photo is not None:
                self._fetch(*photo)
                on_photo(book.kept)
            elif planned is not None:
                try:
                    with understood():
                        gap = self._do(*planned)
                except RefusedError as error:
                    gap = f"{_place(planned[0][3])}: the service refuses ({error})"
                book.finish(planned[0], gap)

    def _fetch(self, photo_id: str, address: str) -> None:
        try:
            self._book.keep(photo_id, *fetch_picture(self._services.photos.web, address))
        except RefusedError as error:
            self._book.drop(photo_id, str(error))
            self._book.commit()
        except LongWaitError:
            raise
        except ServiceError as error:  # one picture that never comes must not end every run
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= _BAD_PICTURES_IN_A_ROW:
                raise
            self.postponed.append(f"{photo_id}: {error}")
        else:
            self._failures_in_a_row = 0

    def _do(self, task: list[Any], rank: int) -> str | None:
        """Returns what stays unreachable."""
        service, _, bounds, subject = task
        south, west, north, east, circle = bounds
        area = Area(south, west, north, east, circle and tuple(circle))
        if rank == _READ_ARTICLES:
            self._read_articles(subject)
            return None
        tile = Tile(**subject)
        if rank == _FIND_ARTICLES:
            parts, gap = self._find_articles(service, area, tile)
        else:
            survey = self._services.photos.survey(tile)
            self._book.note(
                each
                for each in survey.photos
                if (at := each.about.position) is None or area.holds(at)
            )
            parts, gap = survey.tiles, survey.unreachable if rank == _TILE else None
        for part in reversed(parts):
            self.plan(service, area, rank, part)
        return gap and f"{_place(subject)}: {gap}"

    def _find_articles(self, service: str, area: Area, tile: Tile) -> tuple[list[Tile], str | None]:
        rows, parts = self._services.wikipedia.located_in(tile)
        places = {int(row["pageid"]): Position(row["lat"], row["lon"]) for row in rows}
        numbers = [number for number, place in places.items() if area.holds(place)]
        for start in range(0, len(numbers), _ARTICLES_A_TASK):
            self.plan(service, area, _READ_ARTICLES, numbers[start : start + _ARTICLES_A_TASK])
        for number in numbers:
            for seed in Area.around(places[number], _SEED_M).tiles():
                south, west = max(seed.south, tile.south), max(seed.west, tile.west)
                north, east = min(seed.north, tile.north), min(seed.east, tile.east)
                if south < north and west < east:
                    self.plan(service, area, _SEED, Tile(south, west, north, east))
        is_full = len(rows) >= mediawiki.PAGE
        return parts, f"Wikipedia lists only {len(rows)} of its articles" if is_full else None

    def _read_articles(self, numbers: list[int]) -> None:
        wikipedia = self._services.wikipedia
        for article in wikipedia.articles(numbers):
            if not self._book.has_article(article.link):
                pictures = []
                for address in article.pictures:
                    with contextlib.suppress(RefusedError):
                        pictures.append(fetch_picture(wikipedia.web, address))
                self._book.keep_article(article, pictures)


def _place(subject: Any) -> str:
    if isinstance(subject, list):
        return "some articles"
    tile = Tile(**subject)
    centre = f"{tile.centre.latitude:.5f}, {tile.centre.longitude:.5f}"
    return f"the {max(tile.sides_m):,.0f} m around {centre}"
