import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from helpers import cli, ids_in
from sightmark.bench.crashes import pattern
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.messages import Position
from sightmark_server.catalogue.additions import Addition
from sightmark_server.catalogue.database import Database
from sightmark_server.manifest.reading import read_manifest

VASE = Addition(
    Path("in/vase.jpg"),
    "007",
    {
        "title": "Vase; blue, tall",
        "kind": "solid",
        "width_m": 0.45,
        "position": Position(-33.5, 8.25),
        "fields": {"Room": "3"},
    },
)
ENTRY = {
    "ID": "007", "Image": "in/vase.jpg", "title": "Vase; blue, tall", "kind": "Solid",
    "width_m": 0.45, "position": [-33.5, 8.25], "Room": "3",
}  # fmt: skip


def read(folder, text, name="list.csv"):
    (folder / name).write_bytes(text.encode())
    return read_manifest(folder / name)


@pytest.mark.parametrize(
    "text",
    [
        'id,file,title,kind,width,latitude,longitude,Room\n007,in/vase.jpg,"Vase; blue, tall",solid,0.45,-33.5,8.25,3',  # noqa: E501
        "\ufeffID;File Name;TITLE;Kind;Width (m);Lat;Lon;Room\r\n\r\n;;;;;;;\r\n"
        '007;in\\vase.jpg;"Vase; blue, tall";SOLID;0,45;-33,5;8,25;3\r\n',
        "sep=\t\nOur objects, May\n\n\tid\timage\tname\tkind\twidth in cm\tposition\tRoom\t\r"
        "\t007\tin/vase.jpg\tVase; blue, tall\tsolid \t45\t33°30'S 8°15'E\t3\t\r",
        "Room, position, width, kind, title, picture, id\n"
        '3, "\u221233,5; 8,25", 450 mm, solid, "Vase; blue, tall", in/vase.jpg, 007\n',
    ],
)
def test_spreadsheets_read_alike(tmp_path, text):
    manifest = read(tmp_path, text)
    assert (manifest.rows, manifest.problems) == ([VASE], [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("a.json", [ENTRY]),
        ("a.JSON", {"version": 1, "objects": [ENTRY, {}]}),
        ("a.json", {"007": {key: value for key, value in ENTRY.items() if key != "ID"}}),
        ("a.json", [ENTRY | {"position": {"lat": "-33.5", "lng": 8.25}, "width_m": "0,45"}]),
        ("a.jsonl", ENTRY),
    ],
)
def test_json_reads_alike(tmp_path, name, value):
    assert read(tmp_path, "\ufeff" + json.dumps(value), name).rows == [VASE]


@pytest.mark.parametrize(
    ("heading", "cell", "cause"),
    [
        ("width", "1,250", "could be read two ways"),
        ("width", "wide", "not a length"),
        ("width", "0", "positive"),
        ("kind", "round", "flat or solid"),
        ("latitude", "47", "needs both"),
        ("position", "47,5", "not a latitude and longitude"),
        ("position", "95 8", "within"),
        ("position", "8 E 47 N", "not a latitude and longitude"),
        ("link", "javascript:alert(1)", "http"),
        ("box", "1 2 3", "left, top"),
        ("title", "a;b", "more cells"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_read(tmp_path, heading, cell, cause):
    manifest = read(tmp_path, f"id;{heading}\ngood;\nbad;{cell}\n")
    (problem,) = manifest.problems
    assert "line 3" in problem
    assert cause in problem
    assert [row.object_id for row in manifest.rows] == ["good"]


def test_other_numbers_settle_what_a_comma_means(tmp_path):
    rows = read(tmp_path, "id;width mm\na;1.250,5\nb;1,250.5\nc;1\xa0250,5\n").rows
    assert {row.details["width_m"] for row in rows} == {1.2505}
    rows = read(tmp_path, "id;width\na;1,250\nb;0,5\n").rows
    assert [row.details["width_m"] for row in rows] == [1.25, 0.5]
    assert "two ways" in read(tmp_path, "id;width mm\na;1.250\nb;0,5\n").problems[0]


def test_rows_of_one_object_share_their_details_and_must_agree(tmp_path):
    manifest = read(tmp_path, "id,file,title\na,1.jpg,\na,2.jpg,Vase\na,3.jpg,Jug\n")
    assert [row.details["title"] for row in manifest.rows] == ["Vase", "Vase"]
    assert "another title" in manifest.problems[0]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", b"id,title\n", "lists no objects"),
        ("a.csv", b"id,title\na,caf\xe9\n", "UTF-8"),
        ("a.csv", b'id,title\na,"open\nb,next\n', "line 2"),
        ("a.csv", b"id,Title,title\na,b,c\n", "two columns"),
        ("a.csv", b"number,title\n1,b\n", "no header"),
        ("a.json", b"[" * 100_000, "nested"),
        ("a.json", b'[{"title": "x"}]', "need an `id`"),
        ("a.json", b"[1]", "must be a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(CatalogueError, match=cause):
        read_manifest(tmp_path / name)


CELLS = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text("019.,;- eNS°'\"\\\0m\ud800"),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["lat", "x"]), inner)
    ),
    max_leaves=5,
)
HEADINGS = ["id", "file", "title", "link", "kind", "width", "position", "lat", "lon", "box"]


@settings(
    derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.dictionaries(st.sampled_from([*HEADINGS, "corners", "fields", "other"]), CELLS))
