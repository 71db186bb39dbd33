"""A crawl's folder: its pictures, and a SQLite file of what is done and what is still to do."""

import contextlib
import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sightmark_protocol import durable
from sightmark_protocol.errors import CatalogueError
from sightmark_server.catalogue.database import is_vacant
from sightmark_server.mining import articles
from sightmark_server.mining.articles import Article
from sightmark_server.mining.crawling.photo_service import Listed
from sightmark_server.mining.photo import About, key_of_person

FILE_NAME, MANIFEST, PHOTOS, ARTICLES = "crawl.sqlite", "photos.json", "photos", "articles"
REPEAT, PLACEHOLDER, BARRED = "it repeats another", "it is a placeholder", "its author was removed"
_FORMAT = 1
_PLACEHOLDER_COPIES = 4  # with different authors
_TABLES = f"""
CREATE TABLE IF NOT EXISTS tasks (
    task TEXT PRIMARY KEY, rank INTEGER NOT NULL, is_done INTEGER NOT NULL DEFAULT 0, gap TEXT);
CREATE INDEX IF NOT EXISTS open_tasks ON tasks (rank) WHERE NOT is_done;
CREATE TABLE IF NOT EXISTS photos (
    id TEXT PRIMARY KEY, address TEXT, about TEXT, fingerprint TEXT, sha256 TEXT, file TEXT,
    dropped TEXT);
CREATE INDEX IF NOT EXISTS open_photos ON photos (id) WHERE file IS NULL AND dropped IS NULL;
CREATE INDEX IF NOT EXISTS photos_by_fingerprint ON photos (fingerprint);
CREATE INDEX IF NOT EXISTS photos_by_content ON photos (sha256);
CREATE TABLE IF NOT EXISTS articles (link TEXT PRIMARY KEY, article TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS barred (key BLOB PRIMARY KEY);
PRAGMA user_version = {_FORMAT};
"""


