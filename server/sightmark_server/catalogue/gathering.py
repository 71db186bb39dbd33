"""From what a user names (files, folders, options, a manifest) to a list of additions."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, cast

from sightmark_protocol import picture_files
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.messages import Corners
from sightmark_server.catalogue.additions import (
    Addition,
    Details,
    checked_details,
    checked_id,
    clean_text,
)
from sightmark_server.manifest.reading import read_manifest

_MAX_NAMED_PROBLEMS = 10


def gather(
    paths: Sequence[Path],
    object_id: str | None,
    details: Details,
    corners: Corners | None,
    manifest: Path | None,
    replaces: bool,
) -> tuple[list[Addition], list[str]]:
    """For `add`, where what is blank keeps its value. Also returns the manifest's bad rows.

    A manifest's cells go before the other arguments.
    """
    details = checked_details(_stated(details))
    object_id = None if object_id is None else checked_id(object_id)
    files = list(picture_files.find_pictures(paths))
    rows: list[Addition] = []
    problems: list[str] = []
    if manifest is not None:
        read = read_manifest(manifest)
        pictures = _Pictures(files if paths else _beside(manifest), manifest.parent)
        rows = pictures.attached(read.rows)
        problems = read.problems + pictures.problems
        if replaces:  # the picture of a bad row would be erased
            _refuse(problems)
        # A bad row's picture waits for the row to be mended, or it would get the wrong id.
        pictures.attached(read.refused)
        files = [file for file in files if not pictures.is_claimed(file)]
    return [
        Addition(
            row.path,
            row.object_id or object_id,
            details | _stated(row.details),
            row.corners or corners,
        )
        for row in rows + [Addition(file) for file in files]
    ], problems


def gather_for_sync(manifest: Path) -> list[Addition]:
    """One bad row refuses the whole manifest, because its object would be removed."""
    read = read_manifest(manifest)
    pictures = _Pictures(_beside(manifest), manifest.parent)
    rows = pictures.attached(read.rows)
    _refuse(read.problems + pictures.problems)
    return rows


def _refuse(problems: list[str]) -> None:
    if problems:
        more = len(problems) - _MAX_NAMED_PROBLEMS
        named = problems[:_MAX_NAMED_PROBLEMS] + [f"and {more:,} more"] * (more > 0)
        raise CatalogueError(f"{'; '.join(named)}; nothing was changed")


def _stated(details: Details) -> Details:
    fields = _without_none(details.get("fields") or {})
    return cast(Details, _without_none({**details, "fields": fields or None}))


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _beside(manifest: Path) -> Iterable[Path]:
    yield from filter(Path.is_file, picture_files.find_pictures([manifest.parent]))


class _Pictures:
    """Finds each row's picture among some files. They are only listed if a row needs that."""

    def __init__(self, files: Iterable[Path], folder: Path) -> None:
        self._files, self._folder = files, folder
        self._by_name: dict[str, list[Path]] | None = None
        self._used: set[Path] = set()
        self._missing: set[str] = set()
        self.problems: list[str] = []

    def is_claimed(self, file: Path) -> bool:
        """Whether a row names it, or perhaps meant to."""
        return file.resolve() in self._used or _folded(file.name) in self._missing

    def attached(self, rows: Iterable[Addition]) -> list[Addition]:
        additions = []
        for row in rows:
            found = self._candidates(row)
            self._used.update(path.resolve() for path in found)
            if row.path and not found:
                self._missing.add(_folded(row.path.name))
            if len(found) > 1:
                self.problems.append(
                    f"{row.path or row.object_id} could be {found[0]} or {found[1]}; "
                    "give its path in the manifest's `file` column"
                )
            else:
                path = found[0] if found else row.path and self._folder / row.path
                additions.append(replace(row, path=path))
        return additions

    def _candidates(self, row: Addition) -> list[Path]:
        # Unlike Path.is_file, this does not raise for a name that is too long.
        if row.path is not None and os.path.isfile(self._folder / row.path):  # noqa: PTH113
            return [self._folder / row.path]
        if self._by_name is None:
            self._by_name = {}
            for file in dict.fromkeys(self._files):
                for name in {_folded(file.name), _folded(file.stem)}:
                    self._by_name.setdefault(name, []).append(file)
        wanted = row.path or Path(row.object_id or "")
        found = self._by_name.get(_folded(wanted.name if row.path else row.object_id or ""), [])
        # Folders that the row names must agree, so that 2019/a.jpg is never taken for 2020/a.jpg.
        folders = [_folded(part) for part in wanted.parent.parts] if row.path else []
        if PureWindowsPath(str(wanted)).root:  # a full path on another machine
            folders = []
        found = [
            file
            for file in found
            if not folders or list(map(_folded, file.parent.parts[-len(folders) :])) == folders
        ]
        exact = [file for file in found if wanted.name in (file.name, file.stem)]
        return exact or found


def _folded(name: str) -> str:
    return clean_text(name).casefold()
