import os
import signal
from pathlib import Path

import cv2
import pytest

import sightmark
from helpers import film, photograph
from sightmark import sample_photos
from sightmark.bench.browser import QUIET_FLAGS, chromium
from sightmark.embedded import endpoint_for
from sightmark.simulator.script import Script
from sightmark_edge.display.video_writer import VideoWriter
from sightmark_edge.events import Frame
from sightmark_protocol import pictures


def pytest_configure():
    """For xdist's workers and the commands that tests start, which already fill every core."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it


def pytest_addoption(parser):
    parser.addoption("--server", help="where there is no numba: a server that has the posters")
    parser.addoption("--posters", help="where there is no scikit-image: a folder of them")


@pytest.fixture(autouse=True)
def own_keys(tmp_path_factory, monkeypatch):
    """No test reads or changes the pairings of whoever runs it."""
    monkeypatch.setenv("SIGHTMARK_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def posters(request):
    if folder := request.config.getoption("--posters"):
        return {name: cv2.imread(f"{folder}/{name}.png") for name in ("Astronaut", "Coffee", "Cat")}
    return sample_photos.posters()


@pytest.fixture(scope="session")
def poster_files(posters, tmp_path_factory):
    folder = tmp_path_factory.mktemp("posters")
    for name, picture in posters.items():
        cv2.imwrite(str(folder / f"{name}.png"), picture)
    return {name: folder / f"{name}.png" for name in posters}


@pytest.fixture(scope="session")
def catalogue(poster_files, tmp_path_factory):
    """The three posters. Tests must not change it."""
    pytest.importorskip("numba")
    with sightmark.Catalogue(tmp_path_factory.mktemp("catalogue")) as shared:
        shared.add(*poster_files.values())
        yield shared


@pytest.fixture(scope="session")
def endpoint(request):
    target = request.config.getoption("--server") or request.getfixturevalue("catalogue")
    with endpoint_for(target) as running:
        yield running


@pytest.fixture
def empty(tmp_path):
    pytest.importorskip("numba")
    with sightmark.Catalogue(tmp_path / "catalogue") as made:
        yield made


@pytest.fixture(scope="session")
def shot(posters):
    frame, truth = photograph({"Coffee": posters["Coffee"]})
    return frame, truth["Coffee"]


@pytest.fixture(scope="session")
def clip(posters, tmp_path_factory):
    sequence = film({"Cat": posters["Cat"]}, Script(tilt_degrees=((0, 0), (1, 20))), seconds=1)
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    writer = VideoWriter(path, 30)
    for number in range(sequence.frame_count):
        writer.write(sequence.frame(number).pixels)
    writer.close()
    return sequence, path


@pytest.fixture(scope="session")
def walk(posters):
    """Three seconds of a turning camera that loses the first poster and finds it again."""
    turns = Script(pan_degrees=((0.3, 0), (0.42, 50), (0.55, 50), (0.7, 0)), tremor=2)
    sequence = film({"Astronaut": posters["Astronaut"]}, turns, seconds=3, size=(400, 300))
    return sequence, list(sequence.source().events)


@pytest.fixture(scope="session")
def jpegs(walk):
    """Half a second of it, forth and back."""
    forth = [pictures.encode_jpeg(e.pixels, 85) for e in walk[1] if isinstance(e, Frame)][:15]
    return forth + forth[::-1]


@pytest.fixture(scope="session")
def trace(walk, endpoint, tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "walk.mcap"
    with sightmark.Session(endpoint, reply_delay_ms=150, record=path) as session:
        session.set_position((47.37, 8.54, 10))
        results = [result for _, result in session.run(walk[1])]
    return path, results


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A stand-in for the / that holds /sys and /dev."""
    monkeypatch.setenv("SIGHTMARK_ROOT", str(tmp_path / "root"))
    (tmp_path / "root/dev").mkdir(parents=True)
    return tmp_path / "root"


@pytest.fixture(scope="session")
def shared():
    """Real captures, which are not part of the project."""
    folder = Path(__file__).parents[2] / "shared/data"
    return folder if folder.is_dir() else pytest.skip("no real data")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if chromium() is None:
        pytest.skip("no Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium(), args=list(QUIET_FLAGS))


@pytest.fixture(scope="session")
def models():
    folder = Path(__file__).parents[1] / ".models"
    return folder if (folder / "dinov2-small.onnx").exists() else pytest.skip("run `make models`")
