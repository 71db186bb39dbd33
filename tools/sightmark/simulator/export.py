"""Saving a sequence as a EuRoC folder, with its pictures and its truth."""

import json
import shutil
from pathlib import Path

import cv2

import sightmark
from sightmark.simulator.euroc import write_euroc
from sightmark.simulator.scene import Scene
from sightmark.simulator.sequence import Sequence
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.messages import Kind


def export(sequence: Sequence, folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise SightmarkError(f"{folder} already holds data; name a new or empty folder")
    try:
        write_euroc(folder, sequence.source())
    except BaseException:  # leave the folder empty, so that it can be used again
        shutil.rmtree(folder / "mav0", ignore_errors=True)
        raise
    write_references(sequence.scene, folder / "references")
    with (folder / "truth.jsonl").open("w") as file:
        for number in range(sequence.frame_count):
            objects = [
                {
                    "id": truth.id,
                    "corners": None if truth.corners is None else truth.corners.round(4).tolist(),
                    "visible": round(truth.visible, 3),
                }
                for truth in sequence.truth(number)
            ]
            line = {"frame": number, "t_ns": sequence.t_ns(number), "objects": objects}
            print(json.dumps(line), file=file)


def enrol(scene: Scene, scratch: Path, kind: Kind | None = None) -> Path:
    """Make a catalogue of a scene's objects under `scratch`, and return its folder."""
    pictures, folder = scratch / "pictures", scratch / "catalogue"
    write_references(scene, pictures)
    with sightmark.Catalogue(folder) as catalogue:
        catalogue.add(pictures, kind=kind)
    return folder


def write_references(scene: Scene, folder: Path) -> None:
    """Each object's picture, named after its id."""
    folder.mkdir(parents=True, exist_ok=True)
    for panel in scene.panels:
        if panel.id is not None:
            png = cv2.imencode(".png", panel.picture)[1]
            (folder / f"{panel.id}.png").write_bytes(png.tobytes())
