"""The catalogue's tables, and the steps from older formats."""

import sqlite3

from sightmark_server.catalogue import rows
from sightmark_server.versions import VERSIONS

FORMAT_VERSION = 2

_CHANGES = """CREATE TABLE changes (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    action TEXT NOT NULL,
    pictures INTEGER NOT NULL
)"""
# `rows.put` writes the first two tables. Columns that are private come after the padding.
_TABLES = (
    """CREATE TABLE objects (
        number INTEGER PRIMARY KEY,
        key BLOB NOT NULL UNIQUE,
        kind TEXT CHECK (kind IN ('flat', 'solid')),
        width_m REAL,
        latitude REAL,
        longitude REAL,
        padding BLOB NOT NULL,
        id TEXT NOT NULL,
        title TEXT,
        link TEXT,
        description TEXT,
        credit TEXT,
        fields TEXT
    )""",
    "CREATE INDEX objects_by_place ON objects (latitude, longitude) WHERE latitude IS NOT NULL",
    # AUTOINCREMENT never reuses a number, which segments and tombstones rely on.
    """CREATE TABLE pictures (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        object INTEGER NOT NULL REFERENCES objects,
        sha256 TEXT NOT NULL,
        corners TEXT,
        latitude REAL,
        longitude REAL,
        taken TEXT,
        width INTEGER,
        height INTEGER,
        colours BLOB,
        padding BLOB NOT NULL,
        name TEXT NOT NULL,
        features BLOB,
        template BLOB,
        checksum INTEGER,
        UNIQUE (object, sha256)
    )""",
    "CREATE INDEX pictures_by_content ON pictures (sha256)",
    "CREATE INDEX pictures_by_place ON pictures (latitude, longitude) WHERE latitude IS NOT NULL",
    "CREATE TABLE versions (part TEXT PRIMARY KEY, version INTEGER NOT NULL)",
    """CREATE TABLE segments (
        name TEXT PRIMARY KEY,
        pictures INTEGER NOT NULL,
        checksum INTEGER NOT NULL
    )""",
    "CREATE TABLE tombstones (picture INTEGER PRIMARY KEY)",
    # Work that a crash must not lose: pictures to index again, and files to delete.
    "CREATE TABLE unindexed (picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE)",
    "CREATE TABLE erasures (number INTEGER PRIMARY KEY AUTOINCREMENT, sha256 TEXT NOT NULL)",
    # `newest` is the last picture that existed when the list was written.
    """CREATE TABLE neighbours (
        picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
        newest INTEGER NOT NULL,
        edges BLOB NOT NULL
    )""",
    "CREATE INDEX neighbours_by_newest ON neighbours (newest)",
    # The optional learned model, and what it made of each picture. `rows.put` writes `gists`.
    "CREATE TABLE model (sha256 TEXT NOT NULL, data BLOB NOT NULL)",
    """CREATE TABLE gists (
        number INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
        padding BLOB NOT NULL,
        gist BLOB
    )""",
    # Mining's. `rows.put` writes `photos` and `mined` too. A photo of an object that the user
    # removed keeps only its sketch and `people`, so that its like is not mined again.
    """CREATE TABLE photos (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        sha256 TEXT NOT NULL UNIQUE,
        padding BLOB NOT NULL,
        people BLOB NOT NULL,
        about TEXT,
        sketch BLOB NOT NULL
    )""",
    "CREATE TABLE unlinked (photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE)",
    """CREATE TABLE links (
        first INTEGER REFERENCES photos ON DELETE CASCADE,
        second INTEGER REFERENCES photos ON DELETE CASCADE,
        places BLOB NOT NULL,
        PRIMARY KEY (first, second)
    )""",
    "CREATE INDEX links_by_second ON links (second)",
    """CREATE TABLE members (
        photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE,
        object INTEGER NOT NULL REFERENCES objects,
        box TEXT NOT NULL
    )""",
    "CREATE INDEX members_by_object ON members (object)",
    # `written` has the details as mining last set them; any that differ are the user's.
    """CREATE TABLE mined (
        number INTEGER PRIMARY KEY REFERENCES objects ON DELETE CASCADE,
        padding BLOB NOT NULL,
        written TEXT NOT NULL
    )""",
    "CREATE TABLE barred (key BLOB PRIMARY KEY)",  # hashes of removed photos, and of people
)


def upgrade(connection: sqlite3.Connection) -> None:
    """Bring an empty or older file to this format, inside the caller's one transaction."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version >= FORMAT_VERSION:  # another process was first
        return
    if version == 0:
        for statement in (_CHANGES, *_TABLES):
            connection.execute(statement)
    else:
        _from_format_1(connection)
    connection.executemany("INSERT INTO versions VALUES (?, ?)", VERSIONS.items())
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _from_format_1(connection: sqlite3.Connection) -> None:
    for statement in (
        *(f"DROP TABLE {name}" for name in ("templates", "segments", "tombstones", "neighbours")),
        "DROP INDEX pictures_by_content",
        "ALTER TABLE objects RENAME TO old_objects",
        "ALTER TABLE pictures RENAME TO old_pictures",
        *_TABLES,
    ):
        connection.execute(statement)
    for old in connection.execute("SELECT rowid AS number, * FROM old_objects"):
        title = None if old["title"] == old["id"] else old["title"]
        rows.put(connection, "objects", {**old, "key": rows.key_of(old["id"]), "title": title})
    for old in connection.execute(
        """SELECT number, old_objects.rowid AS object, name, sha256
        FROM old_pictures JOIN old_objects ON id = object_id"""
    ):
        rows.put(connection, "pictures", dict(old))
    connection.execute("DROP TABLE old_pictures")
    connection.execute("DROP TABLE old_objects")
    connection.execute("INSERT INTO unindexed SELECT number FROM pictures")
