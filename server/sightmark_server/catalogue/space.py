"""Room on a full disk to open the catalogue and remove from it. Both need SQLite to write."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

_SPARE_BYTES = 2 * 2**20


def is_full(catalogue: Path) -> bool:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(catalogue).free < _SPARE_BYTES
    return False


def free_the_spare_if_full(catalogue: Path) -> None:
    if is_full(catalogue):
        with contextlib.suppress(OSError):
            (catalogue / "spare").unlink()


def keep_room(catalogue: Path) -> None:
    """Before pictures are added, so that they never take the last of it."""
    spare = catalogue / "spare"
    if not spare.exists() or spare.stat().st_size < _SPARE_BYTES:
        spare.write_bytes(os.urandom(_SPARE_BYTES))  # zeros might be compressed to nothing
    if is_full(catalogue):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
