"""What `add` makes of a picture: its part, its ratings, its likes and its EXIF."""

import datetime
import io
import json
import os
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from helpers import cli, ids_in, photograph
from sightmark_protocol import geometry
from sightmark_protocol.errors import CatalogueError
from sightmark_server.catalogue.capture import read_capture
from sightmark_server.catalogue.rectifying import true_aspect


def added(catalogue, folder, name, picture, **options):
    results = []
    cv2.imwrite(str(folder / name), picture)
    catalogue.add(folder / name, on_result=results.append, **options)
    return results[0]


def seen_corners(aspect, rotation, focal, size, centre=(0, 0)):
    points = np.column_stack([(geometry.UNIT_SQUARE - 0.5) * [aspect, 1], np.zeros(4)])
    points = points @ cv2.Rodrigues(np.array(rotation, float))[0].T + [
        *centre,
        2.6 * focal / size[1],
    ]
    return focal * points[:, :2] / points[:, 2:] + np.divide(size, 2)


def test_a_painting_is_straightened_and_its_wall_left_out(empty, posters, tmp_path):
    painting, size = posters["Cat"], (2400, 1800)
    aspect = painting.shape[1] / painting.shape[0]
    corners = seen_corners(aspect, [0.25, 0.6, 0.1], 2000, size)
    wall = cv2.resize(posters["Coffee"], size)
    photo_from_painting = geometry.from_outline(corners) @ geometry.invert(
        geometry.picture_from_object(geometry.size_of(painting))
    )
    photo = cv2.warpPerspective(
        painting, photo_from_painting, size, wall.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    added(empty, tmp_path, "wall.jpg", photo)
    assert ids_in(empty, wall) == ["wall"]
    added(empty, tmp_path, "wall.jpg", photo, corners=corners)
    assert added(empty, tmp_path, "wall.jpg", photo).status == "unchanged"
    shutil.rmtree(empty._database.folder / "index")  # a rebuild must know the corners too
    empty.check()
    assert ids_in(empty, wall) == []
    frame, truth = photograph({"Cat": painting})
    (found,) = empty.recognize(frame)
    np.testing.assert_allclose(found.corners, truth["Cat"], atol=1.5)
    assert found.aspect == pytest.approx(aspect, rel=0.02)


def test_proportions_are_recovered_from_any_view():
    random = np.random.default_rng(0)
    errors = []
    for _ in range(300):
        aspect, focal = random.uniform(0.6, 1.6), random.uniform(1200, 3000)
        rotation, centre = random.uniform(-0.6, 0.6, 3), random.uniform(-0.3, 0.3, 2)
        corners = seen_corners(aspect, rotation, focal, (2000, 1500), centre)
        errors.append(
            abs(true_aspect(corners + random.normal(0, 1, (4, 2)), (2000, 1500)) / aspect - 1)
        )
    assert np.median(errors) < 0.01
    assert np.percentile(errors, 95) < 0.05


def test_a_box_is_in_the_pixels_of_the_upright_picture(empty, posters, tmp_path):
    pair = np.hstack([cv2.resize(posters[name], (450, 300)) for name in ("Cat", "Coffee")])
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.fromarray(np.rot90(pair)).save(tmp_path / "pair.jpg", exif=exif)
    empty.add(tmp_path / "pair.jpg", box=(450, 0, 900, 300))
    assert [ids_in(empty, posters[name]) for name in ("Cat", "Coffee")] == [[], ["pair"]]


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"box": (0, 0, 5000, 200)}, "outside"),
        ({"box": (200, 0, 100, 200)}, "in that order"),
        ({"box": (0, 0, 9, 9)}, "too small"),
        ({"corners": [(0, 0), (0, 99), (99, 99), (99, 0)]}, "corners go"),
        ({"corners": [(0, 0), (99, 0), (0, 99), (99, 99)]}, "corners go"),
        ({"corners": [(0, 0), (99, 0), (99, float("nan")), (0, 99)]}, "four pairs"),
    ],
)
def test_impossible_parts_are_refused(empty, poster_files, part, cause):
    with pytest.raises(CatalogueError, match=cause):
        empty.add(poster_files["Cat"], **part)


def test_duplicates_and_look_alikes_are_named(empty, posters, poster_files, tmp_path):
    empty.add(*poster_files.values())
    smaller = added(
        empty, tmp_path, "small.jpg", cv2.resize(posters["Coffee"], None, fx=0.6, fy=0.6)
    )
    assert (smaller.duplicates, smaller.look_alikes) == (("Coffee",), ())
    sequel = cv2.putText(posters["Astronaut"].copy(), "II", (30, 130), 0, 4, (0, 0, 0), 14)
    result = added(empty, tmp_path, "sequel.png", sequel)
    assert (result.duplicates, result.look_alikes) == ((), ("Astronaut",))
    mirrored = added(empty, tmp_path, "mirrored.png", posters["Cat"][:, ::-1])
    view = added(empty, tmp_path, "view.jpg", posters["Cat"], object_id="Cat")
    assert mirrored.duplicates == mirrored.look_alikes == view.duplicates == ()


