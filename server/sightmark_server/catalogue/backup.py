"""A catalogue as one ZIP file, and back."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from sightmark_protocol import durable
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.keys import Keyring
from sightmark_server.catalogue import originals
from sightmark_server.catalogue.database import FILE_NAME, Database, is_vacant
from sightmark_server.catalogue.segments import Segments
from sightmark_server.progress import Watcher, unwatched


def back_up(database: Database, file: Path, watch: Watcher = unwatched) -> int:
    """Write one revision, whatever servers and writers do meanwhile. Returns its picture count."""
    if file.is_dir() or (file.exists() and not _is_backup(file)):
        raise CatalogueError(f"{file} is there already and is not a backup; name a new file")
    with _beside(file) as scratch:
        with (
            durable.new_file(scratch / "zip") as out,
            zipfile.ZipFile(out, "w", strict_timestamps=False) as archive,
            database.reading(),
        ):
            _write_index_and_database(database, archive, scratch)
            _write_pictures(database, archive, watch)
            for key in Keyring(database.folder).folder.glob("[!.]*"):
                with contextlib.suppress(FileNotFoundError):  # revoked this moment
                    archive.write(key, key.relative_to(database.folder))
            count = database.value("SELECT count(*) FROM pictures")
        (scratch / "zip").chmod(0o600)
        (scratch / "zip").replace(file)
    return count


def restore(file: Path, folder: Path, watch: Watcher = unwatched) -> None:
    """The database comes last, so the folder is no catalogue until it is whole."""
    if not is_vacant(folder):
        raise CatalogueError(f"{folder} is not empty; restore into a new folder")
    if not file.is_file():
        raise CatalogueError(f"{file}: no such file")
    if not _is_backup(file):
        raise CatalogueError(f"{file} is not a sightmark backup, or is cut short")
    with _beside(folder / FILE_NAME) as made, zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(made).free:
            raise CatalogueError(f"there is not enough free space for {folder}")
        try:
            for name in watch(archive.namelist(), len(archive.namelist())):
                archive.extract(name, made)
        except zipfile.BadZipFile as error:
            raise CatalogueError(f"{file} is damaged: {error}") from None
        for private in Keyring(made).folder.glob("*"):
            private.chmod(0o600)
        with contextlib.suppress(FileNotFoundError):
            Keyring(made).folder.chmod(0o700)
        with contextlib.closing(Database(made)) as database, database.reading():
            database.refuse_if_damaged()
        os.sync()
        for path in sorted(made.iterdir(), key=lambda path: path.name == FILE_NAME):
            path.replace(folder / path.name)


def _write_index_and_database(database: Database, archive: zipfile.ZipFile, scratch: Path) -> None:
    with contextlib.ExitStack() as stack:
        # An open file outlasts a merge. One that is gone already is rebuilt after a restore.
        files = {}
        for name in (f"index/{segment.name}" for segment in Segments(database).listed()):
            with contextlib.suppress(FileNotFoundError):
                files[name] = stack.enter_context((database.folder / name).open("rb"))
        for name, file in files.items():
            with archive.open(name, "w", force_zip64=True) as member:
                shutil.copyfileobj(file, member)
    database.refuse_if_damaged()
    database.copy_to(scratch / FILE_NAME)
    archive.write(scratch / FILE_NAME, FILE_NAME)
    (scratch / FILE_NAME).unlink()


def _write_pictures(database: Database, archive: zipfile.ZipFile, watch: Watcher) -> None:
    hashes = [sha256 for (sha256,) in database.execute("SELECT DISTINCT sha256 FROM pictures")]
    for sha256 in watch(hashes, len(hashes)):
        path = originals.path_of(database.folder, sha256)
        if not originals.is_intact(path):
            raise CatalogueError(
                f"a stored picture is missing or damaged; run `sightmark check {database.folder}`"
            )
        archive.write(path, path.relative_to(database.folder))
    for (sha256,) in database.execute(f"{originals.MINED} EXCEPT SELECT sha256 FROM pictures"):
        if (path := originals.path_of(database.folder, sha256)).is_file():
            archive.write(path, path.relative_to(database.folder))


def _is_backup(file: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return FILE_NAME in archive.namelist()
    return False


@contextlib.contextmanager
def _beside(target: Path) -> Iterator[Path]:
    """A folder from which something can be renamed to the target."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".sightmark-", dir=target.parent) as scratch:
            yield Path(scratch)
        durable.sync_folders([target.parent])
    except (OSError, sqlite3.Error) as error:
        raise CatalogueError(f"cannot write {target}: {error}") from error
