"""What a catalogue holds."""

import itertools
from dataclasses import dataclass

from sightmark_protocol.messages import Kind
from sightmark_server.catalogue.database import Database


@dataclass(frozen=True)
class ListedObject:
    id: str
    title: str
    kind: Kind | None
    width_m: float | None
    images: tuple[str, ...]  # file names, as enrolled


def list_objects(database: Database) -> list[ListedObject]:
    with database.reading():
        rows = database.execute(
            """SELECT id, title, kind, width_m, name FROM objects
            JOIN pictures ON object_id = id ORDER BY id, number"""
        )
        return [
            ListedObject(*about, images=tuple(row[-1] for row in group))  # type: ignore[misc]
            for about, group in itertools.groupby(rows, lambda row: row[:-1])
        ]
