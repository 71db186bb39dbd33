"""Sequences to track, each with the place where its object should be found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sightmark.bench import data
from sightmark.bench.peers import sift
from sightmark.simulator import scene, script, sequence
from sightmark_edge.calibration import Calibration
from sightmark_edge.events import Event, Frame
from sightmark_edge.opening import open_source
from sightmark_edge.results import corner_distance
from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array

SCENARIOS = ("calm", "tilt", "zoom", "cover", "light", "pan")
_MIN_SOUND_INLIERS = 30
_MAX_SOUND_DISAGREEMENT = 5.0


@dataclass(frozen=True)
class Clip:
    name: str
    object_id: str
    reference: Array  # grey
    events: list[Event]
    calibration: Calibration
    truth: list[Array | None]  # corners for each frame; None where the frame is not scored


def simulated(
    name: str, object_id: str, picture: Array, scenario: str, options: sequence.SequenceOptions
) -> Clip:
    """Frames are scored while half of the object shows."""
    gallery = scene.gallery({object_id: picture}, options.seed)
    made = sequence.Sequence(gallery, script.SCRIPTS[scenario], options)
    truths = (made.truth(number)[0] for number in range(made.frame_count))
    source = made.source()
    return Clip(
        name, object_id, pictures.grey_copy(picture), list(source.events), source.calibration,
        [truth.corners if truth.visible >= 0.5 else None for truth in truths],
    )  # fmt: skip


def recorded_folders(folder: Path | None) -> list[Path]:
    return [path.parent for path in data.find(folder, "traces/*/reference.jpg")]


def recorded(folder: Path) -> Clip:
    """Frames are scored where a slow SIFT fit is sound."""
    reference = pictures.grey_copy(np.asarray(cv2.imread(str(folder / "reference.jpg"))))
    events = list(open_source(folder / "video.mp4").events)
    truth = list(sift_fits(reference, [event for event in events if isinstance(event, Frame)]))
    return Clip(folder.name, folder.name, reference, events, Calibration(), truth)


def sift_fits(reference: Array, frames: Sequence[Frame]) -> Iterator[Array | None]:
    """A fit is sound with 30 inliers whose two halves, fitted apart, agree within 5 px."""
    described = sift.root_sift(reference, count=0)
    picture_corners = geometry.picture_outline(described.size)
    random = np.random.default_rng(0)

    def least_squares(located: sift.Located, rows: Array) -> Array:
        homography, _ = cv2.findHomography(
            located.reference_points[rows], located.query_points[rows]
        )
        return geometry.project(np.eye(3) if homography is None else homography, picture_corners)

    for frame in frames:
        located = sift.locate(sift.root_sift(pictures.grey_copy(frame.pixels), 0), described, 3.0)
        if located is None or len(located.query_points) < _MIN_SOUND_INLIERS:
            yield None
            continue
        rows = random.permutation(len(located.query_points))
        halves = least_squares(located, rows[0::2]), least_squares(located, rows[1::2])
        is_sound = corner_distance(*halves) < _MAX_SOUND_DISAGREEMENT
        yield geometry.outline(located.query_from_object) if is_sound else None
