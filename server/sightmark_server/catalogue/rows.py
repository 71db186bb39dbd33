"""Writing the rows that hold users' text and pictures, so that deleting one leaves no trace.

SQLite zeroes what is deleted, but not the old copies that stay behind when it moves rows between
pages. Overflow pages never move. So a column of zeros pushes everything private out to those, and
ids are indexed by their hash.
"""

import hashlib
import sqlite3
from typing import Any, Literal

Table = Literal["objects", "pictures", "photos", "mined", "gists"]

# From SQLite's file format, for pages of 4,096 bytes: a row's first 489 bytes stay in the tree, and
# only those if the rest leaves at most 519 bytes of its last overflow page unused.
PAGE_BYTES = 4096
_IN_TREE, _IN_OVERFLOW_PAGE, _UNUSED = 489, 4092, 260


def key_of(object_id: str) -> bytes:
    return hashlib.blake2b(object_id.encode(), digest_size=16).digest()


def put(connection: sqlite3.Connection, table: Table, row: dict[str, Any]) -> int:
    """Insert a whole row, or overwrite the one with its number. Returns the number."""
    row = {**row, "padding": b""}
    size = sum(map(_stored_bytes, row.values()))
    row["padding"] = bytes(_IN_TREE + -(size + _UNUSED) % _IN_OVERFLOW_PAGE)
    changed = ", ".join(f"{column} = excluded.{column}" for column in row if column != "number")
    return connection.execute(
        f"""INSERT INTO {table} ({", ".join(row)}) VALUES ({", ".join("?" * len(row))})
        ON CONFLICT (number) DO UPDATE SET {changed} RETURNING number""",
        list(row.values()),
    ).fetchall()[0][0]


def _stored_bytes(value: Any) -> int:
    """To within a few bytes."""
    if isinstance(value, str):
        value = value.encode()
    return len(value) + 2 if isinstance(value, bytes) else 5
