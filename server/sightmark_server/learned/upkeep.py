"""Giving a catalogue a model, taking it away, and describing the pictures that lack a gist."""

import functools
import json
from pathlib import Path
from typing import Any

from sightmark_protocol import picture_files
from sightmark_protocol.errors import ModelError, PictureError
from sightmark_protocol.model_files import read_model_file
from sightmark_server.catalogue import enrolment, originals
from sightmark_server.catalogue.database import Database
from sightmark_server.learned import gists
from sightmark_server.learned.model import Model
from sightmark_server.parallel import batches
from sightmark_server.progress import Watcher, unwatched

_PIXELS = 480 * 360


def read_model(file: Path) -> Model:
    return Model(read_model_file(file), file)


def use_model(database: Database, model: Model, watch: Watcher = unwatched) -> None:
    with database.writing():
        if (held := database.value("SELECT sha256 FROM model")) is None:
            database.execute("INSERT INTO model VALUES (?, ?)", model.sha256, model.data)
            database.log_change("model", 0)
        elif held != model.sha256:
            raise ModelError(
                f"{database.name!r} uses another model ({held[:12]}), whose descriptions would "
                "not compare; run `sightmark model drop` first"
            )
    describe_missing(database, watch)
    with database.writing():
        database.execute("DELETE FROM neighbours")


def drop_model(database: Database) -> bool:
    with database.writing():
        had_one = bool(database.execute("DELETE FROM model").rowcount)
        if had_one:
            database.execute("DELETE FROM gists")
            database.execute("DELETE FROM neighbours")
            database.log_change("model", 0)
    return had_one


def describe_missing(database: Database, watch: Watcher = unwatched) -> None:
    """In the order of their numbers, so the highest one says how far any earlier run came."""
    with database.reading():
        if not database.value("SELECT 1 FROM model"):
            return
        rows = database.execute(
            """SELECT number, sha256, corners FROM pictures
            WHERE number > (SELECT coalesce(max(number), 0) FROM gists) ORDER BY number"""
        )
        if not (missing := list(map(tuple, rows))) or (model := gists.model_of(database)) is None:
            return
    made = database.mapped(functools.partial(_gist_of, model, database.folder), missing)
    for batch in batches(zip(missing, watch(made, len(missing)), strict=True)):
        with database.writing():
            if database.value("SELECT sha256 FROM model") != model.sha256:
                return
            for (number, *_), gist in batch:
                if database.value("SELECT 1 FROM pictures WHERE number = ?", number):
                    database.put("gists", {"number": number, "gist": gist})
            database.log_change("describe", len(batch))


def _gist_of(model: Model, catalogue: Path, picture: tuple[Any, ...]) -> bytes | None:
    _, sha256, corners = picture
    try:
        data = picture_files.read_file(originals.path_of(catalogue, sha256))
        bgr = enrolment.enrolled_part(data, corners and json.loads(corners), _PIXELS)
    except PictureError:  # `check` names it
        return None
    return gists.packed(model.describe(bgr).gist).tobytes()
