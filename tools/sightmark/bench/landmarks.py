"""The Oxford photos as a collection to mine, and the score of what was mined from them."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sightmark.bench import data
from sightmark.catalogue import Catalogue
from sightmark_server.mining import regions
from sightmark_server.mining.photo import About
from sightmark_server.mining.regions import Box

_Labeller = Callable[[Path], Sequence[tuple[str, Box | None]]]


@dataclass(frozen=True)
class Landmark:
    name: str
    photos: frozenset[Path]
    junk: frozenset[Path]  # they show too little of it to count either way


@dataclass(frozen=True)
class Oxford:
    photos: list[Path]  # in an order that says nothing
    landmarks: list[Landmark]
    boxes: Mapping[Path, Box]

    @classmethod
    def of(cls, folder: Path | None) -> "Oxford":
        images, queries = data.search_collection(folder)
        named = {path.name: path for path in images if path.parts[-3] == "oxford"}
        queries = [query for query in queries if query.subset == "oxford"]
        landmarks: dict[frozenset[Path], Landmark] = {}
        for query in queries:
            photos = frozenset([query.path, *(named[name] for name in query.relevant)])
            junk = frozenset(named[name] for name in query.junk)
            landmarks.setdefault(photos, Landmark(query.path.stem.rpartition("_")[0], photos, junk))
        boxes = {query.path: query.box for query in queries if query.box}
        return cls(sorted(named.values(), key=hidden_name), list(landmarks.values()), boxes)

    def shown_in(self, photo: Path) -> Landmark | None:
        return next((each for each in self.landmarks if photo in each.photos), None)

    def dealt(self, count: int) -> list[list[Path]]:
        """Parts that each have their share of every landmark."""
        ordered = sorted(self.photos, key=lambda photo: getattr(self.shown_in(photo), "name", ""))
        return [ordered[first::count] for first in range(count)]

    def members(self, catalogue: Catalogue) -> dict[str, set[Path]]:
        by_hash = {hidden_name(photo): photo for photo in self.photos}
        return {
            listed.id: {
                by_hash[name]
                for p in catalogue.photos(listed.id)
                if (name := p.sha256[:16]) in by_hash
            }
            for listed in catalogue.objects()
        }

    def gathered(self, clusters: Sequence[set[Path]]) -> tuple[dict[str, float], dict[str, float]]:
        """By landmark: the share of its photos in one cluster, and that cluster's purity."""
        shares, purities = {}, {}
        for each in self.landmarks:
            best = max(clusters, key=lambda cluster: len(cluster & each.photos), default=set())
            shares[each.name] = len(best & each.photos) / len(each.photos)
            purities[each.name] = len(best & each.photos) / max(len(best - each.junk), 1)
        return shares, purities

    def recognised(self, catalogue: Catalogue, asked: Iterable[Path]) -> Counter[str]:
        return self._score(
            catalogue, asked, lambda photo: [(each.id, None) for each in catalogue.recognize(photo)]
        )

    def annotated(self, catalogue: Catalogue, asked: Iterable[Path]) -> Counter[str]:
        return self._score(
            catalogue,
            asked,
            lambda photo: [(o.id, o.box) for o in catalogue.annotate(photo).objects],
        )

    def _score(self, catalogue: Catalogue, asked: Iterable[Path], label: _Labeller) -> Counter[str]:
        """An object stands for the landmark that most of its labelled photos show. A label is wrong
        if the truth says that the photo does not show that landmark at all."""
        stands_for = {}
        for object_id, photos in self.members(catalogue).items():
            votes = Counter(filter(None, map(self.shown_in, photos)))
            if votes:
                stands_for[object_id] = max(votes, key=lambda each: (votes[each], each.name))
        counts: Counter[str] = Counter()
        for photo in asked:
            truth = self.shown_in(photo)
            labels = [(stands_for[name], box) for name, box in label(photo) if name in stands_for]
            right = [box for landmark, box in labels if landmark is truth]
            counts["asked"] += truth is not None
            counts["right"] += bool(right)
            counts["wrong"] += sum(photo not in each.photos | each.junk for each, _ in labels)
            if right and right[0] and photo in self.boxes:
                counts["boxed"] += 1
                counts["well boxed"] += regions.overlap(right[0], self.boxes[photo]) > 0.5
        return counts


def hidden_name(photo: Path) -> str:
    return hashlib.sha256(photo.read_bytes()).hexdigest()[:16]


def as_collection(
    folder: Path, photos: Iterable[Path], abouts: Mapping[Path, About] | None = None
) -> Path:
    folder.mkdir()
    names = {photo: f"{hidden_name(photo)}.jpg" for photo in photos}
    for photo, name in names.items():
        shutil.copyfile(photo, folder / name)
    if abouts is not None:
        rows = [{"file": name, **abouts[photo].as_json()} for photo, name in names.items()]
        (folder / "photos.json").write_text(json.dumps(rows))
    return folder
