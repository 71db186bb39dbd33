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
    position: tuple[float, float] | None  # latitude and longitude
    images: tuple[str, ...]  # file names, as enrolled


def list_objects(database: Database) -> list[ListedObject]:
    with database.reading():
        rows = database.execute(
            """SELECT id, title, kind, width_m, latitude, longitude, name FROM objects
            JOIN pictures ON object_id = id ORDER BY id, number"""
        )
        objects = []
        for about, group in itertools.groupby(rows, lambda row: row[:-1]):
            object_id, title, kind, width_m, latitude, longitude = about
            position = None if latitude is None else (latitude, longitude)
            names = tuple(row[-1] for row in group)
            objects.append(ListedObject(object_id, title, kind, width_m, position, names))
        return objects
