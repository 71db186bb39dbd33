"""A catalogue, used from Python without a server."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from sightmark_protocol import queries
from sightmark_protocol.errors import ArgumentError, CatalogueError
from sightmark_protocol.messages import (
    Kind,
    Position,
    PositionLike,
    RecognizedObject,
    RecognizeReply,
    expect,
)
from sightmark_server.catalogue import backup
from sightmark_server.catalogue.additions import Details, corners_from
from sightmark_server.catalogue.check import CheckReport, check
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.examining import AddResult
from sightmark_server.catalogue.gathering import gather, gather_for_sync
from sightmark_server.catalogue.listing import ListedObject, list_objects
from sightmark_server.catalogue.reader import Reader
from sightmark_server.catalogue.sync import SyncReport
from sightmark_server.catalogue.writer import Writer
from sightmark_server.cluster.mapping import working_on
from sightmark_server.learned import upkeep
from sightmark_server.progress import Watcher, unwatched
from sightmark_server.search.searcher import Searcher, SearchOptions, SearchResult
from sightmark_server.service.handler import Handler

if TYPE_CHECKING:
    from sightmark_server.mining.annotation import Annotation
    from sightmark_server.mining.miner import MineReport
    from sightmark_server.mining.store import Photo

_Path = str | os.PathLike[str]


class Catalogue:
    """The catalogue in `folder`, which is made if need be. It also serves as a session's target."""

    def __init__(self, folder: _Path, *, create: bool = True) -> None:
        self._writer = Writer(Path(folder), create)
        self._database = Database(Path(folder))
        self._reader = reader = Reader(self._database)
        self._handler = Handler(reader)
        self._searcher = Searcher(self._database, reader, SearchOptions())

    def add(
        self,
        *paths: _Path,
        object_id: str | None = None,
        title: str | None = None,
        kind: Kind | None = None,
        width_m: float | None = None,
        position: PositionLike | None = None,
        link: str | None = None,
        description: str | None = None,
        credit: str | None = None,
        fields: dict[str, Any] | None = None,
        box: Sequence[float] | None = None,
        corners: Sequence[Sequence[float]] | None = None,
        manifest: _Path | None = None,
        replace: bool = False,
        on_result: Callable[[AddResult], object] = lambda _: None,
    ) -> list[str]:
        """Enrol picture files and folders, and return each picture's object id.

        `on_result` gets each picture's ratings, duplicates and look-alikes once it is on disk.
        If some cannot be enrolled, the rest still are, and then an error names them.
        """
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise ArgumentError("add takes the paths of files; save the picture first")
        details = Details(
            title=title, kind=kind, width_m=width_m, position=Position.of(position),
            link=link, description=description, credit=credit, fields=fields,
        )  # fmt: skip
        additions, problems = gather(
            [Path(path) for path in paths],
            object_id,
            details,
            corners_from(box, corners),
            None if manifest is None else Path(manifest),
            replace,
        )
        writer = self._writer
        ids = []
        for result in writer.replace(additions) if replace else writer.add(additions):
            on_result(result)
            if result.status == "failed":
                problems.append(result.problem)
            ids.append(result.id)
        if problems:
            raise CatalogueError("; ".join(problems))
        return ids

    def edit(self, object_id: str, **details: Unpack[Details]) -> None:
        """Set an object's title or other details. None clears one."""
        if unknown := details.keys() - Details.__optional_keys__:
            known = ", ".join(sorted(Details.__optional_keys__))
            raise ArgumentError(f"an object has no {min(unknown)}, only {known}")
        if "position" in details:
            details["position"] = Position.of(details["position"])
        self._writer.edit(object_id, details)

    def remove(self, *object_ids: str, image: str | None = None) -> None:
        """Erase objects, or only their picture with the file name `image`.

        If some are unknown, the rest still go, and an error names them.
        """
        if missing := self._writer.remove(object_ids, image):
            others = "; the others were removed" if len(missing) < len(set(object_ids)) else ""
            raise CatalogueError("; ".join(missing) + others)

    def sync(self, manifest: _Path, *, dry_run: bool = False) -> SyncReport:
        """Make the catalogue hold what the manifest lists and nothing else, in one revision."""
        return self._writer.sync(gather_for_sync(Path(manifest)), True, dry_run)

    def mine(self, photos: _Path, *, manifest: _Path | None = None, **options: Any) -> "MineReport":
        """Add what several photos of a crawl or folder show. Options are as in `MineOptions`."""
        from sightmark_server.mining import miner

        listing = None if manifest is None else Path(manifest)
        return miner.mine(self._writer, Path(photos), listing, miner.MineOptions(**options))

    def forget(self, author: str) -> int:
        """Erase the mined photos of an author or uploader for good, and count them."""
        from sightmark_server.mining import removal

        return removal.remove_author(self._writer, author)

    def photos(self, object_id: str) -> list["Photo"]:
        """All that a mined object was found in, with their credits and boxes."""
        from sightmark_server.mining import exports

        with self._database.reading():
            return exports.members_of(self._database, object_id)

    def annotate(self, photo: _Path) -> "Annotation":
        from sightmark_server.mining import annotation

        return annotation.annotate(self._reader, Path(photo))

    def use_model(self, file: _Path | None) -> None:
        """One that `sightmark model prepare` made. None goes back to local features alone."""
        if file is None:
            upkeep.drop_model(self._writer.database)
            return
        with self._writer.working():
            upkeep.use_model(self._writer.database, upkeep.read_model(Path(file)))

    def on_cluster(self, address: str) -> contextlib.AbstractContextManager[None]:
        """For the block, bulk work runs on the workers of this Dask scheduler."""
        return working_on(address, self._writer.database)

    def check(self) -> CheckReport:
        """Find damage, and rebuild what is derived from the stored pictures."""
        return check(self._writer.database)

    def backup(self, file: _Path) -> None:
        """Write the newest revision to a ZIP file."""
        with contextlib.closing(Database(self._database.folder)) as database:
            backup.back_up(database, Path(file))

    @classmethod
    def restore(cls, file: _Path, folder: _Path) -> Self:
        """Unpack a backup into a new folder, and open it."""
        backup.restore(Path(file), Path(folder))
        return cls(folder, create=False)

    def wait_for_merges(self) -> None:
        """Return once the background work that follows a change is done."""
        self._writer.merger.wait()

    def objects(self) -> list[ListedObject]:
        return list_objects(self._database)

    def recognize(
        self, picture: queries.PictureLike, position: PositionLike | None = None
    ) -> list[RecognizedObject]:
        """The objects in a file, a file's bytes or an array; best first, and empty if unknown."""
        reply = self._handler.answer(queries.request_for(picture, 0, position))
        return list(expect(RecognizeReply, reply).objects)

    def search(
        self, picture: queries.PictureLike, top: int = 10, box: queries.Box | None = None
    ) -> list[SearchResult]:
        """The enrolled pictures most like this one, or like its part in `box`; best first."""
        return self._searcher.search(queries.colour_part(picture, box), max(top, 0))

    def prepare_search(self, watch: Watcher = unwatched) -> None:
        """Do now what the first search would do first. `watch` gets the steps and their number."""
        pictures = self._searcher.unlinked()
        for _ in watch(self._searcher.link(pictures), len(pictures)):
            pass

    def close(self) -> None:
        self._writer.close()
        self._database.close()

    def __fspath__(self) -> str:
        return str(self._database.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
