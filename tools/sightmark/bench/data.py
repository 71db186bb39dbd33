"""The pictures that benchmarks use: a data folder's, or stand-ins made from the sample photos."""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sightmark import sample_photos
from sightmark.catalogue import Catalogue
from sightmark.simulator import export, scene, script, sequence
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.geometry import Array

_SOLID_SETS = ("landmarks",)


@dataclass(frozen=True)
class Query:
    path: Path
    object_id: str
    is_solid: bool


@dataclass(frozen=True)
class Collection:
    references: dict[str, Path]  # by object id
    distractors: list[Path]  # they show none of the objects
    queries: list[Query]


def recognition_collection(folder: Path) -> Collection:
    """Every set under `folder`/recognition that has references/, queries/ and truth.csv."""
    references, queries = {}, []
    for subset in sorted(path.parent for path in folder.glob("recognition/*/references")):
        for path in sorted(subset.glob("references/*.jpg")):
            references[f"{subset.name}-{path.stem}"] = path
        with (subset / "truth.csv").open(newline="", encoding="utf-8-sig") as file:
            queries += [
                Query(
                    subset / "queries" / row["query"],
                    f"{subset.name}-{row['object']}",
                    subset.name in _SOLID_SETS,
                )
                for row in csv.DictReader(file)
            ]
    if not queries:
        raise SightmarkError(f"{folder} has no recognition/*/references; see docs/benchmarks.md")
    return Collection(references, sorted(folder.glob("recognition/distractors/*.jpg")), queries)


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
                queries.append(Query(path, name, False))
    for name in ("brick", "camera", "coins", "grass", "gravel", "motorcycle_left", "page", "text"):
        distractors.append(scratch / f"{name}.jpg")
        cv2.imwrite(str(distractors[-1]), sample_photos.load(f"{name}.png"))
    return Collection({name: scratch / f"{name}.png" for name in posters}, distractors, queries)


def enrol(catalogue: Catalogue, collection: Collection) -> None:
    catalogue.add(*collection.distractors)
    for object_id, path in collection.references.items():
        catalogue.add(path, object_id=object_id)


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
