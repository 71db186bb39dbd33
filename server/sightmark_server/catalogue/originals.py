"""The enrolled files, kept byte for byte under their SHA-256."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from sightmark_protocol import durable
from sightmark_server.catalogue.database import Database

STRAYS = "strays"
MINED = "SELECT sha256 FROM photos JOIN members ON photo = number"  # these files are kept too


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
        names = _unused(database, [sha256 for (sha256,) in due])
        files = [path_of(database.folder, name) for name in names]
        files += [database.folder / STRAYS / name for name in names]
        for file in files:
            file.unlink(missing_ok=True)
        durable.sync_folders({file.parent for file in files if file.parent.exists()})
    database.empty_log()


def set_strays_aside(database: Database) -> int:
    """Inside `writing`. An interrupted change leaves such files, but so does an outdated database,
    so they are not deleted. Returns how many there were."""
    files = {file.name: file for file in database.folder.glob("pictures/??/*")}
    strays = _unused(database, files)
    for name in strays:
        (database.folder / STRAYS).mkdir(exist_ok=True)
        files[name].replace(database.folder / STRAYS / name)
    return len(strays)


def _unused(database: Database, hashes: Iterable[str]) -> list[str]:
    pending = {sha256 for (sha256,) in database.execute("SELECT sha256 FROM erasures")}
    return [
        sha256
        for sha256 in hashes
        if sha256 not in pending
        and not database.value("SELECT 1 FROM pictures WHERE sha256 = ?", sha256)
        and not database.value(f"{MINED} WHERE sha256 = ?", sha256)
    ]
