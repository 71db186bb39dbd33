"""Changes that an admin's device asks for."""

import json
from pathlib import Path
from typing import cast

from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.messages import (
    AddReply,
    AddRequest,
    Edit,
    ErrorCode,
    ErrorReply,
    RemoveReply,
    RemoveRequest,
    Reply,
)
from sightmark_server.catalogue.additions import Addition, Details, corners_from
from sightmark_server.catalogue.writer import Writer


def apply_edit(writer: Writer, request: Edit) -> Reply:
    if isinstance(request, RemoveRequest):
        if missing := writer.remove([request.id], request.image):
            return ErrorReply(request.request_id, ErrorCode.NOT_FOUND, missing[0])
        return RemoveReply(request.request_id)
    try:
        addition = _addition(request)
    except (CatalogueError, ValueError, RecursionError) as error:
        return AddReply(request.request_id, "failed", str(error))
    is_replacing = request.mode == "replace"
    (result,) = writer.replace([addition]) if is_replacing else writer.add([addition])
    return AddReply(
        request.request_id, result.status, result.reason, result.recognition, result.tracking,
        result.duplicates, result.look_alikes,
    )  # fmt: skip


def _addition(request: AddRequest) -> Addition:
    given = {**vars(request.object), "fields": request.fields and json.loads(request.fields)}
    details = {
        name: value
        for name, value in given.items()
        if value is not None and name in Details.__optional_keys__
    }
    # The name is only kept as text. No file is ever opened by it.
    path = None if request.file is None else Path(Path(request.name[-255:]).name or "picture")
    return Addition(
        path, request.object.id, cast(Details, details), corners_from(None, request.corners),
        request.file, must_be_new=request.mode == "new",
    )  # fmt: skip
