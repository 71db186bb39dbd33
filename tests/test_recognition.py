import cv2
import numpy as np
import pytest

import sightmark
from sightmark import sample_photos
from sightmark.simulator import collage
from sightmark_protocol import pictures
from sightmark_protocol.errors import PictureError

ZURICH, SYDNEY = sightmark.Position(47.37, 8.54), sightmark.Position(-33.86, 151.21)
PLACES = ((110, 120), (320, 120), (530, 120), (210, 360), (430, 360))


def grey(name):
    return pictures.grey_copy(sample_photos.load(name))


@pytest.fixture(scope="module")
def greys(posters):
    return {name: pictures.grey_copy(picture) for name, picture in posters.items()}


def staged(*items, seed=0, cover=None):
    """Items are (picture, width, tilt, centre). Returns a JPEG and each item's corners."""
    random = np.random.default_rng(seed)
    frame, outlines = collage.backdrop(grey("gravel.png")), []
    for item in items:
        frame, corners = collage.paste(frame, *item, random)
        outlines.append(corners)
    if cover is not None:
        frame[cover] = collage.backdrop(grey("grass.png"))[cover]
    return collage.photograph(frame, random), outlines


def enrol(catalogue, folder, name, picture, **options):
    path = folder / f"{name}-{len(list(folder.iterdir()))}.png"
    cv2.imwrite(str(path), picture)
    catalogue.add(path, object_id=name, **options)


def ids_in(catalogue, picture, position=None, **staging):
    jpeg, _ = staged((picture, 300, 15, (320, 240)), **staging)
    return [found.id for found in catalogue.recognize(jpeg, position)]


def volume(cover, number):
    picture = cover.copy()
    cv2.rectangle(picture, (20, 400), (130, 500), 240, cv2.FILLED)
    cv2.putText(picture, str(number), (28, 485), cv2.FONT_HERSHEY_SIMPLEX, 2.6, 10, 8)
    return picture


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("width", "tilt", "cover"),
    [(300, 0, None), (96, 0, None), (280, 60, None), (280, 10, np.s_[:, 320:])],
    ids=["plain", "small", "tilted", "half covered"],
)
def test_an_object_is_found_and_outlined(catalogue, greys, width, tilt, cover, seed):
    item = greys["Astronaut"], width, tilt, (320, 240)
    jpeg, (corners,) = staged(item, seed=seed, cover=cover)
    (found,) = catalogue.recognize(jpeg)
    assert (found.id, found.kind) == ("Astronaut", "flat")
    assert 0.97 <= found.confidence < 1
    np.testing.assert_allclose(found.corners, corners, atol=3 if cover else 1.5)


def test_an_object_of_80_pixels_is_mostly_found(catalogue, greys):
    photos = (staged((greys["Astronaut"], 80, 0, (320, 240)), seed=seed)[0] for seed in range(12))
    assert sum(len(catalogue.recognize(jpeg)) for jpeg in photos) >= 9


def test_several_objects_and_several_copies(catalogue, greys):
    names = ["Astronaut", "Coffee", "Astronaut", "Cat", "Astronaut"]
    jpeg, _ = staged(*((greys[n], 170, 10, place) for n, place in zip(names, PLACES, strict=True)))
    found = catalogue.recognize(jpeg)
    nearest = [np.linalg.norm(np.mean(f.corners, axis=0) - PLACES, axis=1).argmin() for f in found]
    assert sorted(zip(nearest, (f.id for f in found), strict=True)) == list(enumerate(names))


@pytest.mark.parametrize("kind", [None, "flat"])
def test_a_shared_logo_is_not_the_object(empty, greys, tmp_path, kind):
    logo = pictures.resize(grey("motorcycle_left.png"), (240, 160))
    enrolled, other = greys["Astronaut"].copy(), grey("camera.png")
    enrolled[10:170, 10:250] = other[10:170, 10:250] = logo
    enrol(empty, tmp_path, "one", enrolled, kind=kind)
    assert ids_in(empty, enrolled) == ["one"]
    assert ids_in(empty, other) == []


def test_the_same_frame_around_another_picture_is_unknown(catalogue, greys):
    other = greys["Astronaut"].copy()
    other[110:400, 90:420] = grey("motorcycle_left.png")[110:400, 200:530]
    assert ids_in(catalogue, other) == []


