import cv2
import pytest

import sightmark
from helpers import film, photograph
from sightmark import sample_photos
from sightmark.embedded import endpoint_for
from sightmark.simulator.script import Script
from sightmark_edge.display.video_writer import VideoWriter


@pytest.fixture(autouse=True)
def own_keys(tmp_path_factory, monkeypatch):
    """No test reads or changes the pairings of whoever runs it."""
    monkeypatch.setenv("SIGHTMARK_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def posters():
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
    with sightmark.Catalogue(tmp_path_factory.mktemp("catalogue")) as shared:
        shared.add(*poster_files.values())
        yield shared


@pytest.fixture(scope="session")
def endpoint(catalogue):
    with endpoint_for(catalogue) as running:
        yield running


@pytest.fixture
def empty(tmp_path):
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
