"""Mining from end to end. Steps are committed in batches, and a second run finishes the first."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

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
    expansion,
    grouping,
    intake,
    labels,
    reduction,
    settling,
    store,
)
from sightmark_server.mining.articles import Article
from sightmark_server.mining.asking import Asking
from sightmark_server.mining.attaching import attach_articles
from sightmark_server.mining.collection import Source
from sightmark_server.mining.crawling.services import ServiceName, Services
from sightmark_server.mining.crawling.web import Access, ServiceError
from sightmark_server.mining.settling import Draft
from sightmark_server.mining.store import Sketches
from sightmark_server.progress import StageWatcher, unwatched
from sightmark_server.recognition.recognizer import recognize

_OBJECTS_A_COMMIT = 16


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


def mine(
    writer: Writer,
    folder: Path,
    manifest: Path | None,
    options: MineOptions,
    watch: StageWatcher = unwatched,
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


@contextlib.contextmanager
def mining(
    writer: Writer, options: MineOptions | None = None, watch: StageWatcher = unwatched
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
    def __init__(
        self, writer: Writer, scratch: Path, options: MineOptions, watch: StageWatcher
    ) -> None:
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
        options, asking = self._options, Asking(self._database, services, self.scratch)
        try:
            for object_id, draft in self._watch(drafts.items(), "Asking", len(drafts)):
                if options.expand:
                    asking.for_photos(object_id, draft, options.min_match_rate)
                if options.wikipedia and services.has_wikipedia:
                    asking.for_articles(object_id, draft)
        except ServiceError as error:
            self.report.problems.append(str(error))
        self.take(asking.sources)
        self.settle(list(asking.articles.values()))
        asking.remember_queries()
        self.report.queries, self.report.found_photos = asking.searches, len(asking.sources)
        self.report.skipped_queries = asking.proposed - asking.searches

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
