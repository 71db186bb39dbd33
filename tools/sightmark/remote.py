"""Changing a catalogue through its server, with an admin key."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from sightmark.targets import connected
from sightmark_protocol import limits, picture_files
from sightmark_protocol.errors import CatalogueError, PictureError, ProtocolError
from sightmark_protocol.messages import (
    AddReply,
    AddRequest,
    ErrorCode,
    ObjectDetails,
    RemoveReply,
    RemoveRequest,
    expect,
)
from sightmark_server.catalogue.additions import Addition, clean_text
from sightmark_server.catalogue.examining import AddResult, id_for
from sightmark_server.progress import Watcher, unwatched

_TIMEOUT_S = 600.0
_MAX_FILE_BYTES = limits.MAX_MESSAGE_BYTES - 2**18  # the rest is for its details


class RemoteWriter:
    """As much of a `Writer` as the protocol offers. Each picture is a revision of its own."""

    def __init__(self, endpoint: str, key: str | None = None) -> None:
        if "," in endpoint:
            raise CatalogueError("a change goes to one server; name each replica in turn")
        self._resources = contextlib.ExitStack()
        self._services = self._resources.enter_context(connected(endpoint, key, None))

    def add(self, additions: Iterable[Addition]) -> Iterator[AddResult]:
        for addition in additions:
            yield self._send(addition, "new" if addition.object_id is None else "add")

    def replace(self, additions: Sequence[Addition], watch: Watcher = unwatched) -> list[AddResult]:
        if len({id_for(addition) for addition in additions}) < len(additions):
            raise CatalogueError(
                "through a server, an object's pictures are replaced by one; then add the others"
            )
        return [self._send(addition, "replace") for addition in watch(additions, len(additions))]

    def remove(self, object_ids: Iterable[str], image: str | None = None) -> list[str]:
        missing = []
        for object_id in dict.fromkeys(map(clean_text, object_ids)):
            request = RemoveRequest(0, object_id, image and clean_text(image))
            try:
                expect(RemoveReply, self._services.ask(request, _TIMEOUT_S).result())
            except ProtocolError as error:
                if error.code != ErrorCode.NOT_FOUND:
                    raise
                missing.append(str(error))
        return missing

    def close(self) -> None:
        self._resources.close()

    def _send(self, addition: Addition, mode: Literal["add", "new", "replace"]) -> AddResult:
        path, object_id = addition.path, id_for(addition)
        try:
            data = picture_files.read_file(path) if path else None
            if data and len(data) > _MAX_FILE_BYTES:
                raise PictureError(
                    "over 7.75 MiB, which a server does not take; save a smaller one"
                )
        except PictureError as error:
            return AddResult(path, object_id, "failed", str(error))
        details: dict[str, Any] = dict(addition.details)
        fields = (
            json.dumps(details.pop("fields"), ensure_ascii=False) if "fields" in details else None
        )
        name = clean_text(path.name) if path else ""
        about = ObjectDetails(object_id, **details)
        request = AddRequest(0, about, data, name, addition.corners, fields, mode)
        reply = expect(AddReply, self._services.ask(request, _TIMEOUT_S).result())
        return AddResult(
            path, object_id, reply.status, reply.reason, reply.recognition, reply.tracking,
            reply.duplicates, reply.look_alikes,
        )  # fmt: skip
