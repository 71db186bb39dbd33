"""Mining from end to end. Steps are committed in batches, and a second run finishes the first."""

import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sightmark_protocol import durable, geometry, picture_files
from sightmark_protocol.errors import ArgumentError, CatalogueError, PictureError
from sightmark_server import parallel
from sightmark_server.catalogue import mined_photos
from sightmark_server.catalogue.change import changing
from sightmark_server.catalogue.reader import Reader
from sightmark_server.catalogue.writer import Writer
from sightmark_server.mining import (
    articles,
    collection,
    describing,
    expansion,
    grouping,
    intake,
    labels,
    reduction,
    settling,
    store,
)
from sightmark_server.mining.articles import Article
from sightmark_server.mining.attaching import attach_articles
from sightmark_server.mining.collection import Source
from sightmark_server.mining.crawling.services import ServiceName, Services
from sightmark_server.mining.crawling.web import Access, ServiceError
from sightmark_server.mining.intake import Watcher
from sightmark_server.mining.matcher import Matcher
from sightmark_server.mining.online import Online
from sightmark_server.mining.photo import key_of_person
from sightmark_server.mining.settling import Draft
from sightmark_server.mining.store import Sketches
from sightmark_server.recognition.recognizer import recognize

_OBJECTS_A_COMMIT = 16
_SMALL_OBJECT = 50  # photos; a larger one gains nothing from more


@dataclass(frozen=True)
class MineOptions:
    min_photos: int = 3
    expand: ServiceName | None = None  # where to look for more photos of small objects
    min_match_rate: float = expansion.USUAL_MIN_RATE  # estimated, for such a query to be made
    wikipedia: bool = False  # look articles up, besides those that a crawl brought
    access: Access | None = None  # for those two
    boxes: bool = True
    reduce: bool = True

    def __post_init__(self) -> None:
        if self.min_photos < 2:
            raise ArgumentError("an object needs at least 2 photos")
        if (self.expand or self.wikipedia) and self.access is None:
            raise ArgumentError("asking a service needs your contact")


@dataclass
class MineReport:
    photos: int = 0  # in mining's tables
    new_photos: int = 0
    left_out: int = 0  # having been removed before, or being of what was
    objects: list[str] = field(default_factory=list)  # the ids of all that are mined
    new_objects: list[str] = field(default_factory=list)
    gathered: int = 0  # photos in those
    views: int = 0  # of them, the indexed ones
    demoted: int = 0
    queries: int = 0
    skipped_queries: int = 0
    found_photos: int = 0
    problems: list[str] = field(default_factory=list)


def quietly(steps: Iterable[Any], label: str, count: int) -> Iterable[Any]:
    return steps


def mine(
    writer: Writer,
    folder: Path,
    manifest: Path | None,
    options: MineOptions,
    watch: Watcher = quietly,
) -> MineReport:
    sources, problems = collection.gather(folder, manifest)
    crawled = articles.read_articles(folder)
    with mining(writer, options, watch) as miner:
        miner.report.problems += problems
        miner.take(sources)
        drafts = miner.settle(crawled)
        if options.access is not None and (options.expand or options.wikipedia):
            with Services(options.expand or "commons", options.access) as services:
                miner.go_online(services, drafts)
    return miner.report


def remove_author(writer: Writer, name: str) -> int:
    """Erase someone's photos, and keep them out from now on. Returns how many there were."""
    if not name.strip():
        raise ArgumentError("name the author or the uploader")
    return _remove(writer, "instr(people, ?)", key_of_person(name), bars=True)


def remove_photo(writer: Writer, object_number: int, name: str) -> int:
    """Whether it is indexed or not. Returns how many of the object's photos had that name."""
    chosen = f"object = {int(object_number)} AND json_extract(about, '$.name') = ?"
    return _remove(writer, chosen, name, bars=False)


