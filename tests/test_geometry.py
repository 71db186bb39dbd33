import cv2
import numpy as np
import pytest

from sightmark_protocol import geometry, pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.pictures import Pyramid
from sightmark_server.index.store import pack_keypoints, unpack_keypoints


def random_outline(seed):
    return (
        geometry.UNIT_SQUARE * 300
        + [170, 90]
        + np.random.default_rng(seed).uniform(-45, 45, (4, 2))
    )


@pytest.mark.parametrize("seed", range(20))
def test_outlines_and_homographies_agree(seed):
    corners = random_outline(seed)
    homography = geometry.from_outline(corners)
    np.testing.assert_allclose(geometry.outline(homography), corners, atol=1e-3)
    assert geometry.is_in_front(homography)
    assert not geometry.is_in_front(-homography)
    assert not geometry.is_in_front(geometry.from_outline(corners[::-1]))
    assert not geometry.is_in_front(geometry.from_outline(corners[[0, 2, 1, 3]]))

    points = np.random.default_rng(seed).uniform(-0.3, 1.3, (50, 2))
    expected = ((points > 0) & (points < 1)).all(axis=1)
    assert (geometry.inside(corners, geometry.project(homography, points)) == expected).all()

    tiny = geometry.project(homography, 0.3 + geometry.UNIT_SQUARE * 0.01)
    assert geometry.local_scale(homography, 0.305, 0.305) == pytest.approx(
        100 * geometry.area(tiny) ** 0.5, rel=1e-3
    )


def test_resizing_keeps_the_outer_pixel_edges():
    moved = geometry.project(
        geometry.resizing((640, 480), (100, 33)), geometry.picture_outline((640, 480))
    )
    np.testing.assert_allclose(moved, [[-0.5, -0.5], [99.5, -0.5], [99.5, 32.5], [-0.5, 32.5]])


def test_overlap_is_a_share_of_the_smaller():
    square = geometry.UNIT_SQUARE
    assert geometry.overlap(square * 10, square * 4 + [8, 0]) == pytest.approx(0.5)
    assert geometry.overlap(square, square + 5) == 0


def test_packed_keypoints_lose_less_than_a_pixel():
    keypoints = np.random.default_rng(0).uniform([0, 0, 1, 0], [639, 479, 60, 6.28], (500, 4))
    unpacked = unpack_keypoints(pack_keypoints(keypoints, (640, 480)), (640, 480))
    np.testing.assert_allclose(unpacked[:, :2], keypoints[:, :2], atol=0.32)
    np.testing.assert_allclose(unpacked[:, 2], keypoints[:, 2], rtol=0.05)
    np.testing.assert_allclose(unpacked[:, 3], keypoints[:, 3], atol=0.05)


def shown(picture, corners):
    grey = pictures.resize(pictures.grey_copy(picture), (300, 300))
    frame_from_picture = geometry.from_outline(corners) @ geometry.invert(
        geometry.picture_from_object((300, 300))
    )
    return grey, Pyramid(cv2.warpPerspective(grey // 2 + 30, frame_from_picture, (640, 480)))


@pytest.mark.parametrize("seed", range(6))
def test_alignment_recovers_the_outline_under_other_light(posters, seed):
    corners = random_outline(seed)
    template, frame = shown(posters["Astronaut"], corners)
    anchor = Anchor.from_template(template)
    near = anchor.refine(frame, geometry.from_outline(corners + [1.5, -1]))
    far = anchor.refine(frame, anchor.search(frame, geometry.from_outline(corners + [14, -9])))
    for found in (near, far):
        assert found.share > 0.9
        np.testing.assert_allclose(geometry.outline(found.frame_from_object), corners, atol=0.4)


@pytest.mark.parametrize("seed", range(6))
def test_alignment_does_not_settle_on_another_picture(posters, seed):
    corners = random_outline(seed)
    template, _ = shown(posters["Astronaut"], corners)
    _, frame = shown(posters["Coffee"], corners)
    found = Anchor.from_template(template).refine(frame, geometry.from_outline(corners))
    assert found is None or found.share < 0.2
