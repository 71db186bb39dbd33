"""Writing files so that they survive a power cut, and other processes."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """A file that is on disk when the block ends. Its name needs `sync_folders` as well."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def replace_text(path: Path, text: str, mode: int = 0o600) -> None:
    replace_file(path, text.encode(), mode)


def replace_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Readers see the old file or the whole new one, which by default only its owner can read."""
    descriptor, name = tempfile.mkstemp(prefix=".", dir=path.parent)
    os.close(descriptor)
    try:
        with new_file(Path(name)) as file:
            file.write(data)
        Path(name).chmod(mode)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def sync_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        with _opened(folder) as descriptor:
            os.fsync(descriptor)


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """A lock that ends with its process. Without `wait`, a taken one raises BlockingIOError."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
