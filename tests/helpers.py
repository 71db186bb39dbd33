import os
import socket
import subprocess
import sys
import time

import numpy as np

import sightmark
from sightmark.simulator import scene
from sightmark.simulator.script import Script
from sightmark.simulator.sequence import Sequence, SequenceOptions
from sightmark_edge.events import Frame
from sightmark_edge.results import corner_distance

COMMAND = [sys.executable, "-m", "sightmark"]


def cli(*arguments, **options):
    command = [
        *COMMAND,
        *(os.fspath(a) if isinstance(a, os.PathLike) else str(a) for a in arguments),
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def track_until(session, frame, condition):
    return until(lambda: condition(result := session.track(frame)) and result)


def ids_in(catalogue, picture):
    return [found.id for found in catalogue.recognize(picture)]


def unused_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def film(pictures, script=None, **options):
    options = SequenceOptions(**{"seconds": 2.0, **options})
    world = pictures if isinstance(pictures, scene.Scene) else scene.gallery(pictures, options.seed)
    return Sequence(world, script or Script(), options)


def photograph(pictures, script=None, **options):
    """One simulated frame, and the true corners by id."""
    sequence = film(pictures, script, **options)
    return sequence.frame(0).pixels, {truth.id: truth.corners for truth in sequence.truth(0)}


def track(
    sequence,
    endpoint,
    delay_ms=100,
    imu=True,
    calibration=None,
    change=lambda event: [event],
    **options,
):
    """`change` turns each event into those that the session gets instead."""
    source = sequence.source()
    events = (
        new for event in source.events if imu or isinstance(event, Frame) for new in change(event)
    )
    with sightmark.Session(
        endpoint, calibration=calibration or source.calibration, reply_delay_ms=delay_ms, **options
    ) as session:
        return [result for _, result in session.run(events)]


def errors(sequence, results, first=3):
    """The first object's corner error in each frame that shows half of it."""
    found = []
    for result in results[first:]:
        truth = sequence.truth(result.frame)[0]
        if truth.visible >= 0.5:
            corners = [o.corners for o in result.objects if o.id == truth.id and o.corners]
            found.append(
                corner_distance(np.array(corners[0]), truth.corners) if corners else np.inf
            )
    return np.array(found)
