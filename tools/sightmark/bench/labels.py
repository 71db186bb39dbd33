"""Naming the places of Div400 from their photos' real titles and tags."""

import csv
import urllib.parse
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sightmark.bench import data
from sightmark.bench.table import Table, percent
from sightmark_server.mining import labels, terms
from sightmark_server.mining.photo import About


def run(folder: Path | None) -> Iterator[Table]:
    photos, names = _places(folder)
    spread = labels.spread_of(photos.values())
    firsts = {
        "sightmark": {
            place: "".join(labels.label(own, spread).names[:1]) for place, own in photos.items()
        },
        "the commonest tag": {place: _commonest_tag(own) for place, own in photos.items()},
    }
    is_right = {
        method: {place: names_it(label, names[place]) for place, label in own.items()}
        for method, own in firsts.items()
    }
    yield Table(
        "labels",
        f"The photos that truly show each of {len(photos)} places are one cluster. A label is "
        "right if it has half the words of the place's name or its article's, and more than a "
        "town or a kind of building. So a name in another language can count as wrong.",
        [
            {"first label": method, "right %": percent(sum(own.values()), len(own))}
            for method, own in is_right.items()
        ],
    )
    yield Table(
        "labels counted as wrong",
        "Ours.",
        [
            {"place": place, "first label": label}
            for place, label in firsts["sightmark"].items()
            if not is_right["sightmark"][place]
        ],
    )


def names_it(label: str, names: Sequence[str]) -> bool:
    """Words are sought inside the label, since a tag runs them together."""
    for words in map(set, map(terms.content_words, names)):
        found = {word for word in words if word in terms.key_of(label)}
        if found and (found == words or (len(found) > 1 and 2 * len(found) >= len(words))):
            return True
    return False


def _places(folder: Path | None) -> tuple[Mapping[str, list[About]], Mapping[str, list[str]]]:
    files = data.find(folder, "recognition/photo-metadata/div400/*.xml")
    truth, places = (_rows(files[0].parents[1] / name) for name in ("truth.csv", "places.csv"))
    shown = {(row["place"], row["photo"]) for row in truth if row["relevant"] == "1"}
    photos = defaultdict(list)
    for file in files:
        for photo in (each.attrib for each in ET.parse(file).getroot()):
            if (file.stem, photo["id"]) in shown:
                tags = tuple(photo["tags"].split())
                photos[file.stem].append(About(photo["title"], tags, uploader=photo["username"]))
    names = {}
    for row in places:
        page = urllib.parse.unquote(urllib.parse.unquote(row["wikipedia"]))  # quoted twice there
        article = page.partition("/wiki/")[2].partition("(")[0].partition(",")[0]
        names[row["place"]] = [row["place"], article.replace("_", " ")]
    return photos, names


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _commonest_tag(photos: Sequence[About]) -> str:
    counts = Counter(tag for about in photos for tag in about.tags)
    return max(sorted(counts), key=counts.__getitem__, default="")
