"""A catalogue, used from Python without a server."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from sightmark import queries
from sightmark_protocol import picture_files
from sightmark_protocol.errors import ArgumentError, CatalogueError
from sightmark_protocol.messages import (
    Kind,
    Position,
    PositionLike,
    RecognizedObject,
    recognition_in,
)
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import AddOptions
from sightmark_server.catalogue.listing import ListedObject, list_objects
from sightmark_server.catalogue.reader import Reader
from sightmark_server.catalogue.writer import Writer
from sightmark_server.search.searcher import Searcher, SearchOptions, SearchResult
from sightmark_server.service.handler import Handler

_Watcher = Callable[[Iterable[int], int], Iterable[int]]


class Catalogue:
    """The catalogue in `folder`, which is made if need be. It also serves as a session's target."""

    def __init__(self, folder: str | os.PathLike[str], *, create: bool = True) -> None:
        self._database = Database(Path(folder), create)
        self._writer = Writer(self._database)
        reader = Reader(self._database)
        self._handler = Handler(reader)
        self._searcher = Searcher(self._database, reader, SearchOptions())

    def add(
        self,
        *paths: str | os.PathLike[str],
        object_id: str | None = None,
        title: str | None = None,
        kind: Kind | None = None,
        width_m: float | None = None,
        position: PositionLike | None = None,
    ) -> list[str]:
        """Enrol picture files and folders, and return each picture's object id.

        If some cannot be enrolled, the rest still are, and then an error names them.
        """
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise ArgumentError("add takes the paths of files; save the picture first")
        options = AddOptions(object_id, title, kind, width_m, Position.of(position))
        files = picture_files.find_pictures(map(Path, paths))
        results = list(self._writer.add(files, options))
        if failures := [f"{r.path}: {r.reason}" for r in results if r.status == "failed"]:
            raise CatalogueError("; ".join(failures))
        return [result.id for result in results]

    def remove(self, *object_ids: str) -> None:
        """Remove objects. If some are unknown, the rest still go, and an error names them."""
        if unknown := self._writer.remove(object_ids):
            raise CatalogueError(f"no object has the id {', '.join(map(repr, unknown))}")

    def objects(self) -> list[ListedObject]:
        return list_objects(self._database)

    def recognize(
        self, picture: queries.PictureLike, position: PositionLike | None = None
    ) -> list[RecognizedObject]:
        """The objects in a file, a file's bytes or an array; best first, and empty if unknown."""
        reply = self._handler.answer(queries.request_for(picture, 0, position))
        return list(recognition_in(reply).objects)

    def search(
        self, picture: queries.PictureLike, top: int = 10, box: queries.Box | None = None
    ) -> list[SearchResult]:
        """The enrolled pictures most like this one, or like its part in `box`; best first."""
        return self._searcher.search(queries.colour_part(picture, box), max(top, 0))

    def prepare_search(self, watch: _Watcher = lambda steps, _: steps) -> None:
        """Do now what the first search would do first. `watch` gets the steps and their number."""
        pictures = self._searcher.unlinked()
        for _ in watch(self._searcher.link(pictures), len(pictures)):
            pass

    def close(self) -> None:
        self._database.close()

    def __fspath__(self) -> str:
        return str(self._database.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