def _remove(writer: Writer, condition: str, value: str | bytes, bars: bool) -> int:
    """Other photos then take the places of those that were indexed."""
    database = writer.database
    with mining(writer) as miner:
        with changing(database, miner.scratch, "remove") as change:
            if bars:
                database.execute("INSERT OR IGNORE INTO barred VALUES (?)", value)
            chosen = database.execute(
                f"""SELECT number, sha256, object FROM photos LEFT JOIN members ON photo = number
                WHERE {condition}""",
                value,
            ).fetchall()
            for number, sha256, owner in chosen:
                views = database.execute(
                    "SELECT number FROM pictures WHERE sha256 = ? AND object = ?", sha256, owner
                )
                for (view,) in views.fetchall():
                    change.drop_picture(view)
                mined_photos.erase(database, number)
        if chosen:
            miner.settle((), makes_objects=False)
    return len(chosen)


@contextlib.contextmanager
def mining(
    writer: Writer, options: MineOptions | None = None, watch: Watcher = quietly
) -> Iterator["Miner"]:
    lock = writer.database.folder / ".mining"
    with writer.working() as scratch, contextlib.ExitStack() as stack:
        lock.mkdir(exist_ok=True)
        try:
            stack.enter_context(durable.locked(lock, wait=False))
        except BlockingIOError:
            raise CatalogueError("this catalogue is being mined; try again after that") from None
        yield Miner(writer, scratch, options or MineOptions(), watch)


