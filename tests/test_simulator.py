import cv2
import numpy as np
import pytest

from helpers import film
from sightmark.simulator.script import SCRIPTS, Script
from sightmark_edge.events import Frame
from sightmark_protocol import geometry

PAN = Script(pan_degrees=((0, -12), (1, 12)), tremor=0)


def test_a_seed_fixes_the_sequence(posters):
    first, again, other = (film(posters, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.frame(3).pixels, again.frame(3).pixels)
    assert list(first.imu_samples()) == list(again.imu_samples())
    assert not np.array_equal(first.frame(3).pixels, other.frame(3).pixels)


@pytest.mark.parametrize("readout_ms", [0, 30])
def test_truth_is_where_the_picture_is_drawn(readout_ms):
    board = np.kron(np.indices((8, 8)).sum(axis=0) % 2, np.full((40, 40), 255)).astype(np.uint8)
    sequence = film(
        {"board": np.dstack([board] * 3)},
        PAN,
        seconds=0.5,
        exposure_ms=0,
        noise=0,
        readout_ms=readout_ms,
    )
    grey = cv2.cvtColor(sequence.frame(7).pixels, cv2.COLOR_BGR2GRAY)
    corners = sequence.truth(7)[0].corners
    crossings = (np.indices((7, 7)).reshape(2, -1).T + 1) / 8
    expected = sequence.project(sequence.scene.panels[0], crossings, 7).astype(np.float32)
    found = cv2.cornerSubPix(grey, expected.copy(), (6, 6), (-1, -1), (3, 30, 0.001))
    assert np.abs(found - expected).max() < 0.3
    lean = corners[0, 0] - corners[3, 0]
    assert lean > 8 if readout_ms else abs(lean) < 0.01


def test_the_imu_matches_the_pictures(posters):
    turn = cv2.Rodrigues(np.array([0.3, -1.0, 2.0]))[0]
    sequence = film(posters, PAN, seconds=1, gyro_bias=(0, 0, 0), cam_from_imu=turn)
    samples = [s for s in sequence.imu_samples() if sequence.t_ns(0) <= s.t_ns < sequence.t_ns(15)]
    angle = turn @ np.sum([sample.gyro for sample in samples], axis=0) / 200
    lens = sequence.intrinsics.matrix()
    later_from_first = lens @ cv2.Rodrigues(-angle)[0] @ np.linalg.inv(lens)
    moved = geometry.project(later_from_first, sequence.truth(0)[0].corners)
    np.testing.assert_allclose(moved, sequence.truth(15)[0].corners, atol=2.5)
    force = turn @ np.mean([sample.acceleration for sample in samples], axis=0)
    np.testing.assert_allclose(force, [0, -9.81, 0], atol=0.02)


def test_blur_cover_and_light_show_in_the_frames(posters):
    def frame(script, **options):
        sequence = film(posters, script, **{"seconds": 0.4, "noise": 0, **options})
        return sequence.frame(6).pixels, sequence.truth(6)[0].visible

    def sharpness(pixels):
        return cv2.Laplacian(pixels, cv2.CV_32F).std()

    assert sharpness(frame(PAN, exposure_ms=20)[0]) < 0.7 * sharpness(frame(PAN, exposure_ms=0)[0])
    assert 0.4 < frame(Script(cover=((0, 0.5),)))[1] < 0.75
    assert frame(Script(light=((0, 0.3),)))[0].mean() < 0.35 * frame(Script())[0].mean()


def test_the_pans_reach_300_degrees_a_second(posters):
    rates = [s.gyro[1] for s in film(posters, SCRIPTS["pan"], seconds=8).imu_samples()]
    assert np.degrees(np.abs(rates).max()) == pytest.approx(300, abs=10)


def test_events_come_in_time_order(posters):
    events = list(film(posters, seconds=0.2).source().events)
    assert [event.t_ns for event in events] == sorted(event.t_ns for event in events)
    assert sum(isinstance(event, Frame) for event in events) == 6
