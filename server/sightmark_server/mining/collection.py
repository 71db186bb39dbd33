"""A folder's photos, with what a manifest says of them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightmark_protocol import picture_files
from sightmark_protocol.errors import ArgumentError, CatalogueError
from sightmark_server.catalogue.additions import clean_text
from sightmark_server.manifest import columns, numbers
from sightmark_server.manifest.table import read_table
from sightmark_server.mining import texts
from sightmark_server.mining.crawling import ledger
from sightmark_server.mining.photo import About

ANNOTATIONS, PREVIEWS = "annotations.json", "previews"
_MANIFESTS = (ledger.MANIFEST, "photos.csv", "manifest.csv", "manifest.json")
_COLUMNS = {
    "tags": ("tags", "keywords", "tag", "categories"),
    "author": ("author", "artist", "photographer", "creator", "ownername"),
    "uploader": ("uploader", "user", "username", "userid", "owner"),
    "licence": ("licence", "license"),
    "licence_link": ("licencelink", "licenselink", "licenceurl", "licenseurl"),
    "taken": ("taken", "datetaken", "date", "captured", "capturedate"),
    "uploaded": ("uploaded", "dateupload", "dateuploaded", "uploaddate"),
}


@dataclass(frozen=True)
class Source:
    path: Path
    about: About  # from the manifest


def gather(folder: Path, manifest: Path | None) -> tuple[list[Source], list[str]]:
    """The photos, and a line for each row of the manifest that cannot be used."""
    if not folder.is_dir():
        raise CatalogueError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    root = folder / ledger.PHOTOS if ledger.is_crawl(folder) else folder
    files = [
        path
        for path in picture_files.find_pictures([root])
        if path != root and not is_preview(path)
    ]
    if not files:
        raise CatalogueError(f"{folder}: it has no pictures")
    manifest = manifest or next(
        (folder / name for name in _MANIFESTS if (folder / name).is_file()), None
    )
    said, problems = ({}, []) if manifest is None else _read_manifest(manifest, files)
    if ledger.is_crawl(folder):  # a file that it does not list yet has no credit
        files = [path for path in files if path in said]
    return [Source(path, said.get(path, About())) for path in files], problems


def is_preview(path: Path) -> bool:
    """Whether `annotate` wrote it. It is a copy that has lost its credit."""
    return path.parent.name == PREVIEWS and (path.parent.parent / ANNOTATIONS).is_file()


def _read_manifest(path: Path, files: list[Path]) -> tuple[dict[Path, About], list[str]]:
    table = read_table(path)
    known = columns.meanings(table.headings) | columns.meanings(table.headings, _COLUMNS)
    by_ending: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        parts = clean_text(file.absolute().as_posix()).casefold().split("/")
        for name in {
            clean_text(file.stem).casefold(),
            *("/".join(parts[n:]) for n in range(len(parts))),
        }:
            by_ending[name].append(file)
    cells = [
        {meaning: record.cells.get(heading) for meaning, heading in known.items()}
        for record in table.records
    ]
    is_day_first = texts.is_day_first(
        str(row.get(name) or "") for row in cells for name in ("taken", "uploaded")
    )
    said, problems = {}, []
    for record, row in zip(table.records, cells, strict=True):
        try:
            if record.fault:
                raise CatalogueError(record.fault)
            file = _file_named(str(row.get("file") or row.get("id") or ""), by_ending)
            said[file] = About()  # so that a bad cell does not cost the photo
            said[file] = _about(row, is_day_first)
        except (CatalogueError, ArgumentError) as error:
            problems.append(f"{path}, {record.place}: {error}")
    return said, problems


def _file_named(name: str, by_ending: dict[str, list[Path]]) -> Path:
    """The longest ending of the path that fits decides, so a manifest can move with its photos."""
    parts = clean_text(name).casefold().replace("\\", "/").split("/")
    found = next(filter(None, (by_ending.get("/".join(parts[n:])) for n in range(len(parts)))), [])
    if len(found) != 1:
        raise CatalogueError(f"{'several photos are' if found else 'no photo is'} called {name!r}")
    return found[0]


def _about(row: dict[str, Any], is_day_first: bool | None) -> About:
    place = numbers.position(row.get("position"), row.get("latitude"), row.get("longitude"))
    text = {
        name: "" if numbers.is_nothing(cell) else texts.text_of(cell) for name, cell in row.items()
    }
    has_tags = isinstance(row.get("tags"), list) or text.get("tags")
    return About(
        title=text.get("title", ""),
        tags=texts.tags_in(row["tags"]) if has_tags else (),
        author=text.get("author") or text.get("credit", ""),
        uploader=text.get("uploader", ""),
        licence=text.get("licence", ""),
        licence_link=texts.link_of(text.get("licence_link")),
        link=texts.link_of(text.get("link")),
        taken=texts.typed_date(text.get("taken", ""), is_day_first),
        uploaded=texts.typed_date(text.get("uploaded", ""), is_day_first),
        latitude=place.latitude if place else None,
        longitude=place.longitude if place else None,
    )
