import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

import sightmark
from sightmark_protocol import pictures
from sightmark_protocol.errors import CatalogueError, ProtocolError


def ids_in(catalogue, picture):
    return [found.id for found in catalogue.recognize(picture)]


def pattern(folder, seed):
    noise = np.random.default_rng(seed).integers(0, 256, (24, 30), dtype=np.uint8)
    path = folder / f"pattern{seed}.png"
    cv2.imwrite(str(path), pictures.resize(noise, (200, 160)))
    return path


def test_it_works_from_the_first_picture(empty, poster_files):
    with pytest.raises(ProtocolError, match="empty"):
        empty.recognize(poster_files["Cat"])
    assert empty.add(poster_files["Cat"], title="Chelsea", width_m=0.4) == ["Cat"]
    (found,) = empty.recognize(poster_files["Cat"])
    assert (found.id, found.title, found.kind, found.width_m) == ("Cat", "Chelsea", "flat", 0.4)
    assert ids_in(empty, poster_files["Coffee"]) == []


def test_a_stem_taken_by_another_picture_is_refused(empty, poster_files, tmp_path):
    empty.add(poster_files["Cat"])
    impostor = shutil.copy(poster_files["Coffee"], tmp_path / "Cat.png")
    with pytest.raises(CatalogueError, match="belongs to another picture"):
        empty.add(impostor, poster_files["Astronaut"], title="New")
    assert [(o.id, o.title) for o in empty.objects()] == [("Astronaut", "New"), ("Cat", "Cat")]


def test_adding_again_only_updates_what_is_stated(empty, poster_files):
    empty.add(poster_files["Cat"], title="Chelsea")
    empty.add(poster_files["Cat"], kind="flat")
    (listed,) = empty.objects()
    assert (listed.title, listed.kind, listed.images) == ("Chelsea", "flat", ("Cat.png",))


def test_views_of_one_object(empty, poster_files):
    empty.add(poster_files["Cat"], poster_files["Coffee"], object_id="box'; DROP TABLE objects")
    assert [o.images for o in empty.objects()] == [("Cat.png", "Coffee.png")]
    assert ids_in(empty, poster_files["Coffee"]) == ["box'; DROP TABLE objects"]


def test_removal_deletes_a_file_only_when_nothing_else_uses_it(empty, poster_files):
    def stored():
        return [path for path in Path(empty, "pictures").rglob("*") if path.is_file()]

    empty.add(poster_files["Cat"], object_id="one")
    empty.add(poster_files["Cat"], object_id="two")
    empty.remove("one")
    assert ids_in(empty, poster_files["Cat"]) == ["two"]
    assert len(stored()) == 1
    with pytest.raises(CatalogueError, match="'one'"):
        empty.remove("one", "two")
    assert stored() == empty.objects() == []


def test_random_adds_and_removes_keep_the_index_true(empty, tmp_path):
    random = np.random.default_rng(1)
    paths = [pattern(tmp_path, seed) for seed in range(24)]
    present = set()
    for path in random.choice(paths, 70):
        empty.remove(path.stem) if path in present else empty.add(path)
        present ^= {path}
    for path in paths:
        assert ids_in(empty, path) == ([path.stem] if path in present else [])
    assert len(list(Path(empty, "index").iterdir())) <= 4


def test_writers_side_by_side_lose_nothing(tmp_path):
    paths = [pattern(tmp_path, seed) for seed in range(8)]

    def add(path):
        with sightmark.Catalogue(tmp_path / "catalogue") as own:
            own.add(path)
            return ids_in(own, path)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add, paths)) == [[path.stem] for path in paths]
    with sightmark.Catalogue(tmp_path / "catalogue") as catalogue:
        assert [ids_in(catalogue, path) for path in paths] == [[path.stem] for path in paths]


@pytest.mark.parametrize("damage", ["deleted", "cut short", "other version"])
def test_a_stale_index_is_rebuilt_from_the_pictures(catalogue, poster_files, tmp_path, damage):
    copy = shutil.copytree(catalogue, tmp_path / "copy")
    (segment,) = (copy / "index").iterdir()
    if damage == "deleted":
        shutil.rmtree(copy / "index")
    elif damage == "cut short":
        (segment / "codes.npy").write_bytes((segment / "codes.npy").read_bytes()[:500])
    else:
        with sqlite3.connect(copy / "catalogue.sqlite") as connection:
            connection.execute("UPDATE segments SET version = 'old'")
    with sightmark.Catalogue(copy) as reopened:
        assert ids_in(reopened, poster_files["Coffee"]) == ["Coffee"]
    assert not segment.exists()


def test_a_newer_format_is_refused(empty):
    sqlite3.connect(Path(empty, "catalogue.sqlite")).execute("PRAGMA user_version = 99")
    with pytest.raises(CatalogueError, match="format 99"):
        sightmark.Catalogue(empty)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    photo = pattern(tmp_path, 0)
    with pytest.raises(CatalogueError, match="not a catalogue"):
        sightmark.Catalogue(tmp_path)
    assert list(tmp_path.iterdir()) == [photo]


def test_a_blank_picture_is_refused(empty, tmp_path):
    cv2.imwrite(str(tmp_path / "blank.png"), np.full((200, 200), 128, np.uint8))
    with pytest.raises(CatalogueError, match="too plain"):
        empty.add(tmp_path / "blank.png")
