import copy
import dataclasses

import numpy as np
import pytest

from helpers import errors, film, track
from sightmark.simulator import scene
from sightmark.simulator.script import SCRIPTS, Script
from sightmark_edge.calibration import Calibration
from sightmark_edge.core import Core
from sightmark_edge.events import Frame
from sightmark_edge.link.services import Services
from sightmark_edge.link.switchboard import Service
from sightmark_protocol import pictures

AWAY_AND_BACK = Script(pan_degrees=((0.15, 0), (0.3, 65), (0.6, 65), (0.75, 0)))
DRIFT = Script(along_m=((0, -0.1), (1, 0.1)), tilt_degrees=((0, 0), (1, 30)))


@pytest.fixture
def astronaut(posters):
    return {"Astronaut": posters["Astronaut"]}


def states(results):
    return [result.objects[0].state if result.objects else None for result in results]


def numbers(results):
    return {found.track for result in results for found in result.objects}


@pytest.mark.parametrize("scenario", ["tilt", "zoom", "cover", "light"])
def test_the_outline_stays_on_the_object(endpoint, astronaut, scenario):
    sequence = film(astronaut, SCRIPTS[scenario], seconds=3, seed=5)
    results = track(sequence, endpoint)
    missed = errors(sequence, results)
    assert np.mean(missed < 5) > 0.97
    assert np.median(missed) < 0.4
    assert numbers(results) == {1}


def test_the_gyro_carries_an_object_off_screen_and_back(endpoint, astronaut):
    sequence = film(astronaut, AWAY_AND_BACK, seconds=3)
    results = track(sequence, endpoint)
    (away,) = results[40].objects
    assert away.state == "offscreen"
    assert np.degrees(np.arctan2(away.bearing[0], away.bearing[2])) == pytest.approx(-65, abs=4)
    assert np.mean(errors(sequence, results) < 5) > 0.95
    assert numbers(results) == {1}


def test_without_a_gyro_the_object_is_found_again_under_its_number(endpoint, astronaut):
    results = track(film(astronaut, AWAY_AND_BACK, seconds=3), endpoint, imu=False)
    assert states(results)[40] in (None, "offscreen")
    assert states(results)[-10:] == ["visual"] * 10
    assert numbers(results) == {1}


def test_wrong_imu_axes_do_not_spoil_vision(endpoint, astronaut):
    sequence = film(astronaut, DRIFT, cam_from_imu=np.diag([1.0, -1.0, -1.0]))
    assert errors(sequence, track(sequence, endpoint, calibration=Calibration())).max() < 2


@pytest.mark.parametrize("imu", [True, False])
def test_a_late_reply_is_carried_forward(endpoint, astronaut, imu):
    sequence = film(astronaut, DRIFT)
    results = track(sequence, endpoint, delay_ms=1000, imu=imu)
    assert states(results)[29:31] == [None, "visual"]
    assert errors(sequence, results, first=30).max() < 2


def test_a_picture_swapped_in_place_loses_its_label_within_half_a_second(endpoint, posters):
    before = scene.facing_panel("Astronaut", posters["Astronaut"], (0, 0, 0), 0.3)
    after = scene.facing_panel("Coffee", posters["Coffee"], (0, 0, 0), 0.3)
    panels = (
        dataclasses.replace(before, shown_s=(-1, 1)),
        dataclasses.replace(after, shown_s=(1, 9)),
    )
    results = track(film(scene.Scene(scene.wall(0), panels)), endpoint)
    assert [found.id for found in results[29].objects] == ["Astronaut"]
    assert {found.id for result in results[45:] for found in result.objects} == {"Coffee"}


def test_several_objects_at_once(endpoint, posters):
    sequence = film(posters, Script(distance_m=((0, 1.3),), along_m=((0, 0.48),)), seconds=1)
    last = track(sequence, endpoint)[-1]
    truth = {found.id: found.corners for found in sequence.truth(last.frame)}
    assert sorted(found.id for found in last.objects) == sorted(truth)
    for found in last.objects:
        np.testing.assert_allclose(found.corners, truth[found.id], atol=1.5)


def test_a_recording_repeats_exactly(endpoint, astronaut):
    sequence = film(astronaut, AWAY_AND_BACK, seconds=1.5)
    first, second = ([r.objects for r in track(sequence, endpoint)] for _ in range(2))
    assert first == second
    assert any(first)


def test_a_copy_of_the_core_goes_on_as_the_original_does(endpoint, astronaut):
    source = film(astronaut, DRIFT, seconds=1).source()
    events = [
        Frame(e.t_ns, pictures.grey_copy(e.pixels)) if isinstance(e, Frame) else e
        for e in source.events
    ]
    core, services = Core(source.calibration), Services([Service((endpoint,))])
    for event in events[:100]:
        if (output := core.step(event)) and output.request:
            core.step(services.recognize(output.request, 60).result().reply)
    services.close()
    saved = copy.deepcopy(core)
    outputs = [core.step(event) for event in events[100:]]
    assert outputs == [saved.step(event) for event in events[100:]]
    assert all(output.objects for output in outputs if output)
    assert sum(bool(output.request) for output in outputs if output) <= 2
