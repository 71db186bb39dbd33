import cv2
import pytest

import sightmark
from sightmark import sample_photos
from sightmark.embedded import endpoint_for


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
