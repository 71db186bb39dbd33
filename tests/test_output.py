"""Smoothing, pose, prediction, and what is sent to the server."""

import cv2
import numpy as np
import pytest

import sightmark
from helpers import film, track
from sightmark.simulator.script import SCRIPTS, Script
from sightmark_edge.events import MILLISECOND, SECOND, Frame
from sightmark_edge.fusion import quaternions
from sightmark_edge.results import corner_distance
from sightmark_edge.tracking.pose import PoseFollower
from sightmark_edge.tracking.request_size import RequestSize
from sightmark_protocol import geometry, pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.pictures import Pyramid


@pytest.fixture
def astronaut(posters):
    return {"Astronaut": posters["Astronaut"]}


def test_smoothing_steadies_a_still_outline_and_can_be_turned_off(endpoint, astronaut):
    def jitter(smoothing):
        results = track(film(astronaut, SCRIPTS["still"], noise=5), endpoint, smoothing=smoothing)
        return np.std([result.objects[0].corners for result in results[15:]], axis=0).mean()

    assert jitter(True) < min(0.7 * jitter(False), 0.05)


def test_the_pose_is_metric_when_the_width_is_known(empty, endpoint, poster_files, astronaut):
    empty.add(poster_files["Astronaut"], width_m=0.3)
    sequence = film(astronaut, Script(distance_m=((0, 0.96),), tilt_degrees=((0, -20), (1, 45))))
    for result in track(sequence, empty)[3:]:
        pose, (rotation, position) = result.objects[0].pose, sequence.pose(result.frame)
        assert pose.is_metric
        np.testing.assert_allclose(pose.translation, -position @ rotation, atol=0.01)
        np.testing.assert_allclose(quaternions.to_matrix(pose.rotation_wxyz), rotation.T, atol=0.02)
    unscaled = track(sequence, endpoint)[-1].objects[0].pose
    assert not unscaled.is_metric
    np.testing.assert_allclose(np.multiply(unscaled.translation, 0.3), pose.translation, atol=0.01)


def test_the_pose_of_a_distant_plane_does_not_flip():
    lens = sightmark.Intrinsics.usual((640, 480)).matrix()
    model = np.column_stack([geometry.UNIT_SQUARE - 0.5, np.zeros(4)])
    exact = cv2.projectPoints(model, np.array([0, 0.5, 0]), np.array([0, 0, 16.0]), lens, None)[0][
        :, 0
    ]
    follower, random = PoseFollower(1.0, None), np.random.default_rng(0)
    follower.update(exact, lens)
    poses = [follower.update(exact + random.normal(0, 0.25, (4, 2)), lens) for _ in range(300)]
    assert min(quaternions.to_turn(pose.rotation_wxyz)[1] for pose in poses) > 0.3


def test_prediction_for_a_display_time_beats_the_last_frame(endpoint, astronaut):
    sequence = film(astronaut, Script(pan_degrees=((0.3, -12), (1, 12))), seconds=1)
    predicted, stale, last = [], [], None
    with sightmark.Session(endpoint, reply_delay_ms=100) as session:
        for event in sequence.source().events:
            if not isinstance(event, Frame):
                session.add_imu(event.t_ns, event.gyro)
                continue
            if last and last.objects:
                truth = sequence.truth(last.frame + 1)[0].corners
                predicted.append(
                    corner_distance(np.array(session.predict(event.t_ns)[0].corners), truth)
                )
                stale.append(corner_distance(np.array(last.objects[0].corners), truth))
            last = session.track(event.pixels, event.t_ns)
    assert max(predicted) < 2 < 10 < max(stale)


def test_a_steady_view_is_hardly_sent(endpoint, astronaut):
    results = track(film(astronaut, seconds=4), endpoint)
    assert 1 <= sum(result.sent_bytes > 0 for result in results[4:]) <= 3


@pytest.mark.parametrize(
    ("waits_ms", "step"),
    [((90, 60, 50, 40), 0), ((1000, 500, 250, 120), 2), ((1000, 950, 930, 920), 0)],
)
def test_the_jpeg_shrinks_only_while_that_shortens_the_wait(waits_ms, step):
    size = RequestSize()
    for second in range(10):
        chosen = size.step(second * SECOND)
        size.observe(chosen, waits_ms[chosen] * MILLISECOND, second * SECOND)
    assert size.step(10 * SECOND) == step


def test_an_object_without_corners_is_aligned_densely():
    dots = np.full((140, 220), 30, np.uint8)
    for centre, radius in (
        ((110, 70), 35),
        ((25, 25), 12),
        ((195, 25), 12),
        ((25, 115), 12),
        ((195, 115), 12),
    ):
        cv2.circle(dots, centre, radius, 230, cv2.FILLED, cv2.LINE_AA)
    dots = cv2.GaussianBlur(dots, (0, 0), 2.5)
    corners = np.array([[150, 120], [480, 140], [500, 350], [130, 330.0]])
    frame_from_dots = geometry.from_outline(corners) @ geometry.invert(
        geometry.picture_from_object((220, 140))
    )
    frame = Pyramid(pictures.grey_copy(cv2.warpPerspective(dots, frame_from_dots, (640, 480))))
    found = Anchor.from_template(dots).refine(frame, geometry.from_outline(corners + 2))
    assert found.matched > 40
    np.testing.assert_allclose(geometry.outline(found.frame_from_object), corners, atol=0.5)
