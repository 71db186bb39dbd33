"""Deciding what to ask a service about each object, and never asking the same twice."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from sightmark_protocol.messages import Position
from sightmark_server.catalogue.database import Database
from sightmark_server.mining import (
    describing,
    expansion,
    store,
)
from sightmark_server.mining.articles import Article
from sightmark_server.mining.collection import Source
from sightmark_server.mining.crawling.services import Services
from sightmark_server.mining.matcher import Matcher
from sightmark_server.mining.online import Online
from sightmark_server.mining.settling import Draft
from sightmark_server.mining.store import Sketches

_SMALL_OBJECT = 50  # photos; a larger one gains nothing from more


class Asking:
    def __init__(self, database: Database, services: Services, scratch: Path) -> None:
        self._database, self._service = database, services.name
        with database.reading():
            abouts = [photo.about for photo in store.photos_of(database) if photo.about]
            barred = store.barred_keys(database)
        self._online = Online(services, scratch, barred, {a.link for a in abouts if a.link})
        self._estimator, self._sketches = expansion.Estimator(abouts), Sketches(database)
        self._asked: dict[str, list[str]] = defaultdict(list)  # queries, by the object's id
        self.sources: list[Source] = []
        self.articles: dict[str, Article] = {}  # by link
        self.proposed = 0

    @property
    def searches(self) -> int:
        return self._online.searches

    def for_photos(self, object_id: str, draft: Draft, min_match_rate: float) -> None:
        group = draft.group
        if len(group.photos) >= _SMALL_OBJECT:
            return
        queries = self._estimator.queries(group.abouts, draft.labels)
        self.proposed += len(queries)
        before = self._written(object_id)[1].get("asked", {}).get(self._service, ())
        chosen = expansion.promising((q for q in queries if q.words not in before), min_match_rate)
        matcher = Matcher(list(group.photos.values()), self._sketches)
        for query, more in self._online.expand(chosen, matcher, _place_of(draft)):
            self.sources += more
            self._asked[object_id].append(query.words)

    def for_articles(self, object_id: str, draft: Draft) -> None:
        if not (self._written(object_id)[1].get("article") or {}).get("is_about_it"):
            for article in self._online.articles(draft.labels.names[:2], _place_of(draft)):
                self.articles[article.link] = article

    def remember_queries(self) -> None:
        """Only once their photos are in the catalogue, so that a crash loses none."""
        database = self._database
        for object_id, queries in self._asked.items():
            number, written = self._written(object_id)
            with database.writing():
                if number and store.written_for(database, number) is not None:
                    written.setdefault("asked", {}).setdefault(self._service, []).extend(queries)
                    store.put_written(database, number, written)

    def _written(self, object_id: str) -> tuple[int | None, dict[str, Any]]:
        with self._database.reading():
            row = self._database.find_object(object_id)
            if row is None:
                return None, {}
            return row["number"], store.written_for(self._database, row["number"]) or {}


def _place_of(draft: Draft) -> Position | None:
    return describing.centre_of([a.position for a in draft.group.abouts if a.position])
