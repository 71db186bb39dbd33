"""Objects for other programs: as GeoJSON, and one object's photos for COLMAP."""

import json
import shutil
from pathlib import Path
from typing import Any

from sightmark_protocol import picture_files, pictures
from sightmark_protocol.errors import CatalogueError
from sightmark_server.catalogue.additions import clean_text
from sightmark_server.catalogue.database import Database, is_vacant
from sightmark_server.catalogue.listing import list_objects
from sightmark_server.mining import store

_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png"}


def geojson(database: Database) -> dict[str, Any]:
    """An object with no position has a null geometry."""
    features = []
    for listed in list_objects(database):
        named = {
            name: getattr(listed, name) for name in ("id", "title", "description", "link", "credit")
        }
        point = listed.position and {"type": "Point", "coordinates": listed.position[::-1]}
        features.append(
            {
                "type": "Feature",
                "id": listed.id,
                "geometry": point,
                "properties": {**listed.fields, **named},
            }
        )
    return {"type": "FeatureCollection", "features": features}


def for_colmap(database: Database, object_id: str, folder: Path) -> tuple[int, int]:
    """All of an object's photos, indexed or not. Returns their number, and that of the pairs."""
    with database.reading():
        photos = members_of(database, object_id)
        links = store.links_of(database, photos[0].object)
    if not is_vacant(folder):
        raise CatalogueError(f"{folder} is not empty; name a new folder")
    (folder / "images").mkdir(parents=True)
    names, credits = {}, []
    for photo in photos:
        if (file := photo.stored_file(database.folder)) is not None and photo.about is not None:
            # COLMAP's lists are split at spaces, so the names are our own.
            names[photo.number] = _write_picture(file, folder / "images" / photo.sha256[:12])
            credits.append(
                {"file": names[photo.number], "name": photo.name, **photo.about.as_json()}
            )
    pairs = sorted(
        f"{names[k.first]} {names[k.second]}" for k in links if {k.first, k.second} <= names.keys()
    )
    (folder / "images.txt").write_text("".join(f"{name}\n" for name in names.values()))
    (folder / "pairs.txt").write_text("".join(f"{pair}\n" for pair in pairs))
    (folder / "credits.json").write_text(json.dumps(credits, indent=1, ensure_ascii=False), "utf-8")
    return len(names), len(pairs)


def members_of(database: Database, object_id: str) -> list[store.Photo]:
    """Inside `reading`."""
    if (row := database.find_object(clean_text(object_id))) is None:
        raise CatalogueError(f"no object has the id {object_id!r}")
    if not (photos := store.photos_of(database, row["number"])):
        raise CatalogueError(f"{object_id!r} was not mined")
    return photos


def _write_picture(file: Path, stem: Path) -> str:
    """As it is where COLMAP can read that, since it takes the focal length from the EXIF."""
    data = picture_files.read_file(file)
    with picture_files.opened(data) as image:
        suffix = _SUFFIXES.get(image.format or "")
    if suffix is not None:
        return Path(shutil.copyfile(file, stem.with_suffix(suffix))).name
    pixels = picture_files.decode(data, 4000 * 3000, colour=True).pixels
    stem.with_suffix(".jpg").write_bytes(pictures.encode_jpeg(pixels, 95))
    return stem.with_suffix(".jpg").name
