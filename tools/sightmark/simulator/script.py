"""What happens during a sequence: how the camera moves, and what cover and light do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sightmark_protocol.geometry import Array

# Values at shares of the sequence's length, joined by smooth steps.
Curve = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Script:
    distance_m: Curve = ((0, 0.62),)
    along_m: Curve = ((0, 0),)  # the point on the wall that the camera circles
    tilt_degrees: Curve = ((0, 0),)  # circling to the side
    rise_degrees: Curve = ((0, 0),)  # circling up or down
    roll_degrees: Curve = ((0, 0),)
    pan_degrees: Curve = ((0, 0),)  # turning on the spot
    cover: Curve = ((0, 0),)  # how far a hand reaches across the frame
    light: Curve = ((0, 1),)
    tremor: float = 1.0


def value_at(curve: Curve, progress: Array) -> Array:
    times, values = np.array(curve, float).T
    place = np.interp(progress, times, np.arange(len(times)))
    part = place % 1
    # A step with no jump in speed or acceleration, which the IMU would show.
    eased = place - part + part**3 * (10 - 15 * part + 6 * part**2)
    return np.interp(eased, np.arange(len(times)), values)


# Over 8 s, the quickest of the pans peak at 300 degrees a second.
SCRIPTS = {
    "still": Script(tremor=0),
    "calm": Script(along_m=((0, 0), (0.5, 0.08), (1, -0.05))),
    "tilt": Script(
        tilt_degrees=((0.05, 0), (0.3, 60), (0.65, -55), (0.85, 0)),
        rise_degrees=((0.6, 0), (0.85, 45), (1, 20)),
        roll_degrees=((0, 0), (0.5, 25), (1, -30)),
    ),
    "zoom": Script(distance_m=((0.05, 0.62), (0.3, 0.35), (0.7, 1.4), (1, 0.6))),
    "cover": Script(cover=((0.1, 0), (0.3, 0.5), (0.45, 0.5), (0.6, 0.2), (0.75, 0.5), (0.9, 0))),
    "light": Script(
        light=((0.1, 1), (0.35, 0.2), (0.5, 0.2), (0.55, 1.4), (0.8, 0.6)),
        tilt_degrees=((0, 0), (1, 25)),
    ),
    "pan": Script(
        pan_degrees=(
            *((0.1, 0), (0.125, 16), (0.2, 16), (0.225, -16), (0.35, -16), (0.375, 16)),
            *((0.5, 16), (0.535, 60), (0.7, 60), (0.747, 0)),
        )
    ),
    "tour": Script(
        distance_m=((0.03, 0.75), (0.15, 0.5), (0.3, 0.62), (0.62, 0.62), (0.75, 1.35)),
        along_m=((0.25, 0), (0.4, 0.48), (0.62, 0.48)),
        tilt_degrees=((0.05, 0), (0.17, 45), (0.3, 0), (0.65, 0), (0.75, -12)),
        roll_degrees=((0.1, 0), (0.2, -15), (0.35, 0)),
        cover=((0.42, 0), (0.48, 0.5), (0.55, 0)),
        light=((0.54, 1), (0.59, 0.35), (0.65, 1)),
        pan_degrees=((0.8, 0), (0.83, 38), (0.9, 38), (0.93, 0)),
    ),
}
