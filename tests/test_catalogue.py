import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

import sightmark
from helpers import cli, ids_in
from sightmark.bench.crashes import pattern
from sightmark_protocol.errors import CatalogueError, ProtocolError
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader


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
    empty.wait_for_merges()
    assert len(list(Path(empty, "index").iterdir())) <= 2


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


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    photo = pattern(tmp_path, 0)
    with pytest.raises(CatalogueError, match="not a catalogue"):
        sightmark.Catalogue(tmp_path)
    assert list(tmp_path.iterdir()) == [photo]


def test_a_blank_picture_is_refused(empty, tmp_path):
    cv2.imwrite(str(tmp_path / "blank.png"), np.full((200, 200), 128, np.uint8))
    with pytest.raises(CatalogueError, match="too plain"):
        empty.add(tmp_path / "blank.png")


def test_details_are_set_kept_and_cleared(empty, poster_files):
    link = "https://example.org/cat"
    empty.add(poster_files["Cat"], link=link, description="Tabby", fields={"room": 3, "era": "new"})
    empty.edit("Cat", title="Chelsea", description=None, position=(1, -2), fields={"era": None})
    (listed,) = empty.objects()
    assert (listed.title, listed.link, listed.description) == ("Chelsea", link, None)
    assert (listed.position, listed.fields) == ((1, -2), {"room": 3})
    assert empty.recognize(poster_files["Cat"])[0].title == "Chelsea"
    with pytest.raises(CatalogueError, match="http"):
        empty.edit("Cat", link="javascript:alert(1)")
    with pytest.raises(sightmark.SightmarkError, match="no titel"):
        empty.edit("Cat", titel="Typo")


def test_replacing_keeps_the_details_and_survives_a_bad_file(empty, poster_files):
    empty.add(poster_files["Cat"], object_id="wall", title="Wall")
    with pytest.raises(CatalogueError, match="no such file"):
        empty.add(poster_files["Coffee"], "gone.png", object_id="wall", replace=True)
    assert ids_in(empty, poster_files["Cat"]) == ["wall"]
    empty.add(poster_files["Coffee"], object_id="wall", replace=True)
    assert [(o.title, o.images) for o in empty.objects()] == [("Wall", ("Coffee.png",))]
    assert ids_in(empty, poster_files["Cat"]) == []
    assert ids_in(empty, poster_files["Coffee"]) == ["wall"]


def test_an_object_goes_with_its_last_picture(empty, poster_files):
    empty.add(poster_files["Cat"], poster_files["Coffee"], object_id="box")
    with pytest.raises(CatalogueError, match="no picture named"):
        empty.remove("box", image="Dog.png")
    empty.remove("box", image="Cat.png")
    assert [o.images for o in empty.objects()] == [("Coffee.png",)]
    assert ids_in(empty, poster_files["Cat"]) == []
    empty.remove("box", image="Coffee.png")
    assert empty.objects() == []


def test_a_running_server_follows_every_change(empty, poster_files, tmp_path):
    def titles(name):
        return [found.title for found in client.recognize(poster_files[name])]

    empty.add(poster_files["Cat"])
    with sightmark.Client(empty) as client:
        assert cli("add", Path(empty), poster_files["Coffee"]).returncode == 0
        assert titles("Coffee") == ["Coffee"]
        assert cli("edit", Path(empty), "Coffee", "--title", "Espresso").returncode == 0
        assert titles("Coffee") == ["Espresso"]
        empty.remove("Coffee")
        assert titles("Coffee") == []
        with ThreadPoolExecutor(1) as pool:
            adding = pool.submit(lambda: [empty.add(pattern(tmp_path, seed)) for seed in range(30)])
            while not adding.done():  # each add is followed by a merge
                assert titles("Cat") == ["Cat"]
        assert len(adding.result()) == 30


def test_an_outdated_snapshot_is_freed_at_once(tmp_path, poster_files):
    with sightmark.Catalogue(tmp_path / "catalogue") as own:
        (object_id,) = own.add(poster_files["Cat"])
        reader = Reader(Database(tmp_path / "catalogue"))
        with reader.snapshot() as old:
            view = weakref.ref(old.view(old.views_of(object_id)[0]))
        del old
        own.edit(object_id, title="New")
        with reader.snapshot():
            assert view() is None
