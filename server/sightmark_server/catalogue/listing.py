"""What a catalogue holds."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any

from sightmark_protocol.messages import Kind
from sightmark_server.catalogue.database import Database


@dataclass(frozen=True)
class ListedObject:
    id: str
    title: str
    kind: Kind | None
    width_m: float | None
    position: tuple[float, float] | None  # as stated, or else where it was first photographed
    images: tuple[str, ...]  # file names, as enrolled
    link: str | None
    description: str | None
    credit: str | None
    fields: dict[str, Any]
    taken: str | None  # when it was first photographed, in ISO 8601


def list_objects(database: Database) -> list[ListedObject]:
    with database.reading():
        objects = [listed(database, row) for row in database.execute("SELECT * FROM objects")]
    return sorted(objects, key=lambda listed: listed.id)


def listed(database: Database, row: sqlite3.Row) -> ListedObject:
    """From a row of `objects`, inside a transaction."""
    pictures = database.execute(
        "SELECT name, latitude, longitude, taken FROM pictures WHERE object = ? ORDER BY number",
        row["number"],
    ).fetchall()
    places = ((p["latitude"], p["longitude"]) for p in (row, *pictures))
    return ListedObject(
        id=row["id"],
        title=row["title"] or row["id"],
        kind=row["kind"],
        width_m=row["width_m"],
        position=next((place for place in places if place[0] is not None), None),
        images=tuple(picture["name"] for picture in pictures),
        link=row["link"],
        description=row["description"],
        credit=row["credit"],
        fields=json.loads(row["fields"] or "{}"),
        taken=min((picture["taken"] for picture in pictures if picture["taken"]), default=None),
    )