def test_any_entry_gives_rows_or_a_message(tmp_path, entry):
    with contextlib.suppress(CatalogueError):
        manifest = read(tmp_path, json.dumps([{"id": "a", **entry}]), "a.json")
        assert bool(manifest.rows) != bool(manifest.problems)


@pytest.mark.parametrize("empty", [{}, [], 0, False])
def test_an_empty_box_or_outline_is_the_whole_picture(tmp_path, empty):
    entry = {"id": "a", "box": empty, "corners": empty}
    assert read(tmp_path, json.dumps([entry]), "a.json").rows[0].corners is None


def test_add_finds_pictures_by_file_or_by_id(empty, poster_files, tmp_path):
    folder = poster_files["Cat"].parent
    (tmp_path / "list.csv").write_text(
        "id,file,title,width\nCat,,Chelsea,\ncup,COFFEE.PNG,,0.1\nman,Astronaut.png,,?\nghost,,Boo,\n"
    )
    with pytest.raises(CatalogueError, match=r"line 4.*ghost: it has no picture"):
        empty.add(folder, manifest=tmp_path / "list.csv", kind="flat")
    assert [(o.id, o.title, o.kind, o.width_m, o.images) for o in empty.objects()] == [
        ("Cat", "Chelsea", "flat", None, ("Cat.png",)),
        ("cup", "cup", "flat", 0.1, ("Coffee.png",)),
    ]


def test_a_name_that_fits_two_files_is_not_guessed(empty, tmp_path):
    for seed, year in enumerate(("2019", "2020")):
        (tmp_path / year).mkdir()
        pattern(tmp_path, seed).rename(tmp_path / year / "a.png")
    (tmp_path / "list.csv").write_text("id,file\none,a.png\ntwo,2021/a.png\n")
    with pytest.raises(CatalogueError, match=r"could be .* no such file"):
        empty.add(manifest=tmp_path / "list.csv")
    assert empty.objects() == []


def revision(catalogue):
    with contextlib.closing(Database(Path(catalogue))) as database:
        return database.revision()


def test_sync_applies_a_week_as_one_revision(empty, tmp_path):
    files = [pattern(tmp_path, seed) for seed in range(6)]
    manifest = tmp_path / "list.csv"
    manifest.write_text(
        "id,file,title,room\n"
        "kept,pattern0.png,Kept,1\nrenamed,pattern1.png,Old,2\nredone,pattern2.png,,\ngone,pattern3.png,,\n"
    )
    assert empty.sync(manifest).added == ["kept", "renamed", "redone", "gone"]
    empty.edit("kept", kind="flat")  # the manifest has no such column
    manifest.write_text(
        "id,file,title,room\n"
        "kept,,Kept,1\nrenamed,pattern1.png,New,\nredone,pattern4.png,,\nnew,pattern5.png,,\n"
    )
    before = revision(empty), empty.objects()
    planned = cli("sync", Path(empty), manifest, "--dry-run")
    assert planned.stdout.splitlines() == [
        "add     new",
        "change  renamed  title, fields",
        "change  redone  pictures",
        "remove  gone",
    ]
    assert (revision(empty), empty.objects()) == before
    assert cli("sync", Path(empty), manifest).stdout == planned.stdout
    assert revision(empty) == before[0] + 1
    assert [(o.title, o.kind, o.fields) for o in empty.objects()] == [
        ("Kept", "flat", {"room": "1"}), ("new", None, {}), ("redone", None, {}), ("New", None, {}),
    ]  # fmt: skip
    found = [ids_in(empty, file) for file in files]
    assert found == [["kept"], ["renamed"], [], [], ["redone"], ["new"]]
    report = empty.sync(manifest)
    assert (report.added, report.changed, report.removed) == ([], {}, [])
    assert revision(empty) == before[0] + 1


def test_sync_never_removes_because_of_a_mistake(empty, tmp_path):
    empty.add(pattern(tmp_path, 0), pattern(tmp_path, 1))
    manifest = tmp_path / "list.csv"
    manifest.write_text("id,file,width\npattern0,,1\npattern1,,wide\n")
    with pytest.raises(CatalogueError, match="nothing was changed"):
        empty.sync(manifest)
    manifest.write_text("id,file,width\npattern0,,1\npattern1,typo.png,2\n")
    assert [result.status for result in empty.sync(manifest).pictures] == ["unchanged", "failed"]
    assert [(o.width_m, o.images) for o in empty.objects()] == [
        (1, ("pattern0.png",)),
        (None, ("pattern1.png",)),
    ]
    manifest.write_text("id,file\npattern0,\nrenamed,typo.png\n")
    assert empty.sync(manifest).spared == ["pattern1"]
    manifest.write_text("id,file,box\npattern0,pattern1.png,\npattern0,pattern0.png,1 2 3\n")
    with pytest.raises(CatalogueError, match="nothing was changed"):
        empty.add(manifest=manifest, replace=True)
    assert [o.images for o in empty.objects()] == [("pattern0.png",), ("pattern1.png",)]


def test_a_picture_never_gets_its_stem_as_id_because_its_rows_folder_is_wrong(empty, tmp_path):
    files = [pattern(tmp_path, seed) for seed in range(2)]
    (tmp_path / "list.csv").write_text("id,file\na,C:\\Scans\\pattern0.png\nb,old/pattern1.png\n")
    with pytest.raises(CatalogueError, match="no such file"):
        empty.add(*files, manifest=tmp_path / "list.csv")
    assert [o.id for o in empty.objects()] == ["a"]