def test_volumes_of_a_series_are_told_apart_or_left_unknown(empty, greys, tmp_path):
    for number in range(1, 15):
        enrol(empty, tmp_path, f"volume {number}", volume(greys["Astronaut"], number))
    for number in (1, 4, 7, 14):
        assert ids_in(empty, volume(greys["Astronaut"], number)) == [f"volume {number}"]
    assert ids_in(empty, volume(greys["Astronaut"], "W")) == []
    assert ids_in(empty, volume(greys["Astronaut"], 4), cover=np.s_[280:, :340]) == []


def test_covers_that_share_half_their_surface_are_told_apart(empty, greys, tmp_path):
    first, second = greys["Astronaut"], greys["Astronaut"].copy()
    second[230:] = grey("camera.png")[230:]
    enrol(empty, tmp_path, "first", first)
    enrol(empty, tmp_path, "second", second)
    for seed in range(3):
        assert ids_in(empty, first, seed=seed) == ["first"]
        assert ids_in(empty, second, seed=seed) == ["second"]


def test_position_chooses_between_twins_and_hides_nothing(empty, greys, tmp_path):
    enrol(empty, tmp_path, "zurich", greys["Coffee"], position=ZURICH)
    enrol(empty, tmp_path, "sydney", greys["Coffee"], position=SYDNEY)
    enrol(empty, tmp_path, "anywhere", greys["Astronaut"])
    enrol(empty, tmp_path, "far", greys["Cat"], position=SYDNEY)
    assert ids_in(empty, greys["Coffee"], ZURICH) == ["zurich"]
    assert ids_in(empty, greys["Coffee"], SYDNEY) == ["sydney"]
    assert ids_in(empty, greys["Coffee"], sightmark.Position(-33.9, 151.2, 5000)) == ["sydney"]
    assert ids_in(empty, greys["Astronaut"], ZURICH) == ["anywhere"]
    assert ids_in(empty, greys["Cat"], ZURICH) == ["far"]


def test_a_solid_is_recognised_from_another_viewpoint(empty, tmp_path):
    enrol(empty, tmp_path, "motorcycle", grey("motorcycle_left.png"), kind="solid")
    (found,) = empty.recognize(sample_photos.load("motorcycle_right.png"))
    assert (found.id, found.kind, found.template_key) == ("motorcycle", "solid", None)


def test_the_views_of_a_solid_vote_together(empty, greys, tmp_path):
    """Each view shares too small a piece with the query to be accepted alone."""
    whole = grey("motorcycle_left.png")
    pieces = [np.s_[y : y + 115, x : x + 130] for y in (110, 250) for x in (200, 400)]
    answers = []
    for piece in pieces:
        view = pictures.resize(greys["Astronaut"], (741, 500)).copy()
        view[piece] = whole[piece]
        enrol(empty, tmp_path, "statue", view, kind="solid")
        answers.append([found.id for found in empty.recognize(whole)])
    assert (answers[0], answers[-1]) == ([], ["statue"])


@pytest.mark.parametrize(
    "picture",
    [
        np.zeros((480, 640), np.uint8),
        np.full((480, 640, 3), 255, np.uint8),
        np.random.default_rng(0).integers(0, 256, (480, 640), dtype=np.uint8),
        np.random.default_rng(0).integers(0, 256, (20, 16_000), dtype=np.uint8),
        np.kron(np.indices((30, 40)).sum(axis=0) % 2, np.full((16, 16), 255)).astype(np.uint8),
        np.zeros((1, 1), np.uint8),
        np.zeros((9000, 1), np.uint8),
    ],
    ids=["black", "white", "noise", "long", "chequered", "one pixel", "one column"],
)
def test_odd_pictures_are_unknown(catalogue, picture):
    assert catalogue.recognize(picture) == []
    assert len(catalogue.search(picture)) <= 3


def test_an_endless_strip_is_refused(catalogue):
    with pytest.raises(PictureError, match="too long"):
        catalogue.recognize(cv2.imencode(".png", np.zeros((2, 200_000), np.uint8))[1].tobytes())


def test_two_skylines_at_dusk_are_not_one_solid(empty, shared):
    photos = shared / "recognition/holidays/images"
    empty.add(photos / "108000.jpg", kind="solid")
    assert [empty.recognize(photos / f"12680{n}.jpg") for n in (4, 5, 8)] == [[], [], []]
