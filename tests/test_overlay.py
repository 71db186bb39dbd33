import numpy as np
import pytest

import sightmark
from sightmark_edge.results import TrackedObject

FRAME = np.zeros((480, 640), np.uint8)


def test_the_outline_and_title_are_drawn_on_a_copy():
    corners = ((100, 100), (300, 100), (300, 300), (100, 300))
    found = TrackedObject(1, "id", "A title\n" * 99, "visual", corners, (0, 0, 1))
    drawn = sightmark.draw_overlay(FRAME, [found])[..., 1] > 150
    assert drawn[200, 100] and drawn[200, 300] and drawn[300, 200]
    assert drawn[70:95].any()
    assert not drawn[110:290, 110:290].any()
    assert not FRAME.any()


@pytest.mark.parametrize(
    ("bearing", "tip"),
    [((1, 0, 0), (630, 240)), ((-0.1, 0, -1), (10, 240)), ((0, -0.8, 0.6), (320, 10))],
)
def test_the_arrow_points_the_way_to_turn(bearing, tip):
    found = TrackedObject(1, "id", "A", "offscreen", None, bearing)
    rows, columns = np.nonzero(sightmark.draw_overlay(FRAME, [found])[..., 0] > 150)
    assert np.hypot(columns - tip[0], rows - tip[1]).max() < 80
