"""Self-calibration and tracking on real camera and IMU recordings."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from sightmark.bench import data
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.session import Session
from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import MILLISECOND, SECOND, Event, Frame, ImuSample
from sightmark_edge.opening import open_source
from sightmark_edge.source import in_time_order
from sightmark_protocol import geometry

_Recording = tuple[list[Event], Calibration]  # with the true calibration


def run(folder: Path | None) -> Iterator[Table]:
    (euroc,), (phone,) = (
        data.find(folder, f"traces/{name}") for name in ("euroc-mh01", "phone-gyro")
    )
    source = open_source(euroc)
    recordings = {euroc.name: (list(source.events), source.calibration), phone.name: _phone(phone)}
    yield Table(
        "tracking, real camera and IMU",
        "The middle half of the first frame is enrolled as a solid. The tracker is told nothing "
        "about the camera or the IMU. Held frames are those tracked visually.",
        [row for name, recording in recordings.items() for row in _rows(name, *recording)],
    )


def _phone(folder: Path) -> _Recording:
    """Its first frame is line 99 of the stamps; the truth is from the recording's notes."""
    stamps = np.loadtxt(folder / "framestamp.txt")[98:]
    video = (
        event for event in open_source(folder / "video.mp4").events if isinstance(event, Frame)
    )
    frames = (
        Frame(round(t * SECOND), frame.pixels) for t, frame in zip(stamps, video, strict=False)
    )
    log = np.loadtxt(folder / "gyro.txt", delimiter=",").tolist()
    samples = (ImuSample(round(t * SECOND), (x, y, z)) for x, y, z, t in log)
    axes = np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1.0]])
    truth = Calibration(Intrinsics(573.85, 575.04, 406.01, 309.01), axes, 11 * MILLISECOND)
    return list(in_time_order(samples, frames)), truth


def _rows(name: str, events: list[Event], truth: Calibration) -> Iterator[Row]:
    frames: list[Event] = [event for event in events if isinstance(event, Frame)]
    first = next(event.pixels for event in events if isinstance(event, Frame))
    width, height = size = geometry.size_of(first)
    with tempfile.TemporaryDirectory() as scratch:
        crop, folder = Path(scratch, "crop.png"), Path(scratch, "catalogue")
        cv2.imwrite(str(crop), first[height // 4 : -height // 4, width // 4 : -width // 4])
        with Catalogue(folder) as catalogue:
            catalogue.add(crop, kind="solid")
        for use_imu in (True, False):
            with Session(folder, reply_delay_ms=100) as session:
                results = [result for _, result in session.run(events if use_imu else frames)]
            held = sum(any(found.state == "visual" for found in r.objects) for r in results)
            status = results[-1].imu
            row: Row = {"recording": name, "IMU": "yes" if use_imu else "no"}
            row["held %"] = percent(held, len(results))
            row |= dict.fromkeys(
                ("offset ms", "true ms", "axes off, degrees", "focal px", "true px")
            )
            if status.cam_from_imu is not None and truth.intrinsics is not None:
                miss = cv2.Rodrigues(np.array(status.cam_from_imu).T @ truth.cam_from_imu)[0]
                row |= {
                    "offset ms": round(status.offset_ns / MILLISECOND, 1),
                    "true ms": (truth.imu_offset_ns or 0) / MILLISECOND,
                    "axes off, degrees": round(float(np.degrees(np.linalg.norm(miss))), 1),
                    "focal px": round(Intrinsics.usual(size, status.focal_gain).fx),
                    "true px": round(truth.intrinsics.fx),
                }
            yield row