class Miner:
    def __init__(self, writer: Writer, scratch: Path, options: MineOptions, watch: Watcher) -> None:
        self._writer, self._database, self.scratch = writer, writer.database, scratch
        self._options, self._watch = options, watch
        self._reader = Reader(self._database)
        self.report = MineReport()

    def take(self, sources: Sequence[Source]) -> None:
        taken = intake.take_in(self._database, sources, self._watch)
        self.report.new_photos += taken.new
        self.report.left_out += taken.barred
        self.report.problems += taken.problems
        intake.link_new(self._database, self.scratch, self._watch)

    def settle(self, known: Sequence[Article], makes_objects: bool = True) -> dict[str, Draft]:
        """Bring the objects up to date with the photos and links. Returns them by id."""
        database, report = self._database, self.report
        with database.reading():
            photos, links = store.photos_of(database), store.links_of(database)
            indexed: dict[int | None, set[str]] = defaultdict(set)
            for owner, sha256 in database.execute(
                "SELECT object, sha256 FROM pictures JOIN mined ON mined.number = object"
            ):
                indexed[owner].add(sha256)
        grouped = grouping.group(photos, links, self._options.min_photos)
        groups = [
            g for g in grouped.groups if g.object or (makes_objects and not self._is_enrolled(g))
        ]
        spread = labels.spread_of(group.abouts for group in groups)
        drafts = [
            Draft(group, labels.label(group.abouts, spread), indexed[group.object])
            for group in groups
        ]
        attach_articles(drafts, known, Sketches(database), self._watch)
        settled: dict[str, Draft] = {}
        prepare = functools.partial(
            settling.prepare,
            database.folder,
            self.scratch,
            self._options.reduce,
            self._options.boxes,
        )
        prepared = self._watch(database.mapped(prepare, drafts), "Enrolling", len(drafts))
        for batch in parallel.batches(prepared, _OBJECTS_A_COMMIT):
            with changing(database, self.scratch, "mine") as change:
                for draft in batch:
                    if (object_id := settling.apply(database, change, draft)) is not None:
                        settled[object_id] = draft
                        report.new_objects += [object_id] * (draft.group.object is None)
                    draft.prepared.clear()
            self._writer.merger.wake()
        self._tidy(grouped.of_removed)
        report.photos = sum(photo.about is not None for photo in photos) - len(grouped.of_removed)
        report.left_out += len(grouped.of_removed)
        report.objects, report.demoted = sorted(settled), grouped.demoted
        report.gathered = sum(len(draft.group.photos) for draft in settled.values())
        report.views = sum(len(draft.views) for draft in settled.values())
        return settled

    def go_online(self, services: Services, drafts: dict[str, Draft]) -> None:
        """What was found before a service failed is kept."""
        database, options = self._database, self._options
        with database.reading():
            abouts = [photo.about for photo in store.photos_of(database) if photo.about]
            online = Online(
                services,
                self.scratch,
                store.barred_keys(database),
                {a.link for a in abouts if a.link},
            )
        estimator, sketches = expansion.Estimator(abouts), Sketches(database)
        sources: list[Source] = []
        proposed = 0
        found: dict[str, Article] = {}
        asked: dict[str, list[str]] = defaultdict(list)
        try:
            for object_id, draft in self._watch(drafts.items(), "Asking", len(drafts)):
                group, written = draft.group, self._written(object_id)[1]
                place = describing.centre_of([a.position for a in group.abouts if a.position])
                if options.expand and len(group.photos) < _SMALL_OBJECT:
                    queries = estimator.queries(group.abouts, draft.labels)
                    matcher = Matcher(list(group.photos.values()), sketches)
                    before = written.get("asked", {}).get(options.expand, ())
                    proposed += len(queries)
                    new = [query for query in queries if query.words not in before]
                    chosen = expansion.promising(new, options.min_match_rate)
                    for query, more in online.expand(chosen, matcher, place):
                        sources += more
                        asked[object_id].append(query.words)
                has_article = (written.get("article") or {}).get("is_about_it")
                if options.wikipedia and services.has_wikipedia and not has_article:
                    found |= {
                        each.link: each for each in online.articles(draft.labels.names[:2], place)
                    }
        except ServiceError as error:
            self.report.problems.append(str(error))
        self.take(sources)
        self.settle(list(found.values()))
        self.report.queries, self.report.found_photos = online.searches, len(sources)
        self.report.skipped_queries = proposed - online.searches
        for object_id, names in asked.items():
            number, written = self._written(object_id)
            with database.writing():
                if number and store.written_for(database, number) is not None:
                    written.setdefault("asked", {}).setdefault(options.expand, []).extend(names)
                    database.put("mined", {"number": number, "written": json.dumps(written)})

    def _is_enrolled(self, group: grouping.Group) -> bool:
        """Whether the user's own pictures show it. A second object would make both unknown."""
        with self._reader.snapshot() as catalogue, contextlib.suppress(PictureError):
            if not self._database.value(
                "SELECT 1 FROM objects WHERE number NOT IN (SELECT number FROM mined)"
            ):
                return False
            place = reduction.representatives(list(group.photos), group.bonds)[0]
            grey = picture_files.decode(
                picture_files.read_file(Path(group.photos[place].path))
            ).pixels
            centre = np.reshape(group.boxes[place], (2, 2)).mean(axis=0) * geometry.size_of(grey)
            for found in recognize(catalogue, grey):
                row = self._database.find_object(found.object_id)
                is_users = row and store.written_for(self._database, row["number"]) is None
                if is_users and geometry.inside(found.outline, centre[None])[0]:
                    return True
        return False

    def _written(self, object_id: str) -> tuple[int | None, dict[str, Any]]:
        with self._database.reading():
            row = self._database.find_object(object_id)
            if row is None:
                return None, {}
            return row["number"], store.written_for(self._database, row["number"]) or {}

    def _tidy(self, of_removed: Sequence[store.Photo]) -> None:
        """Blank new photos of removed objects, and drop the objects that have no picture left."""
        database = self._database
        with changing(database, self.scratch, "mine") as change:
            for photo in of_removed:
                if store.is_live(database, photo.number):
                    mined_photos.blank(database, photo.number)
            empty = "SELECT number FROM mined WHERE number NOT IN (SELECT object FROM pictures)"
            for (number,) in database.execute(empty).fetchall():
                database.execute("DELETE FROM members WHERE object = ?", number)
                change.remove_object(number)
