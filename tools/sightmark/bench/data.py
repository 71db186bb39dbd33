"""The pictures that benchmarks use: a data folder's, or stand-ins made from the sample photos."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sightmark import sample_photos
from sightmark.catalogue import Catalogue
from sightmark.simulator import export, scene, script, sequence
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Kind
from sightmark_protocol.queries import Box

_SOLID_SETS = ("landmarks",)


@dataclass(frozen=True)
class Query:
    path: Path
    object_id: str

    @property
    def is_solid(self) -> bool:
        return kind_of(self.object_id) == "solid"


@dataclass(frozen=True)
class Collection:
    references: dict[str, Path]  # by object id
    distractors: list[Path]  # they show none of the objects
    queries: list[Query]


@dataclass(frozen=True)
class SearchQuery:
    subset: str
    path: Path
    box: Box | None
    relevant: frozenset[str]  # file names
    junk: frozenset[str]  # neither right nor wrong


def find(folder: Path | None, pattern: str) -> list[Path]:
    found = sorted(folder.glob(pattern)) if folder else []
    if not found:
        raise SightmarkError(f"{folder} has no {pattern}; see docs/benchmarks.md")
    return found


def other_photos(folder: Path | None) -> list[Path]:
    """Those of the search sets, which show none of the recognition sets' objects."""
    return find(folder, "recognition/*/images/*.jpg")


def search_collection(folder: Path | None) -> tuple[list[Path], list[SearchQuery]]:
    queries = []
    for images in find(folder, "recognition/*/images"):
        for row in _truth(images.parent):
            box = None
            if row["box"]:
                left, top, right, bottom = map(float, row["box"].split())
                box = left, top, right, bottom
            names = (frozenset(row[column].split()) for column in ("relevant", "junk"))
            queries.append(SearchQuery(images.parent.name, images / row["query"], box, *names))
    return other_photos(folder), queries


def _truth(subset: Path) -> list[dict[str, str]]:
    with (subset / "truth.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def recognition_collection(folder: Path | None) -> Collection:
    """Every set under `folder`/recognition that has references/, queries/ and truth.csv."""
    references, queries = {}, []
    for subset in (path.parent for path in find(folder, "recognition/*/references")):
        for path in sorted(subset.glob("references/*.jpg")):
            references[f"{subset.name}-{path.stem}"] = path
        for row in _truth(subset):
            path, object_id = subset / "queries" / row["query"], f"{subset.name}-{row['object']}"
            queries.append(Query(path, object_id))
    return Collection(references, find(folder, "recognition/distractors/*.jpg"), queries)


def simulated_collection(scratch: Path) -> Collection:
    posters = sample_photos.posters()
    export.write_references(scene.gallery(posters, 0), scratch)
    queries, distractors = [], []
    for seed, (name, picture) in enumerate(posters.items()):
        gallery = scene.gallery({name: picture}, seed)
        for scenario in ("tilt", "zoom", "light"):
            made = sequence.Sequence(
                gallery, script.SCRIPTS[scenario], sequence.SequenceOptions(seed)
            )
            for number in range(20, made.frame_count, 50):
                path = scratch / f"{name}-{scenario}-{number}.jpg"
                cv2.imwrite(str(path), made.frame(number).pixels)
                queries.append(Query(path, name))
    for name in ("brick", "camera", "coins", "grass", "gravel", "motorcycle_left", "page", "text"):
        distractors.append(scratch / f"{name}.jpg")
        cv2.imwrite(str(distractors[-1]), sample_photos.load(f"{name}.png"))
    return Collection({name: scratch / f"{name}.png" for name in posters}, distractors, queries)


def enrol(catalogue: Catalogue, collection: Collection) -> None:
    catalogue.add(*collection.distractors)
    for object_id, path in collection.references.items():
        catalogue.add(path, object_id=object_id)
    catalogue.wait_for_merges()


def kind_of(object_id: str) -> Kind:
    return "solid" if object_id.startswith(_SOLID_SETS) else "flat"


def each_left_out(
    catalogue: Catalogue, collection: Collection, with_kinds: bool = False
) -> Iterator[Query]:
    """Each query, yielded while its own object is out of the catalogue."""
    for object_id, reference in collection.references.items():
        catalogue.remove(object_id)
        catalogue.wait_for_merges()
        yield from (query for query in collection.queries if query.object_id == object_id)
        kind = kind_of(object_id) if with_kinds else None
        catalogue.add(reference, object_id=object_id, kind=kind)


def may_show(query: Query, object_id: str) -> bool:
    """The DVDs were photographed on a stack, so the next one or two often show beneath."""
    shown, other = query.object_id.partition("-"), object_id.partition("-")
    if shown[0] == other[0] == "dvds":
        return 0 <= int(other[2]) - int(shown[2]) <= 2
    return object_id == query.object_id


def covers(folder: Path | None, count: int) -> dict[str, Array]:
    """BGR pictures to hang in the simulator: evenly chosen books and DVDs, or the samples."""
    if folder is None:
        return sample_photos.posters()
    references = recognition_collection(folder).references
    names = [name for name in references if name.startswith(("books", "dvds"))] or list(references)
    chosen = names[:: max(len(names) // count, 1)][:count]
    return {name: np.asarray(cv2.imread(str(references[name]))) for name in chosen}
