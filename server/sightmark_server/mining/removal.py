"""Erasing mined photos for good."""

from sightmark_protocol.errors import ArgumentError
from sightmark_server.catalogue import mined_photos
from sightmark_server.catalogue.change import changing
from sightmark_server.catalogue.writer import Writer
from sightmark_server.mining.miner import mining
from sightmark_server.mining.photo import key_of_person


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
