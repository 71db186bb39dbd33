import copy
import dataclasses

import cv2
import numpy as np
import pytest

import sightmark
from helpers import errors, film, track
from sightmark.simulator import scene
from sightmark.simulator.script import SCRIPTS, Script
from sightmark_edge.calibration import Calibration
from sightmark_edge.core import Core
from sightmark_edge.events import Frame
from sightmark_edge.link.services import Services
from sightmark_edge.link.switchboard import Service
from sightmark_edge.tracking import glimpse
from sightmark_edge.tracking.pose import PoseFollower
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


@pytest.mark.parametrize("script", [SCRIPTS["pan"], SCRIPTS["cover"]])
def test_a_large_frame_is_tracked_as_if_all_of_it_were_copied(
    endpoint, astronaut, script, monkeypatch
):
    sequence = film(astronaut, script, size=(1024, 640), seconds=2)
    events, reused = list(sequence.source().events), np.empty((640, 1024, 3), np.uint8)

    def tracked():
        with sightmark.Session(endpoint, reply_delay_ms=100) as session:
            for event in events:
                if isinstance(event, Frame):
                    reused[:] = event.pixels
                    yield session.track(reused, event.t_ns)
                    reused[:] = 0
                else:
                    session.feed(event)

    in_parts = list(tracked())
    monkeypatch.setattr(glimpse, "_WORTH_IT_PIXELS", 10**9)
    whole = list(tracked())
    assert states(in_parts) == states(whole)
    assert np.median(errors(sequence, in_parts)) < 0.6
    assert np.median(np.abs(errors(sequence, in_parts) - errors(sequence, whole))) < 0.02


@pytest.mark.parametrize("seed", range(20))
def test_a_glimpse_samples_what_the_whole_frame_shows(seed):
    random = np.random.default_rng(seed)
    frame = random.integers(0, 256, (720, 1290, 3), np.uint8)
    corner = random.uniform(-100, 1200, 2) * [1, 0.6]
    place = np.array([[200, 0, corner[0]], [0, 150, corner[1]], [0, 0, 1]])
    part, whole = glimpse.Glimpse(frame, None, [place]), pictures.Pyramid(pictures.grey_copy(frame))
    for reach in (0, 2):
        places = random.uniform(-reach, 1 + reach, (30, 20, 2)).astype(np.float32)
        step = 2.0 ** random.integers(3)
        seen, expected = (each.sample(place, places, step) for each in (part, whole))
        assert np.abs(seen.astype(int) - expected).max() <= 8  # remap rounds to 1/32 of a pixel
        assert reach or not part.is_whole or corner.min() < 0 or corner[1] > 570


def test_a_pose_follows_a_jump_at_once():
    lens = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
    model = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * 0.1
    follower = PoseFollower(1.0, 0.2)
    for turn, shift in (((0.3, 0, 0), (-0.25, 0, 0.5)), ((0, 0.6, 1.0), (0.4, 0.2, 1.2))):
        corners = cv2.projectPoints(model, np.array(turn), np.array(shift), lens, None)[0][:, 0]
        assert follower.update(corners, lens).translation == pytest.approx(shift, abs=1e-3)
