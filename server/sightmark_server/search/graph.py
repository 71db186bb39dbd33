"""Each picture's nearest pictures, worked out when a search first needs them.

Adding a picture does nothing here, so it stays cheap. The next search links it in.
"""

import numpy as np

from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Snapshot
from sightmark_server.recognition.looks import Look
from sightmark_server.search.similarity import Effort, Similar, similar

NEIGHBOURS = 32
_EFFORT = Effort(listed=200, checked=60, matched=15)
_MAX_LINKED_IN = 100  # past this many new pictures, lists are dropped and made again on demand
_EDGE = np.dtype([("picture", "<u4"), ("similarity", "<f2")])


class Graph:
    """Create it and read it inside the snapshot; `save` after the snapshot has ended."""

    def __init__(self, database: Database, catalogue: Snapshot) -> None:
        self._database, self._catalogue = database, catalogue
        self._lists: dict[int, Similar] = {}
        self._changed: set[int] = set()
        self._newest = database.value("SELECT max(number) FROM pictures") or 0
        linked = database.value("SELECT max(newest) FROM neighbours") or self._newest
        rows = database.execute(
            "SELECT number FROM pictures WHERE number > ? LIMIT ?", linked, _MAX_LINKED_IN + 1
        )
        fresh = [number for (number,) in rows]
        self._is_outdated = len(fresh) > _MAX_LINKED_IN
        self._to_link_in = [] if self._is_outdated else fresh

    def neighbours(self, picture: int) -> Similar:
        # Done here, so that a graph that is only asked what is `missing` does no such work.
        fresh, self._to_link_in = self._to_link_in, []
        self._link_in(fresh)
        known = self._stored(picture)
        if known is None:
            view = self._catalogue.view(picture)
            (colours,) = self._catalogue.colours(np.array([picture]))
            look = Look(view.keypoints, view.vectors, np.eye(3))
            gists = self._catalogue.gists
            gist = gists.of_picture(picture) if gists else None
            known = similar(self._catalogue, look, colours, gist, _EFFORT, picture)[:NEIGHBOURS]
            known = self._put(picture, known)
        return known

    def missing(self) -> list[int]:
        """The pictures that have no list yet."""
        rows = self._database.execute(
            "SELECT number FROM pictures WHERE ? OR number NOT IN (SELECT picture FROM neighbours)",
            self._is_outdated,
        )
        return [number for (number,) in rows]

    def save(self) -> None:
        if not self._changed:
            return
        database = self._database
        with database.writing():
            if database.revision() != self._catalogue.revision:
                return
            if self._is_outdated:
                database.execute("DELETE FROM neighbours")
            for picture in self._changed:
                listed = self._lists[picture]
                edges = np.rec.fromarrays([listed.pictures, listed.similarities], dtype=_EDGE)
                database.execute(
                    "REPLACE INTO neighbours VALUES (?, ?, ?)",
                    picture,
                    self._newest,
                    edges.tobytes(),
                )

    def _stored(self, picture: int) -> Similar | None:
        if picture not in self._lists and not self._is_outdated:
            data = self._database.value("SELECT edges FROM neighbours WHERE picture = ?", picture)
            if data is not None:
                edges = np.frombuffer(data, _EDGE)
                edges = edges[self._catalogue.index.holds(edges["picture"])]
                self._lists[picture] = Similar(edges["picture"], edges["similarity"].astype(float))
        return self._lists.get(picture)

    def _put(self, picture: int, listed: Similar) -> Similar:
        # Rounded as it will be stored, so that a search gives the same answer the second time.
        rounded = np.minimum(listed.similarities, 60_000).astype(np.float16).astype(float)
        self._lists[picture] = Similar(listed.pictures, rounded)
        self._changed.add(picture)
        return self._lists[picture]

    def _link_in(self, fresh: list[int]) -> None:
        for picture in fresh:
            own = self.neighbours(picture)
            for other, similarity in zip(own.pictures.tolist(), own.similarities, strict=True):
                theirs = self._stored(other)
                if theirs is not None and picture not in theirs.pictures:
                    pictures = np.append(theirs.pictures, picture)
                    similarities = np.append(theirs.similarities, similarity)
                    self._put(other, Similar.ranked(pictures, similarities, NEIGHBOURS))
