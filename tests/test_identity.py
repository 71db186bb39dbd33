"""A label stays with its own physical object, and with nothing else."""

import dataclasses

import cv2
import numpy as np
import pytest

from helpers import errors, film, track
from sightmark import sample_photos
from sightmark.bench.particulars import without_server
from sightmark.simulator import scene
from sightmark.simulator.script import Script
from sightmark_edge.events import Frame
from sightmark_protocol import geometry

STILL = Script(tremor=0)


def world(*panels):
    return scene.Scene(scene.wall(0), panels)


def panel(name, picture, shown_s=(-1, 99), x=0.0, side=0.3):
    return dataclasses.replace(scene.facing_panel(name, picture, (x, 0, 0), side), shown_s=shown_s)


@pytest.mark.parametrize("imu", [True, False])
def test_a_picture_taken_away_loses_its_label_within_half_a_second(endpoint, posters, imu):
    results = track(film(world(panel("Cat", posters["Cat"], (-1, 1)))), endpoint, imu=imu)
    assert results[29].objects
    assert not any(result.objects for result in results[45:])


def test_a_look_alike_swapped_in_takes_over_within_half_a_second(empty, posters, tmp_path):
    first, second = posters["Astronaut"], posters["Astronaut"].copy()
    second[390:500, 20:150] = posters["Coffee"][100:210, 200:330]
    for name, picture in (("first", first), ("second", second)):
        cv2.imwrite(str(tmp_path / f"{name}.png"), picture)
        empty.add(tmp_path / f"{name}.png")
    results = track(
        film(world(panel("first", first, (-1, 1)), panel("second", second, (1, 9)))), empty
    )
    assert [found.id for found in results[29].objects] == ["first"]
    assert {found.id for result in results[45:] for found in result.objects} == {"second"}


def test_two_copies_keep_their_numbers_through_cover(endpoint, posters):
    copies = (panel("Astronaut", posters["Astronaut"], x=x, side=0.24) for x in (-0.16, 0.16))
    script = Script(cover=((0.15, 0), (0.3, 0.55), (0.65, 0.55), (0.8, 0)))
    results = track(film(world(*copies), script, seconds=4), endpoint)
    sides = {(found.track, found.anchor[0] > 320) for result in results for found in result.objects}
    assert len(sides) == len({number for number, _ in sides}) == 2
    assert [found.state for found in results[-1].objects] == ["visual", "visual"]


def dissolving(first_frame, frames, slide=0):
    """Fades the whole view into another photo, which then slides away by so many pixels a frame."""
    other = cv2.resize(sample_photos.load("motorcycle_left.png"), (640, 480))

    def change(event):
        if not isinstance(event, Frame):
            return [event]
        age = round((event.t_ns - 1e9) * 30e-9) - first_frame
        moved = np.roll(other, slide * max(age - frames, 0), axis=1)
        share = float(np.clip(age / frames, 0, 1))
        return [Frame(event.t_ns, cv2.addWeighted(event.pixels, 1 - share, moved, share, 0))]

    return change


@pytest.mark.parametrize("frames", [8, 30, 60])
def test_a_picture_that_fades_into_another_loses_its_label(endpoint, posters, frames):
    sequence = film(world(panel("Astronaut", posters["Astronaut"])), STILL, seconds=3.2)
    results = track(sequence, endpoint, change=dissolving(10, frames))
    assert results[9].objects
    assert not any(result.objects for result in results[10 + frames + 15 :])


@pytest.mark.parametrize("seed", range(2))  # one leaves it a keyframe of the other photo
def test_the_watchdog_brings_a_label_back_from_what_carries_it_off(endpoint, posters, seed):
    sequence = film(world(panel("Astronaut", posters["Astronaut"])), STILL, seconds=1.2, seed=seed)
    results = track(sequence, endpoint, change=dissolving(12, 4, slide=14))
    labelled = [result for result in results if result.objects]
    slips = errors(sequence, labelled, first=0)
    assert slips.max() > 20
    assert slips[-1] < 5
    assert labelled[-1].objects[0].state == "inertial"


@pytest.mark.parametrize("imu", [True, False])
def test_an_object_is_found_again_without_the_server(endpoint, posters, imu):
    script = Script(
        pan_degrees=((0.15, 0), (0.3, 70), (0.6, 70), (0.8, 5)), roll_degrees=((0.3, 0), (0.6, 50))
    )
    sequence = film({"Astronaut": posters["Astronaut"]}, script, seconds=3)
    results = without_server(sequence, endpoint, imu)
    back = next(n for n in range(55, 90) if sequence.truth(n)[0].visible >= 0.5)
    assert errors(sequence, results, first=back + 2).max() < 5
    assert results[-1].objects[0].track == 1


@pytest.mark.parametrize("change", ["halved", "turned"])
def test_a_change_of_frame_size_or_rotation_is_survived(endpoint, posters, change):
    def alter(event):
        if not isinstance(event, Frame) or event.t_ns < 2e9:
            return [event]
        is_halved = change == "halved"
        pixels = cv2.resize(event.pixels, (320, 240)) if is_halved else np.rot90(event.pixels, -1)
        return [Frame(event.t_ns, np.ascontiguousarray(pixels))]

    sequence = film({"Astronaut": posters["Astronaut"]})
    results = track(sequence, endpoint, change=alter)
    turn = np.array([[0, -1, 479], [1, 0, 0], [0, 0, 1.0]])
    new_from_old = geometry.scaling(0.5, 0.5) if change == "halved" else turn
    for result in results[31:]:
        (found,) = result.objects
        expected = geometry.project(new_from_old, sequence.truth(result.frame)[0].corners)
        assert found.track == 1
        np.testing.assert_allclose(found.corners, expected, atol=1.5)


def test_a_solids_label_stays_on_its_point_under_parallax(empty, posters, tmp_path):
    solid = scene.stepped_solid(
        "solid", [posters[name] for name in ("Cat", "Coffee", "Astronaut")], 0
    )
    script = Script(distance_m=((0, 0.8),), tilt_degrees=((0.1, 0), (1, 30)), tremor=0)
    sequence = film(solid, script)
    cv2.imwrite(str(tmp_path / "solid.png"), sequence.frame(0).pixels[120:360, 120:520])
    empty.add(tmp_path / "solid.png", kind="solid")
    for result in track(sequence, empty)[3:]:
        (found,) = result.objects
        assert found.pose is None
        np.testing.assert_allclose(found.anchor, (319.5, 239.5), atol=2)
