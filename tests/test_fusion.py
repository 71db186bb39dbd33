import dataclasses
import math

import cv2
import numpy as np
import pytest

import sightmark
from helpers import errors, film, track
from sightmark.simulator.script import SCRIPTS, Script
from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import SECOND, Frame, ImuSample
from sightmark_edge.fusion import quaternions
from sightmark_edge.fusion.gyro import GyroLog
from sightmark_edge.fusion.orientation import OrientationFilter

SQUARE = np.array([[0.0, -1, 0], [-1, 0, 0], [0, 0, -1]])
SKEWED = cv2.Rodrigues(np.array([0.4, 0.1, -0.5]))[0]
LEAVES = Script(pan_degrees=((0.8, 0), (0.95, 65)))
NORTH = np.array([0, 20.0, -40.0])


@pytest.fixture
def astronaut(posters):
    return {"Astronaut": posters["Astronaut"]}


def degrees_apart(first, second):
    return math.degrees(np.linalg.norm(cv2.Rodrigues(np.asarray(first).T @ second)[0]))


def samples_only(change):
    return lambda event: [event] if isinstance(event, Frame) else change(event)


@pytest.mark.parametrize("seed", range(10))
def test_quaternions_agree_with_matrices(seed):
    first, second = np.random.default_rng(seed).uniform(-1.7, 1.7, (2, 3))
    a, b = quaternions.from_turn(*first), quaternions.from_turn(*second)
    np.testing.assert_allclose(quaternions.to_turn(a), first)
    np.testing.assert_allclose(
        quaternions.to_matrix(quaternions.product(a, quaternions.inverse(b))),
        cv2.Rodrigues(first)[0] @ cv2.Rodrigues(second)[0].T,
        atol=1e-12,
    )


def test_the_gyro_integral_between_and_just_past_samples():
    log = GyroLog()
    for ms in range(0, 101, 5):
        log.add(ms * 10**6, (ms / 1000, 1.0, 0.0))
    for ms in (12.5, 100, 115):
        angle, rate, _ = log.at(round(ms * 10**6))
        assert angle[:2] == pytest.approx(((ms / 1000) ** 2 / 2, ms / 1000))
        assert rate[0] == pytest.approx(ms / 1000)
    assert log.at(-1) is log.at(SECOND) is None


def tumble(seconds, rest_s=0.0, bias=(0, 0, 0), magnet=None):
    """Feeds a filter, and returns it with the true final orientation."""
    fusion, world_from_imu = OrientationFilter(), cv2.Rodrigues(np.array([0.9, -0.4, 2.0]))[0]
    for number in range(round(seconds * 100)):
        t = number / 100
        moving = t >= rest_s
        rate = moving * np.array([math.sin(t), math.cos(0.7 * t), math.sin(1.3 * t)])
        world_from_imu = world_from_imu @ cv2.Rodrigues(rate / 100)[0]
        force = np.array([moving * 3 * math.sin(6 * t), 0, 9.81])
        field = NORTH + (np.array([30, 0, 0]) if magnet and t > magnet else 0)
        readings = rate + bias, force @ world_from_imu, field @ world_from_imu
        fusion.add(ImuSample(number * 10**7, *(tuple(values.tolist()) for values in readings)))
    return fusion, world_from_imu


def test_the_filter_finds_its_orientation_and_bias():
    fusion, truth = tumble(20, rest_s=4, bias=(0.02, -0.03, 0.04))
    assert fusion.bias == pytest.approx((0.02, -0.03, 0.04), abs=0.002)
    assert degrees_apart(quaternions.to_matrix(fusion.world_from_imu), truth) < 1.5


def test_a_magnet_does_not_turn_the_heading():
    fusion, truth = tumble(20, rest_s=3, magnet=8)
    assert fusion.is_field_disturbed
    assert degrees_apart(quaternions.to_matrix(fusion.world_from_imu), truth) < 2


@pytest.mark.parametrize(("axes", "offset_ms"), [(SQUARE, 35), (SKEWED, -20)])
def test_offset_axes_and_focal_length_are_found(endpoint, astronaut, axes, offset_ms):
    sequence = film(
        astronaut, LEAVES, seconds=4, cam_from_imu=axes, imu_offset_ms=offset_ms, focal_gain=1.3
    )
    results = track(sequence, endpoint, calibration=Calibration())
    status = results[90].imu
    assert status.offset_ns / 1e6 == pytest.approx(offset_ms, abs=3)
    assert degrees_apart(status.cam_from_imu, axes) < 5
    assert status.focal_gain == pytest.approx(1.3, rel=0.15)
    (away,) = results[-1].objects
    assert away.state == "offscreen"
    assert math.degrees(math.atan2(away.bearing[0], away.bearing[2])) == pytest.approx(-65, abs=6)
    up = quaternions.to_matrix(results[90].world_from_cam_wxyz)[2]
    np.testing.assert_allclose(up, [0, -1, 0], atol=0.1)


def test_bias_is_found_and_travel_is_not_taken_for_it(endpoint, astronaut):
    circling = Script(tilt_degrees=((0, 0), (1, 25)), along_m=((0, 0), (1, 0.1)))
    sequence = film(
        astronaut, circling, seconds=6, gyro_bias=(0.03, -0.02, 0.05), cam_from_imu=SQUARE
    )
    assert track(sequence, endpoint)[-1].imu.gyro_bias == pytest.approx(
        (0.03, -0.02, 0.05), abs=0.006
    )