def is_crawl(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


@contextlib.contextmanager
def opened(folder: Path) -> Iterator["Ledger"]:
    """However the block ends, the manifest then lists what the folder holds."""
    if not (is_crawl(folder) or is_vacant(folder)):
        raise CatalogueError(f"{folder} is not a crawl and holds other data; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (
            durable.locked(folder, wait=False),
            contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as link,
        ):
            ledger = Ledger(folder, link)
            try:
                yield ledger
            finally:
                link.rollback()
                ledger.write_manifests()
    except BlockingIOError:
        raise CatalogueError(f"{folder}: another crawl is running there") from None
    except sqlite3.DatabaseError as error:
        raise CatalogueError(f"{folder / FILE_NAME}: {error}") from None


class Ledger:
    def __init__(self, folder: Path, link: sqlite3.Connection) -> None:
        self._folder, self._link, self._execute = folder, link, link.execute
        if link.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
            raise CatalogueError(f"{folder}: a newer sightmark made this crawl; upgrade")
        link.executescript(f"PRAGMA secure_delete = ON; {_TABLES}")
        for name in (PHOTOS, ARTICLES):
            (folder / name).mkdir(exist_ok=True)
        self.kept = self._execute("SELECT count(file) FROM photos").fetchone()[0]

    def plan(self, task: Any, rank: int) -> None:
        """Unless it was planned before. Lower ranks go first, and among equals the newest."""
        self._execute(
            "INSERT OR IGNORE INTO tasks (task, rank) VALUES (?, ?)", (json.dumps(task), rank)
        )

    def next_task(self) -> tuple[Any, int] | None:
        row = self._execute(
            """SELECT task, rank FROM tasks WHERE NOT is_done
            AND rank = (SELECT min(rank) FROM tasks WHERE NOT is_done)
            ORDER BY rowid DESC LIMIT 1"""
        ).fetchone()
        return row and (json.loads(row[0]), row[1])

    def finish(self, task: Any, gap: str | None) -> None:
        """Commits it, with all that it found."""
        self._execute(
            "UPDATE tasks SET is_done = 1, gap = ? WHERE task = ?", (gap, json.dumps(task))
        )
        self._link.commit()

    def commit(self) -> None:
        self._link.commit()

    def note(self, photos: Iterable[Listed]) -> None:
        for photo in photos:
            row: tuple[str | None, ...] = (
                photo.id,
                photo.address,
                json.dumps(photo.about.as_json()),
                photo.fingerprint,
                None,
            )
            if any(self._has("barred", "key", key) for key in photo.about.people):
                row = photo.id, None, None, None, BARRED
            elif photo.fingerprint and self._has("photos", "fingerprint", photo.fingerprint):
                row = photo.id, None, None, None, REPEAT
            self._execute(
                "INSERT OR IGNORE INTO photos VALUES (?, ?, ?, ?, NULL, NULL, ?)",
                row,
            )

    def next_photo(self, skipped: int) -> tuple[str, str] | None:
        """Its id and address."""
        open_ = "SELECT id, address FROM photos WHERE file IS NULL AND dropped IS NULL ORDER BY id"
        return self._execute(f"{open_} LIMIT 1 OFFSET ?", (skipped,)).fetchone()

    def keep(self, photo_id: str, data: bytes, suffix: str) -> None:
        sha256 = hashlib.sha256(data).hexdigest()
        self._execute("UPDATE photos SET sha256 = ? WHERE id = ?", (sha256, photo_id))
        copies = self._execute(
            "SELECT id, about FROM photos WHERE sha256 = ?", (sha256,)
        ).fetchall()
        if (
            len({About.from_json(json.loads(about or "{}")).user for _, about in copies})
            >= _PLACEHOLDER_COPIES
        ):
            for other, _ in copies:
                self.drop(other, PLACEHOLDER)
        elif len(copies) > 1:
            self.drop(photo_id, REPEAT)
        else:
            file = self._write(f"{PHOTOS}/{photo_id}{suffix}", data)
            self._execute("UPDATE photos SET file = ? WHERE id = ?", (file, photo_id))
            self.kept += 1
        self._link.commit()

    def drop(self, photo_id: str, reason: str) -> None:
        (file,) = self._execute("SELECT file FROM photos WHERE id = ?", (photo_id,)).fetchone()
        if file is not None:
            (self._folder / file).unlink(missing_ok=True)
            self.kept -= 1
        self._execute("UPDATE photos SET file = NULL, dropped = ? WHERE id = ?", (reason, photo_id))

    def keep_article(self, article: Article, pictures: list[tuple[bytes, str]]) -> None:
        names = (
            self._write(f"{ARTICLES}/{hashlib.sha256(data).hexdigest()[:24]}{suffix}", data)
            for data, suffix in pictures
        )
        text = json.dumps(vars(replace(article, pictures=tuple(names))))
        self._execute("REPLACE INTO articles VALUES (?, ?)", (article.link, text))
        self._link.commit()

    def has_article(self, link: str) -> bool:
        return self._has("articles", "link", link)

    def remove_author(self, name: str) -> int:
        key, count = key_of_person(name), 0
        self._execute("INSERT OR IGNORE INTO barred VALUES (?)", (key,))
        for photo_id, about in self._execute(
            "SELECT id, about FROM photos WHERE about NOTNULL"
        ).fetchall():
            if key in About.from_json(json.loads(about)).people:
                self.drop(photo_id, BARRED)
                self._execute(
                    "UPDATE photos SET about = NULL, address = NULL WHERE id = ?", (photo_id,)
                )
                count += 1
        self._link.commit()
        self._execute("VACUUM")
        return count

    def tally(self) -> tuple[int, Counter[str], list[str]]:
        """The articles, the dropped photos by their reasons, and what could not be reached."""
        dropped = self._execute(
            "SELECT dropped, count(*) FROM photos WHERE dropped NOTNULL GROUP BY 1"
        )
        gaps = self._execute("SELECT DISTINCT gap FROM tasks WHERE gap NOTNULL")
        count = self._execute("SELECT count(*) FROM articles").fetchone()[0]
        return count, Counter(dict(dropped.fetchall())), [gap for (gap,) in gaps]

    def photos(self) -> list[dict[str, Any]]:
        rows = self._execute("SELECT file, about FROM photos WHERE file NOTNULL ORDER BY id")
        return [{"file": file, **json.loads(about)} for file, about in rows]

    def articles(self) -> list[Any]:
        return [
            json.loads(text)
            for (text,) in self._execute("SELECT article FROM articles ORDER BY link")
        ]

    def write_manifests(self) -> None:
        for name, entries in ((MANIFEST, self.photos()), (articles.FILE_NAME, self.articles())):
            lines = ",\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries)
            mode = (self._folder / FILE_NAME).stat().st_mode
            durable.replace_text(self._folder / name, f"[\n{lines}\n]\n", mode)

    def _has(self, table: str, column: str, value: Any) -> bool:
        return bool(self._execute(f"SELECT 1 FROM {table} WHERE {column} = ?", (value,)).fetchone())

    def _write(self, name: str, data: bytes) -> str:
        partial = self._folder / ".partial"
        with durable.new_file(partial) as file:
            file.write(data)
        partial.replace(self._folder / name)
        return name
