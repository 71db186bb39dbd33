import contextlib
import shutil
import subprocess
import time

import cv2
import numpy as np
import pytest

import sightmark
from helpers import COMMAND, until, unused_endpoint
from sightmark.simulator.framebuffer import framebuffer
from sightmark.simulator.webcam import Webcam
from sightmark_edge.display.live import Display
from sightmark_edge.display.options import DisplayOptions
from sightmark_edge.events import DeviceState, Frame
from sightmark_edge.results import FrameResult, ImuStatus, TrackedObject
from sightmark_edge.tracking.dwell import Dwell
from sightmark_edge.tracking.moment import Moment
from sightmark_protocol.pictures import Pyramid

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


def marked(corners, title="A", track=1):
    return TrackedObject(track, "id", title, "visual", corners, (0, 0, 1))


def box(left, top, right, bottom):
    return (left, top), (right, top), (right, bottom), (left, bottom)


def result_with(*objects, problem=None, selected=None):
    return FrameResult(0, 0, 0.0, objects, problem, ImuStatus(), None, 0, 0, selected)


@pytest.mark.skipif(not shutil.which("fc-match"), reason="no fonts")
@pytest.mark.parametrize("titles", [("Öl", "Äl"), ("Дом", "Лес"), ("東京", "大阪")])
def test_titles_in_other_scripts_are_not_all_boxes(titles):
    first, second = (
        sightmark.draw_overlay(FRAME, [marked(box(99, 99, 300, 300), t)]) for t in titles
    )
    assert not np.array_equal(first, second)


def on_screen(root, events, size=(640, 480), bits=32, **options):
    """What a framebuffer holds after some events, in BGR."""
    pixels = framebuffer(root, size, bits)
    with sightmark.Session(None) as session:
        display = Display(session, DisplayOptions(output="screen", **options), is_live=False)
        with contextlib.closing(display):
            display.show(*events)
            until(pixels.any)
            time.sleep(0.1)
            shown = np.array(pixels)
    assert not pixels.any()
    return cv2.cvtColor(shown, cv2.COLOR_BGR5652BGR) if bits == 16 else shown[..., :3]


@pytest.mark.parametrize(
    ("options", "size", "centre"),
    [
        ({"bits": 16}, (640, 480), (150, 100)),
        ({}, (1280, 720), (385, 150)),
        ({"mirror": True}, (640, 480), (489, 100)),
        ({"rotation": 90}, (480, 640), (379, 150)),
        ({"rotation": 90, "flip": True}, (480, 640), (379, 489)),
        ({"camera_rotation": 180}, (640, 480), (489, 379)),
        ({"display_from_camera": ((2, 0, -100), (0, 2, 0), (0, 0, 1))}, (640, 480), (200, 200)),
    ],
)
def test_the_outline_stays_on_its_object_however_the_screen_is_set(root, options, size, centre):
    frame = np.zeros((480, 640, 3), np.uint8)
    frame[70:131, 100:201] = 255, 0, 0
    shown = on_screen(
        root, (Frame(0, frame), result_with(marked(box(100, 70, 200, 130), ""))), size, **options
    )
    for channel in (0, 1):  # the object is blue, and its outline green
        rows, columns = np.nonzero(shown[..., channel] > 200)
        assert (columns.mean(), rows.mean()) == pytest.approx(centre, abs=2)


def test_glasses_show_black_and_an_arrow_to_what_only_the_camera_sees(root):
    zoom = (3, 0, -640), (0, 3, -480), (0, 0, 1)
    event = Frame(0, FRAME + 99), result_with(marked(box(500, 200, 600, 280)))
    shown = on_screen(root, event, labels_only=True, display_from_camera=zoom)
    assert shown[235:245, 615:630].any() and not shown[:, :560].any()


@pytest.mark.parametrize(
    "event",
    [(DeviceState("camera", "unplugged"), None), (Frame(0, FRAME), result_with(problem="away"))],
)
def test_trouble_is_shown_in_red(root, event):
    blue, _, red = on_screen(root, event)[:30, 250:390].sum(axis=(0, 1))
    assert red > 2 * blue > 0


def test_dwelling_selects_and_a_glance_away_does_not_undo_it():
    dwell, picture = Dwell(1.0, None), Pyramid(FRAME)
    poster, detail = marked(box(100, 50, 500, 400)), marked(box(300, 220, 340, 260), track=2)
    aside = marked(box(0, 0, 90, 90))
    views = [[poster]] * 12 + [[aside]] * 3 + [[poster]] * 2 + [[poster, detail]] * 18 + [[]]
    chosen = [
        dwell.update(objects, Moment(n, 0, n * 10**8, picture, None, None))
        for n, objects in enumerate(views)
    ]
    assert chosen == [None] * 10 + [1] * 12 + [None] * 10 + [2] * 3 + [None]


def test_the_page_shows_titles_and_descriptions_as_text(
    browser, empty, poster_files, jpegs, tmp_path
):
    title, description = "<b>宇宙飛行士</b>", "Eileen <script>Collins</script>"
    empty.add(poster_files["Astronaut"], title=title, description=description)
    events = unused_endpoint()
    with Webcam(jpegs) as camera:
        (tmp_path / "p.toml").write_text(
            'display = { port = 0, output = "page" }\ntracking.dwell_s = 2'
        )
        command = [*COMMAND, "track", camera.url, "--server", empty, "--show", "--publish", events]
        with subprocess.Popen(
            [*command, "--profile", tmp_path / "p.toml"], stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                link = process.stderr.readline().split()[-1]
                assert next(sightmark.watch(events, ["selected"], timeout_s=30))["title"] == title
                page = browser.new_page()
                assert page.goto(link.rsplit("/", 2)[0] + "/guess/next?0").status == 404
                page.goto(link)
                until(
                    lambda: page.get_by_role("status").text_content() == f"{title}. {description}"
                )
                blue, green, red = cv2.split(
                    cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), 1)
                )
                assert ((green > 220) & (red < 70) & (blue < 100)).sum() > 2000 and red.mean() > 40
                camera.is_sending.clear()
                until(lambda: page.get_by_role("status").text_content() == "no camera")
            finally:
                process.terminate()
            assert "Capture to overlay: median" in process.stderr.read()
    until(lambda: "not running" in page.get_by_role("status").text_content())
