"""What text searches add to a thinly photographed area. The photos are real; their tags are not."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from sightmark.bench.landmarks import Oxford, as_collection
from sightmark.bench.table import Table, percent
from sightmark.catalogue import Catalogue
from sightmark.simulator.photo_service import PhotoService, Upload
from sightmark_server.mining import expansion
from sightmark_server.mining.photo import About

_PARTS = 4
_RATES = {"every search": 0.0, "the promising ones: sightmark": expansion.USUAL_MIN_RATE}
_GENERAL = ("england", "college", "university", "architecture", "stone", "uk", "building", "sky")


def run(folder: Path | None) -> Iterator[Table]:
    oxford = Oxford.of(folder)
    abouts, parts = synthetic_tags(oxford), oxford.dealt(_PARTS)
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("none", *_RATES)}
    for turn in range(_PARTS):
        mined, asked, *withheld = parts[turn:] + parts[:turn]
        uploads = [
            Upload(p.read_bytes(), abouts[p])
            for p in oxford.photos
            if any(p in part for part in withheld)
        ]
        with tempfile.TemporaryDirectory() as name:
            photos = as_collection(Path(name, "photos"), mined, abouts)
            with Catalogue(Path(name, "none")) as catalogue:
                catalogue.mine(photos)
                counts["none"] += oxford.recognised(catalogue, asked)
            for number, (searches, rate) in enumerate(_RATES.items()):
                own = shutil.copytree(Path(name, "none"), Path(name, str(number)))
                with Catalogue(own) as catalogue, PhotoService(uploads) as service:
                    report = catalogue.mine(
                        photos,
                        expand="flickr",
                        min_match_rate=rate,
                        access=service.access("flickr"),
                    )
                    counts[searches] += oxford.recognised(catalogue, asked) + Counter(
                        queries=report.queries,
                        proposed=report.queries + report.skipped_queries,
                        found=report.found_photos,
                        fetched=sum("/pictures/" in path for _, path, _ in service.requests),
                    )
    yield Table(
        "expansion",
        "In turn, a quarter of the Oxford photos is mined, another is asked, and the rest is "
        "served by a mock of Flickr. All titles and tags are synthetic.",
        [
            {
                "searches": searches,
                "proposed": count["proposed"],
                "made": count["queries"],
                "photos fetched": count["fetched"],
                "kept": count["found"],
                "recognize %": percent(count["right"], count["asked"]),
                "wrong labels": count["wrong"],
            }
            for searches, count in counts.items()
        ],
    )


def synthetic_tags(oxford: Oxford) -> Mapping[Path, About]:
    """Of a landmark's photos 60% name it, as do 10% of the others, wrongly."""
    random, abouts = np.random.default_rng(0), {}
    names = {each: f"{each.name.replace('_', ' ').title()} College" for each in oxford.landmarks}
    for photo in oxford.photos:
        shown = next((each for each in names if photo in each.photos | each.junk), None)
        name = names[shown] if shown else str(random.choice(list(names.values())))
        is_named = random.random() < (0.6 if shown else 0.1)
        tags = ["oxford", *random.choice(_GENERAL, 3, replace=False).tolist(), *[name] * is_named]
        title = name if is_named and random.random() < 0.5 else f"IMG_{random.integers(1000, 9999)}"
        abouts[photo] = About(
            title, tuple(tags), f"user{random.integers(150)}", licence="CC BY 4.0"
        )
    return abouts