def weak_pictures(poster):
    board = (np.indices((480, 480)) // 24).sum(axis=0) % 2 * 255
    corner = np.full((900, 900, 3), 200, np.uint8)
    corner[:200, :200] = cv2.resize(poster, (200, 200))
    return {
        "repeats": board.astype(np.uint8),
        "one part": corner,
        "few pixels": cv2.resize(poster, (70, 70), interpolation=cv2.INTER_AREA),
        "faint": (poster * 0.08 + 100).astype(np.uint8),
    }


def test_ratings_say_what_is_wrong(empty, posters, tmp_path):
    good = added(empty, tmp_path, "good.png", posters["Astronaut"])
    assert good.recognition.grade == good.tracking.grade == "good"
    for cause, picture in weak_pictures(posters["Astronaut"]).items():
        result = added(empty, tmp_path, f"{cause}.png", picture)
        assert result.recognition.grade != "good"
        assert cause in result.recognition.reason
        assert (result.tracking.grade == "good") == (cause == "few pixels")


def test_the_command_reports_each_picture_under_any_name(poster_files, tmp_path):
    names = ["-dash 'q' \"q\".PNG", "猫 (1).png", os.fsdecode(b"caf\xe9.png")]
    for name in names:
        shutil.copy(poster_files["Cat"], tmp_path / name)
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff junk")
    done = cli("add", tmp_path / "catalogue", tmp_path, "--json")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert [(r["id"], r["status"], len(r["duplicates"])) for r in results] == [
        ("-dash 'q' \"q\"", "added", 0),
        ("broken", "failed", 0),
        ("caf\ufffd", "added", 1),
        ("猫 (1)", "added", 2),
    ]
    assert results[0]["recognition"]["grade"] == "good"


def with_exif(picture, gps, date=None, format="JPEG"):
    exif = Image.Exif()
    exif[IFD.GPSInfo], exif[IFD.Exif] = gps, {Base.DateTimeOriginal: date} if date else {}
    file = io.BytesIO()
    Image.fromarray(picture).save(file, format, exif=exif.tobytes())
    return file.getvalue()


def fix(north="N", latitude=(33, 51, 36), east="E", longitude=(151, 12, 0)):
    return {
        GPS.GPSLatitudeRef: north, GPS.GPSLatitude: latitude,
        GPS.GPSLongitudeRef: east, GPS.GPSLongitude: longitude,
    }  # fmt: skip


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("north", "east"), ["NE", "NW", "SE", "SW"])
def test_positions_in_all_four_quadrants(format, north, east):
    data = with_exif(
        np.zeros((8, 8), np.uint8), fix(north, east=east), "2019:02:28 13:05:09", format
    )
    capture = read_capture(data)
    assert capture.position.latitude == pytest.approx(33.86 if north == "N" else -33.86)
    assert capture.position.longitude == pytest.approx(151.2 if east == "E" else -151.2)
    assert capture.taken == datetime.datetime(2019, 2, 28, 13, 5, 9)


@pytest.mark.parametrize(
    ("gps", "date", "position"),
    [
        (fix(latitude=(0, 0, 0), longitude=(0, 0, 0)), "0000:00:00 00:00:00", None),
        ({}, "    :  :     :  :  ", None),
        ({GPS.GPSVersionID: b"\2\2\0\0"}, "2019:02:30 10:00:00", None),
        (fix(north="", east=""), "2999:01:01 00:00:00", None),
        (fix(latitude=(IFDRational(0, 0),) * 3, longitude=(IFDRational(0, 0),) * 3), None, None),
        (fix(latitude=(IFDRational(5, 0), 0, 0)), None, None),
        (fix(latitude=(95, 0, 0)), None, None),
        (fix() | {GPS.GPSStatus: "V"}, None, None),
        (fix(latitude=(0, 0, 0)), "2019:13:01 00:00:00", (0, 151.2)),
        (fix(latitude=(33, 30, IFDRational(0, 0))), None, (33.5, 151.2)),
    ],
)
def test_what_is_doubtful_is_unknown_and_the_picture_is_kept(
    empty, posters, tmp_path, gps, date, position
):
    (tmp_path / "photo.jpg").write_bytes(with_exif(posters["Cat"][::2, ::2], gps, date))
    empty.add(tmp_path / "photo.jpg")
    (listed,) = empty.objects()
    assert (listed.position, listed.taken) == (position, None)


@pytest.mark.filterwarnings("ignore")
def test_scrambled_exif_never_raises():
    random = np.random.default_rng(0)
    sound = with_exif(np.zeros((8, 8), np.uint8), fix(), "2019:02:28 13:05:09")
    found = 0
    for _ in range(1500):
        data = np.frombuffer(sound, np.uint8).copy()
        data[random.integers(30, 230, 3)] = random.choice([0, 1, 2, 3, 5, 7, 10, 12, 255], 3)
        found += read_capture(data.tobytes()).position is not None
    assert 0 < found < 1500
