"""Steer towards an object, from the events of a tracker in another process.

sightmark track 0 --server catalogue --publish tcp://127.0.0.1:5578 &
python robot.py tcp://127.0.0.1:5578 dock
"""

import math
import sys

import sightmark

endpoint, goal = sys.argv[1:]
STOP_AT = 1.5  # metres, or widths of the object if the catalogue has no width for it


def drive(forward: float, turn_right: float) -> None:
    print(f"forward {forward:.2f} turn {turn_right:+.2f}", flush=True)  # your motors here


def steer(target: dict | None) -> None:
    if target is None:
        return drive(0, 0)
    x, _, z = target["bearing"]
    is_far = target["pose"] is not None and math.hypot(*target["pose"]["translation"]) > STOP_AT
    drive(0.2 if is_far and target["state"] == "visual" else 0, math.atan2(x, z))


try:
    # Status comes every second, so two seconds of silence mean that the tracker is gone.
    for event in sightmark.watch(endpoint, timeout_s=2):
        if event["event"] == "status":
            is_fresh = event["frame_age_ms"] is not None and event["frame_age_ms"] < 500
            steer(next((o for o in event["objects"] if o["id"] == goal and is_fresh), None))
            if event["state"] == "stopped":
                break
        elif event["id"] == goal:
            steer(None if event["event"] == "lost" else event)
except sightmark.SightmarkError as error:
    sys.exit(str(error))
finally:
    drive(0, 0)