@pytest.mark.parametrize("lead_s", [1_700_000_000, -86_400])
def test_samples_on_another_epoch_are_aligned_and_reported(endpoint, astronaut, lead_s):
    shifted = samples_only(lambda s: [dataclasses.replace(s, t_ns=s.t_ns + lead_s * SECOND)])
    last = track(film(astronaut, LEAVES, seconds=3), endpoint, change=shifted)[-1]
    assert last.imu.is_on_other_epoch
    assert last.imu.offset_ns - lead_s * SECOND == pytest.approx(0, abs=3e6)
    assert [found.state for found in last.objects] == ["offscreen"]


@pytest.mark.parametrize("fault", ["missing", "late", "repeated", "backward", "not a number"])
def test_bad_samples_leave_vision_working_and_show_in_the_status(endpoint, astronaut, fault):
    held = []

    def spoil(sample):
        if sample.t_ns < 1.7 * SECOND:
            return [sample]
        held.append(sample)
        return {
            "missing": [],
            "late": held[-100:-99],
            "repeated": [sample, sample],
            "backward": [dataclasses.replace(sample, t_ns=3 * SECOND - sample.t_ns)],
            "not a number": [dataclasses.replace(sample, gyro=(math.nan, 0, 0))],
        }[fault]

    sequence = film(astronaut, SCRIPTS["calm"])
    results = track(sequence, endpoint, change=samples_only(spoil))
    assert errors(sequence, results).max() < 1
    assert results[15].imu.state == "ok"
    assert results[45].imu.state == (fault if fault in ("missing", "late") else "disordered")


def test_a_sensor_that_gives_only_its_orientation(endpoint, astronaut):
    sequence = film(astronaut, LEAVES, seconds=3)
    with sightmark.Session(endpoint, reply_delay_ms=100) as session:
        for number in range(sequence.frame_count):
            frame = sequence.frame(number)
            for half in (-0.5, 0):
                rotation, _ = sequence.pose(number + half)
                session.add_orientation(
                    frame.t_ns + half * SECOND / 30, quaternions.from_matrix(rotation)
                )
            result = session.track(frame.pixels, frame.t_ns)
    assert [found.state for found in result.objects] == ["offscreen"]
    assert degrees_apart(quaternions.to_matrix(result.world_from_cam_wxyz), rotation) < 0.1


def test_turning_with_the_object_as_on_a_bus_is_no_contradiction(endpoint, astronaut):
    turning = samples_only(
        lambda s: [dataclasses.replace(s, gyro=(s.gyro[0], s.gyro[1] + 0.6, s.gyro[2]))]
    )
    sequence = film(astronaut, SCRIPTS["cover"], seconds=3)
    results = track(sequence, endpoint, change=turning)
    assert errors(sequence, results).max() < 2


def test_given_lens_distortion_is_used(endpoint, astronaut):
    sequence = film(astronaut, Script(along_m=((0, 0), (1, 0.15)), distance_m=((0, 0.5),)))
    lens = dataclasses.replace(sequence.intrinsics, distortion=(-0.28, 0.07, 0.0, 0.0))
    matrix, coefficients = lens.matrix(), np.array(lens.distortion)
    pixels = np.indices((480, 640), np.float32)[::-1].reshape(2, -1).T
    ideal = cv2.undistortPoints(pixels[None], matrix, coefficients, P=matrix).reshape(480, 640, 2)

    def distort(event):
        is_frame = isinstance(event, Frame)
        return [
            Frame(event.t_ns, cv2.remap(event.pixels, ideal, None, cv2.INTER_LINEAR))
            if is_frame
            else event
        ]

    def error(calibration):
        corners = (
            track(sequence, endpoint, calibration=calibration, change=distort)[-1]
            .objects[0]
            .corners
        )
        undone = cv2.undistortPoints(np.array([corners]), matrix, coefficients, P=matrix).reshape(
            4, 2
        )
        return np.abs(undone - sequence.truth(59)[0].corners).max()

    assert error(Calibration(lens)) < 0.6
    assert error(Calibration(Intrinsics.usual((640, 480)))) > 3


def test_a_given_rolling_shutter_straightens_the_pose(endpoint, astronaut):
    sweep = Script(pan_degrees=((0.4, -12), (1, 12)))
    sequence = film(astronaut, sweep, seconds=1, readout_ms=30, exposure_ms=2)

    def error(readout_ns):
        calibration = dataclasses.replace(sequence.source().calibration, readout_ns=readout_ns)
        results = track(sequence, endpoint, calibration=calibration)
        assert errors(sequence, results).max() < 1.5
        pose = results[21].objects[0].pose
        return degrees_apart(quaternions.to_matrix(pose.rotation_wxyz), sequence.pose(21)[0].T)

    assert error(30_000_000) < 0.5 * error(0)


@pytest.mark.parametrize("rate", [(30, -20, 25), (0, 3, 0)])
def test_a_gyro_that_goes_wild_does_not_overrule_vision(endpoint, astronaut, rate):
    wild = samples_only(lambda s: [dataclasses.replace(s, gyro=rate) if s.t_ns > 1.4e9 else s])
    sequence = film(astronaut, SCRIPTS["calm"])
    assert errors(sequence, track(sequence, endpoint, change=wild)).max() < 1


def test_smooth_travel_is_not_taken_for_a_clock_offset(posters, endpoint):
    sequence = film(posters, SCRIPTS["tour"], seconds=4, size=(480, 360), imu_offset_ms=0)
    assert all(abs(result.imu.offset_ns) < 15e6 for result in track(sequence, endpoint))
