"""Correcting mining by hand. Photos stay where they are put, also when more are mined."""

from collections.abc import Sequence

from sightmark_protocol.errors import CatalogueError
from sightmark_server.catalogue.change import changing
from sightmark_server.catalogue.writer import Writer
from sightmark_server.mining import exports, labels, miner, settling, store


def merge(writer: Writer, object_id: str, other_id: str) -> None:
    """The first keeps its id, title and edits, and gains the other's photos and pictures."""
    database = writer.database
    with miner.mining(writer) as run:
        with changing(database, run.scratch, "merge") as change:
            kept, other = (
                exports.members_of(database, name)[0].object for name in (object_id, other_id)
            )
            if kept == other or kept is None or other is None:
                raise CatalogueError("an object cannot be merged with itself")
            database.execute("UPDATE members SET object = ? WHERE object = ?", kept, other)
            moved = database.execute(
                """SELECT * FROM pictures WHERE object = ?
                AND sha256 NOT IN (SELECT sha256 FROM pictures WHERE object = ?)""",
                other, kept,
            )  # fmt: skip
            for picture in moved.fetchall():
                database.put("pictures", {**picture, "object": kept})
            change.remove_object(other)
            # Its title now counts as the user's, so that the other's tags do not replace it.
            written = {**(store.written_for(database, kept) or {}), "title": None}
            store.put_written(database, kept, written)
        run.settle((), makes_objects=False)


def split(writer: Writer, object_id: str, photos: Sequence[int]) -> str:
    """Some of an object's photos, by their numbers, become a new one. Returns its id."""
    database = writer.database
    with miner.mining(writer) as run:
        with changing(database, run.scratch, "split") as change:
            members = exports.members_of(database, object_id)
            leaving = [each for each in members if each.number in photos]
            if not 0 < len(leaving) == len(set(photos)) < len(members):
                raise CatalogueError("choose some of its photos, but not all")
            named = labels.label([each.about for each in leaving if each.about], {})
            new_id = settling.free_id(database, named, leaving[0].sha256)
            number = change.describe(new_id, {})
            store.put_written(database, number, {})
            for each in leaving:
                database.execute(
                    "UPDATE members SET object = ? WHERE photo = ?", number, each.number
                )
                held = "SELECT * FROM pictures WHERE object = ? AND sha256 = ?"
                for picture in database.execute(held, each.object, each.sha256).fetchall():
                    database.put("pictures", {**picture, "object": number})
        run.settle((), makes_objects=False)
    return new_id
