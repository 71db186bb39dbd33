"""Folders inside the catalogue for files that are not part of it yet."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sightmark_protocol import durable
from sightmark_server.catalogue import space


@contextlib.contextmanager
def scratch_folder(catalogue: Path) -> Iterator[Path]:
    """One for the block. Those that dead processes left are deleted first."""
    space.free_the_spare_if_full(catalogue)
    parent = catalogue / "scratch"
    parent.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        with durable.locked(parent):  # so that no folder is seen before its owner locks it
            for other in parent.iterdir():
                with contextlib.suppress(OSError), durable.locked(other, wait=False):
                    shutil.rmtree(other)
            folder = Path(tempfile.mkdtemp(dir=parent))
            stack.enter_context(durable.locked(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
