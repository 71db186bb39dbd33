"""Killing a writer at random moments, and counting the acknowledged changes that are gone.

Run as a program, with a catalogue, a folder of pictures and a seed, this is that writer.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from sightmark.bench.table import Table
from sightmark.catalogue import Catalogue
from sightmark_protocol import pictures
from sightmark_protocol.errors import ProtocolError

_PICTURES = 24
_MAX_LIFE_S = 0.25  # after the first acknowledgement


def run(_: Path | None) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        tally = kill_repeatedly(Path(scratch), 200)
    yield Table(
        "crashes",
        "A process adds and removes at random, and merges meanwhile, until kill -9. After each "
        "kill, every listed object must be recognised, and no other.",
        [dict(tally)],
    )


def pattern(folder: Path, seed: int) -> Path:
    """A small picture that is like no other."""
    noise = np.random.default_rng(seed).integers(0, 256, (24, 30), dtype=np.uint8)
    path = folder / f"pattern{seed}.png"
    cv2.imwrite(str(path), pictures.resize(noise, (200, 160)))
    return path


def kill_repeatedly(folder: Path, kills: int) -> Counter[str]:
    files = [pattern(folder, seed) for seed in range(_PICTURES)]
    random = np.random.default_rng(0)
    tally = Counter({"kills": kills, "acknowledged": 0, "lost": 0, "wrong answers": 0})
    present: set[str] = set()
    for seed in range(kills):
        command = [
            sys.executable,
            "-m",
            __name__,
            str(folder / "catalogue"),
            str(folder),
            str(seed),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            assert writer.stdout is not None
            lines = [writer.stdout.readline(), writer.stdout.readline()]
            time.sleep(random.uniform(0, _MAX_LIFE_S))
            writer.kill()
            lines += writer.stdout.readlines()
        unsure: set[str] = set()
        for line in lines:
            event, ids = json.loads(line)
            unsure = set(ids) if event in ("add", "remove") else set()
            if not unsure:
                present = present | set(ids) if event == "added" else present - set(ids)
                tally["acknowledged"] += len(ids)
        tally[f"during {event if unsure else 'neither'}"] += 1
        tally["with an unfinished merge or commit"] += any(folder.glob("catalogue/scratch/*/*"))
        with Catalogue(folder / "catalogue") as catalogue:
            listed = {listed.id for listed in catalogue.objects()}
            tally["lost"] += len((listed ^ present) - unsure)
            tally["wrong answers"] += sum(
                _labels(catalogue, file) != {file.stem} & listed for file in files
            )
        present = listed
    with Catalogue(folder / "catalogue") as catalogue:
        tally["problems at the last check"] = len(catalogue.check().problems)
    return tally


def _labels(catalogue: Catalogue, file: Path) -> set[str]:
    try:
        return {found.id for found in catalogue.recognize(file)}
    except ProtocolError:  # it is empty
        return set()


def _change_until_killed(catalogue_folder: str, picture_folder: str, seed: str) -> None:
    random = np.random.default_rng(int(seed))
    files = {path.stem: path for path in sorted(Path(picture_folder).glob("*.png"))}
    catalogue = Catalogue(catalogue_folder)
    present = {listed.id for listed in catalogue.objects()}
    while True:
        is_adding = not present or random.random() > len(present) / len(files)
        choices = sorted(files.keys() - present if is_adding else present)
        ids = random.permutation(choices)[: random.integers(1, 4)].tolist()
        print(json.dumps(["add" if is_adding else "remove", ids]), flush=True)
        if is_adding:
            catalogue.add(*(files[name] for name in ids))
        else:
            catalogue.remove(*ids)
        print(json.dumps(["added" if is_adding else "removed", ids]), flush=True)
        present ^= set(ids)


if __name__ == "__main__":
    _change_until_killed(*sys.argv[1:])
