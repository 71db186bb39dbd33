"""Mining the Oxford photos: what is gathered, how fast, and what each stage adds."""

import contextlib
import importlib.util
import shutil
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sightmark.bench import data
from sightmark.bench.landmarks import Oxford, as_collection
from sightmark.bench.machine import one_core, timed
from sightmark.bench.peers import mining as peer
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark_server.catalogue.writer import Writer
from sightmark_server.mining import collection, intake
from sightmark_server.service.warm_up import warm_up

FOLDS = 3
_STAGES: dict[str, dict[str, Any]] = {
    "every photo of an object, whole": {"boxes": False, "reduce": False},
    "+ boxes": {"reduce": False},
    "+ reduction: sightmark": {},
}


def run(folder: Path | None) -> Iterator[Table]:
    oxford = Oxford.of(folder)
    warm_up()
    yield gathering(oxford)
    yield stages(oxford)
    yield growth(folder)


def gathering(oxford: Oxford) -> Table:
    with _scratch() as scratch, one_core():
        ours_ms = _mining_ms(scratch, oxford.photos)
        with Catalogue(scratch / "catalogue") as catalogue:
            found = {"sightmark": (list(oxford.members(catalogue).values()), ours_ms)}
        if importlib.util.find_spec("asmk"):
            trained = peer.codebook(oxford.photos)
            found["SIFT + ASMK + verification"] = timed(peer.clusters, oxford.photos, trained)
    rows: list[Row] = []
    for name, (clusters, ms) in found.items():
        gathered, purity = oxford.gathered(clusters)
        rows.append(
            {
                "method": name,
                "gathered %": percent(statistics.mean(gathered.values()), 1),
                "purity %": percent(statistics.mean(purity.values()), 1),
                **{landmark: percent(share, 1) for landmark, share in gathered.items()},
                "ms a photo": round(ms / len(oxford.photos), 1),
                "time over ours": round(ms / ours_ms, 2),
            }
        )
    return Table(
        "mining",
        f"{len(oxford.photos)} photos with hidden names and no metadata. Of each landmark's "
        "photos, the share in its largest object, and that object's purity; means over landmarks. "
        "The peer's time leaves out the training of its codebook.",
        rows,
    )


def stages(oxford: Oxford) -> Table:
    counts: dict[str, Counter[str]] = {name: Counter() for name in _STAGES}
    for asked in oxford.dealt(FOLDS):
        with _scratch() as scratch:
            photos = as_collection(scratch / "photos", set(oxford.photos) - set(asked))
            link(photos, scratch / "linked")
            for number, (name, options) in enumerate(_STAGES.items()):
                own = shutil.copytree(scratch / "linked", scratch / str(number))
                with Catalogue(own) as catalogue:
                    counts[name]["views"] += catalogue.mine(photos, **options).views
                    seen = oxford.recognised(catalogue, asked)
                    counts[name].update(recognised=seen["right"], misrecognised=seen["wrong"])
                    counts[name] += oxford.annotated(catalogue, asked)
                counts[name]["bytes"] += sum(file.stat().st_size for file in own.glob("index/*"))
    whole = next(iter(counts.values()))
    return Table(
        "mining stages",
        f"Each third of the photos is asked of a catalogue mined from the rest; {whole['asked']} "
        "show a landmark. Boxes are scored on the recognised photos that have a true one.",
        [
            {
                "catalogue": name,
                "recognize %": percent(count["recognised"], count["asked"]),
                "recognize wrong": count["misrecognised"],
                "annotate %": percent(count["right"], count["asked"]),
                "annotate wrong": count["wrong"],
                "IoU over 0.5 %": percent(count["well boxed"], count["boxed"]),
                "of": count["boxed"],
                "views": count["views"],
                "index %": percent(count["bytes"], whole["bytes"]),
            }
            for name, count in counts.items()
        ],
    )


def growth(folder: Path | None) -> Table:
    subsets = ("oxford", "ukbench", "holidays", "books", "dvds", "paintings", "landmarks")
    sets = [data.find(folder, f"recognition/{name}/*/*.jpg") for name in subsets]
    sets.append(data.find(folder, "recognition/distractors/*.jpg"))
    rows: list[Row] = []
    for share in (0.1, 1):
        photos = [photo for each in sets for photo in each[: round(share * len(each))]]
        with _scratch() as scratch, one_core():
            ms = _mining_ms(scratch, photos)
        rows.append({"photos": len(photos), "ms a photo": round(ms / len(photos), 1)})
    return Table(
        "mining growth",
        "The first tenth of every set of photos, then all. None has a position, so each is "
        "matched against all the others.",
        rows,
    )


def link(photos: Path, catalogue: Path) -> None:
    """The costly steps, which all stages share."""
    with contextlib.closing(Writer(catalogue, create=True)) as writer:
        intake.take_in(writer.database, collection.gather(photos, None)[0])
        intake.link_new(writer.database, catalogue)


def _mining_ms(scratch: Path, photos: Iterable[Path]) -> float:
    folder = as_collection(scratch / "photos", photos)

    def mine() -> None:
        with Catalogue(scratch / "catalogue") as catalogue:
            catalogue.mine(folder)

    return timed(mine)[1]


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)
