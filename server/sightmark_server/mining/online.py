"""The steps of mining that ask a service: more photos of an object, and its article."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from sightmark_protocol.errors import PictureError
from sightmark_protocol.messages import Position
from sightmark_server.mining import clustering
from sightmark_server.mining.articles import Article
from sightmark_server.mining.collection import Source
from sightmark_server.mining.crawling.area import Area, metres_between
from sightmark_server.mining.crawling.photo_service import Listed
from sightmark_server.mining.crawling.services import Services, fetch_picture, understood
from sightmark_server.mining.crawling.web import RefusedError
from sightmark_server.mining.expansion import Query
from sightmark_server.mining.matcher import Matcher
from sightmark_server.mining.sketch import Sketch

_RESULTS, _PATIENCE = 60, 15  # a query is given up after this many in a row that do not match
_CACHED = 256
_ELSEWHERE_M, _HERE_M = 20_000, 1000
_ARTICLE_REACH_M, _ARTICLES_A_WAY = 300, 3


class Online:
    def __init__(
        self, services: Services, scratch: Path, barred: set[bytes], known: set[str]
    ) -> None:
        """`known` has the links of the photos that are there already."""
        self._services, self._scratch, self._barred, self._known = services, scratch, barred, known
        self._sketch_of = functools.lru_cache(_CACHED)(lambda path: Sketch.of(path.read_bytes()))
        self.searches = 0
        self._articles: dict[int, list[Article]] = {}

    def expand(
        self, queries: Iterable[Query], matcher: Matcher, place: Position | None
    ) -> Iterator[tuple[Query, list[Source]]]:
        """For one object, whose photos are in `matcher`."""
        tried: set[str] = set()
        exhausted: list[frozenset[str]] = []
        for query in queries:
            if query.narrows(exhausted):
                yield query, []
                continue
            self.searches += 1
            found, is_all = self._more_photos(query.words, matcher, place, tried)
            exhausted += [query.keys] * is_all
            yield query, found

    def _more_photos(
        self, words: str, matcher: Matcher, place: Position | None, tried: set[str]
    ) -> tuple[list[Source], bool]:
        """Those of a query's results that match the photos in `matcher`, and whether all results
        were seen. `tried` has, and gains, the ids that were held against that matcher."""
        found, misses, count = [], 0, 0
        with contextlib.suppress(RefusedError), understood():
            for listed in self._services.photos.search(words, _RESULTS):
                count += 1
                at = listed.about.position
                apart_m = metres_between(at, place) if at and place else 0
                is_known = listed.id in tried or listed.about.link in self._known
                if is_known or self._barred & listed.about.people or apart_m >= _ELSEWHERE_M:
                    continue
                tried.add(listed.id)
                source = self._if_matching(listed, matcher, has_good_place=apart_m < _HERE_M)
                misses = 0 if source else misses + 1
                found += [source] if source else []
                if misses >= _PATIENCE:
                    return found, False
            return found, count < _RESULTS
        return found, False

    def articles(self, names: Iterable[str], place: Position | None) -> list[Article]:
        """By text and by position, with their pictures fetched."""
        wikipedia, numbers = self._services.wikipedia, []
        with contextlib.suppress(RefusedError), understood():
            for name in names:
                numbers += wikipedia.search(name, _ARTICLES_A_WAY)
            if place is not None:
                tiles = Area.around(place, _ARTICLE_REACH_M).tiles()
                rows = [row for tile in tiles for row in wikipedia.located_in(tile)[0]]
                rows.sort(key=lambda row: metres_between(place, Position(row["lat"], row["lon"])))
                numbers += [int(row["pageid"]) for row in rows[:_ARTICLES_A_WAY]]
            for number in numbers:
                if number not in self._articles:
                    self._articles[number] = list(map(self._fetched, wikipedia.articles([number])))
        return [
            article
            for number in dict.fromkeys(numbers)
            for article in self._articles.get(number, ())
        ]

    def _if_matching(self, listed: Listed, matcher: Matcher, has_good_place: bool) -> Source | None:
        with contextlib.suppress(RefusedError, PictureError):
            path = next(self._scratch.glob(f"{listed.id}.*"), None)
            if path is None:
                data, suffix = fetch_picture(self._services.photos.web, listed.address)
                (path := self._scratch / f"{listed.id}{suffix}").write_bytes(data)
            if any(
                len(places) >= clustering.MIN_STRENGTH
                for _, places in matcher.matches(self._sketch_of(path))
            ):
                self._known.add(listed.about.link or listed.id)
                unplaced = dataclasses.replace(listed.about, latitude=None, longitude=None)
                return Source(path, listed.about if has_good_place else unplaced)
        return None

    def _fetched(self, article: Article) -> Article:
        files = []
        for address in article.pictures:
            with contextlib.suppress(RefusedError):
                data, suffix = fetch_picture(self._services.wikipedia.web, address)
                files.append(self._scratch / f"{hashlib.sha256(data).hexdigest()}{suffix}")
                files[-1].write_bytes(data)
        return dataclasses.replace(article, pictures=tuple(map(str, files)))
