"""Keeping a device's own copy of a server's catalogue.

Run as a program, with a target and a folder, it follows the server until its input closes. The
first line of input is a pairing code, or a dash.
"""

import contextlib
import os
import select
import sys
import tempfile
from pathlib import Path
from typing import cast

from sightmark.process import tune_process
from sightmark.targets import connected
from sightmark_edge.link.services import Services
from sightmark_protocol import limits
from sightmark_protocol.errors import CatalogueError, ServerUnavailableError, SightmarkError
from sightmark_protocol.messages import (
    ListedPicture,
    ListReply,
    ListRequest,
    PictureReply,
    PictureRequest,
    expect,
)
from sightmark_server.catalogue import originals
from sightmark_server.catalogue.additions import Addition, Details
from sightmark_server.catalogue.database import COPY_MARK, is_vacant, refuse_endpoint
from sightmark_server.catalogue.sync import SyncReport
from sightmark_server.catalogue.writer import Writer
from sightmark_server.progress import Watcher, unwatched

_TIMEOUT_S = 30.0
_LOOK_EVERY_S = 2.0
_TRIES = 5


class Copy:
    def __init__(self, folder: Path) -> None:
        refuse_endpoint(folder)
        # Updating removes whatever the server lacks, so it must never meet a real catalogue.
        if not (folder / COPY_MARK).exists():
            if not is_vacant(folder):
                raise CatalogueError(f"{folder} is not a copy; name a new or empty folder")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / COPY_MARK).touch()
        self._writer = Writer(folder, create=True, mirrors=True)

    def update(self, services: Services, watch: Watcher = unwatched) -> SyncReport:
        """Fetch the pictures that are new, and apply all changes as one revision."""
        database = self._writer.database
        listed = _listing(services)
        with database.reading():
            rows = database.execute("SELECT name, sha256 FROM pictures")
            held = {name: originals.path_of(database.folder, sha256) for name, sha256 in rows}
        with tempfile.TemporaryDirectory() as scratch:
            additions = []
            for picture in watch(listed, len(listed)):
                name = f"{picture.key.encode().hex()[:64]}.jpg"
                if name not in held or not originals.is_intact(held[name]):
                    asked = services.ask(PictureRequest(0, picture.number), _TIMEOUT_S)
                    held[name] = Path(scratch, name)
                    held[name].write_bytes(expect(PictureReply, asked.result()).jpeg)
                about = vars(picture.object)
                details = {key: about[key] for key in about.keys() & Details.__optional_keys__}
                additions.append(Addition(held[name], picture.object.id, cast(Details, details)))
            return self._writer.sync(additions, remove_others=True)

    def close(self) -> None:
        self._writer.close()


def _listing(services: Services) -> list[ListedPicture]:
    for _ in range(_TRIES):
        listed: list[ListedPicture] = []
        revisions = set()
        while len(listed) <= limits.MAX_COPIED_PICTURES:
            request = ListRequest(0, listed[-1].number if listed else 0)
            page = expect(ListReply, services.ask(request, _TIMEOUT_S).result())
            revisions.add(page.revision)
            listed += page.pictures
            if not page.pictures:
                break
        if len(revisions) == 1:
            return listed
    raise CatalogueError("the server's catalogue keeps changing; try again later")


def _follow(target: str, folder: str) -> None:
    os.nice(10)  # tracking comes first
    tune_process()
    key = sys.stdin.readline().strip().removeprefix("-")
    with contextlib.ExitStack() as stack:
        try:
            copy = stack.enter_context(contextlib.closing(Copy(Path(folder))))
            services = stack.enter_context(connected(target, key, None))
        except (SightmarkError, OSError) as error:
            print(error)
            return
        print(flush=True)
        copied, told, wait_s = None, "", 0.0
        while not select.select([sys.stdin], [], [], wait_s)[0]:
            wait_s = _LOOK_EVERY_S
            try:
                services.status(_TIMEOUT_S)[0].result()
                if (changes := services.changes) != copied:
                    copy.update(services)
                    copied = changes
            except ServerUnavailableError:  # which is what the copy is for
                pass
            except (SightmarkError, OSError) as error:
                if str(error) != told:
                    print(f"sightmark: the copy is not up to date: {error}", file=sys.stderr)
                told = str(error)


if __name__ == "__main__":
    _follow(*sys.argv[1:])
