"""The enrolled files, kept byte for byte under their SHA-256."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from sightmark_server import durable
from sightmark_server.catalogue.database import Database


def path_of(catalogue: Path, sha256: str) -> Path:
    return catalogue / "pictures" / sha256[:2] / sha256


def is_intact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == path.name
    except OSError:
        return False


def move_in(catalogue: Path, files: Mapping[str, Path]) -> None:
    """Keys are the files' hashes. Call it inside the transaction that names them."""
    folders = set()
    for sha256, file in files.items():
        path = path_of(catalogue, sha256)
        path.parent.mkdir(parents=True, exist_ok=True)
        file.replace(path)
        folders |= set(path.parents[:3])
    durable.sync_folders(folders)


def erase_removed(database: Database) -> None:
    """Finish all removals so far: delete their files, and the old pages in SQLite's log."""
    with database.reading():
        last = database.value("SELECT max(number) FROM erasures")
    if last is None:
        return
    database.empty_log()  # it also outwaits any backup that still needs the files
    with database.writing():
        due = database.execute("DELETE FROM erasures WHERE number <= ? RETURNING sha256", last)
        delete_unused(database, [path_of(database.folder, sha256) for (sha256,) in due])
    database.empty_log()


def delete_unused(database: Database, files: Iterable[Path]) -> int:
    """Inside `writing`. Returns how many of the files no picture used."""
    pending = {sha256 for (sha256,) in database.execute("SELECT sha256 FROM erasures")}
    unused = [
        file
        for file in files
        if file.name not in pending
        and not database.value("SELECT 1 FROM pictures WHERE sha256 = ?", file.name)
    ]
    for file in unused:
        file.unlink(missing_ok=True)
    durable.sync_folders({file.parent for file in unused if file.parent.exists()})
    return len(unused)
