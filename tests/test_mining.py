import dataclasses
import hashlib
import io
import itertools
import json
import shutil
import subprocess
import xml.etree.ElementTree as ET

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import sightmark
from helpers import cli, ids_in, track_until
from sightmark.simulator import town
from sightmark.simulator.photo_service import Page, PhotoService, Upload
from sightmark_protocol import pictures
from sightmark_server.mining import close_look, clustering, cores, reduction, regions
from sightmark_server.mining.clustering import Bond
from sightmark_server.mining.links import Link
from sightmark_server.mining.photo import About


def saved(folder, snapshots, has_manifest=True):
    """File names say nothing of what they show."""
    folder.mkdir()
    names = [f"{hashlib.md5(each.jpeg).hexdigest()[:8]}.jpg" for each in snapshots]
    for name, each in zip(names, snapshots, strict=True):
        (folder / name).write_bytes(each.jpeg)
    if has_manifest:
        rows = [
            {"file": name, **each.about.as_json()}
            for name, each in zip(names, snapshots, strict=True)
        ]
        (folder / "photos.json").write_text(json.dumps(rows))
    return folder


def contents(catalogue, snapshots):
    """What each object's photos show."""
    shows = {hashlib.sha256(each.jpeg).hexdigest(): each.shows for each in snapshots}
    return sorted(
        sorted(str(shows.get(p.sha256)) for p in catalogue.photos(o.id))
        for o in catalogue.objects()
    )


def named(catalogue, word):
    return next(listed for listed in catalogue.objects() if word in listed.id)


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def true_box(snapshot):
    return (
        *snapshot.outline.min(axis=0).clip(0),
        *np.minimum(snapshot.outline.max(axis=0), (560, 420)),
    )


@pytest.fixture(scope="module")
def visit(posters):
    return town.visit(posters, 5, 3, seed=0)


@pytest.fixture(scope="module")
def later(posters):
    return town.visit(posters, 2, 1, seed=1)


@pytest.fixture(scope="module")
def mined(visit, tmp_path_factory):
    """Its photos' folder is gone. Tests must not change it."""
    folder = tmp_path_factory.mktemp("mined")
    with sightmark.Catalogue(folder / "catalogue") as catalogue:
        assert not catalogue.mine(saved(folder / "photos", visit)).problems
    shutil.rmtree(folder / "photos")
    with sightmark.Catalogue(folder / "catalogue") as catalogue:
        yield catalogue


@pytest.fixture
def own(mined, tmp_path):
    mined.backup(tmp_path / "backup.zip")
    with sightmark.Catalogue.restore(tmp_path / "backup.zip", tmp_path / "own") as copy:
        yield copy


def test_each_mural_becomes_one_labelled_placed_and_credited_object(mined, visit):
    assert contents(mined, visit) == [[name] * 5 for name in ("Astronaut", "Cat", "Coffee")]
    assert [listed.title for listed in mined.objects()] == [
        "Astronaut Mural",
        "Cat Mural",
        "Coffee Mural",
    ]
    cat = named(mined, "cat")
    assert cat.position == pytest.approx(town.place_of(2), abs=4e-4) and cat.kind == "solid"
    assert "CC BY 4.0" in cat.credit and len(cat.images) < 5
    truths = {hashlib.sha256(each.jpeg).hexdigest(): each for each in visit}
    for photo in mined.photos(named(mined, "astronaut").id):
        assert (
            regions.overlap(np.multiply(photo.box, photo.size * 2), true_box(truths[photo.sha256]))
            > 0.55
        )


def test_a_mined_catalogue_serves_the_edge(mined, later):
    with sightmark.Session(mined) as session:
        frame = cv2.imdecode(np.frombuffer(later[0].jpeg, np.uint8), cv2.IMREAD_COLOR)
        assert (
            track_until(session, frame, lambda result: result.objects).objects[0].title
            == "Astronaut Mural"
        )
    assert ids_in(mined, later[-1].jpeg) == []


def test_order_and_names_do_not_matter_and_a_second_run_changes_nothing(
    mined, visit, empty, tmp_path
):
    folder = saved(tmp_path / "photos", visit[::-1])
    rows = json.loads((folder / "photos.json").read_text())
    for number, row in enumerate(rows):
        row["file"] = (folder / row["file"]).rename(folder / f"{number}.JPG").name
    (folder / "photos.json").write_text(json.dumps(rows))
    empty.mine(folder)
    for ours, theirs in zip(empty.objects(), mined.objects(), strict=True):
        assert dataclasses.replace(ours, images=()) == dataclasses.replace(theirs, images=())
    revision = empty._database.revision()
    assert empty.mine(folder).new_photos == 0 and empty._database.revision() == revision


def test_panoramas_and_watermarks_do_not_join_objects(posters, empty, tmp_path):
    random, two = (
        np.random.default_rng(0),
        {name: posters[name] for name in ("Astronaut", "Coffee")},
    )
    snapshots = town.visit(two, 5, 5, seed=2)
    mark = pictures.resize(posters["Cat"], (190, 120))
    cv2.putText(mark, "(c) Studio 9", (4, 105), cv2.FONT_HERSHEY_DUPLEX, 0.9, (255, 255, 255), 2)
    for number, each in enumerate(snapshots):
        canvas = cv2.imdecode(np.frombuffer(each.jpeg, np.uint8), cv2.IMREAD_COLOR)
        left = 365 if number % 3 else 10
        canvas[295:415, left : left + 190] = mark
        snapshots[number] = dataclasses.replace(each, jpeg=pictures.encode_jpeg(canvas, 90))
    for _ in range(2):
        canvas = town.street(random, (1100, 420))
        for mural, x in zip(two.values(), (0.25, 0.72), strict=True):
            town.hang(canvas, mural, (x, 0.5), 0.7, random)
        snapshots.append(town.Snapshot(town.developed(canvas, random), About(), "both"))
    empty.mine(saved(tmp_path / "photos", snapshots, has_manifest=False))
    found = [[name for name in names if name != "both"] for names in contents(empty, snapshots)]
    assert sorted(found) == [["Astronaut"] * 5, ["Coffee"] * 5]
    assert all(listed.id.startswith("object-") for listed in empty.objects())


def test_one_link_or_one_faint_photo_does_not_join_two_groups_but_two_links_do():
    groups = [Bond(50, a + n, b + n) for n in (0, 10) for a, b in ((1, 2), (2, 3), (1, 3), (3, 4))]
    apart = [[1, 2, 3, 4], [11, 12, 13, 14]]
    assert clustering.clusters([*groups, Bond(20, 1, 11)]) == apart
    assert clustering.clusters([*groups, Bond(20, 1, 11), Bond(15, 1, 12)]) == apart
    assert len(clustering.clusters([*groups, Bond(28, 1, 11), Bond(25, 1, 12)])) == 1
    assert len(clustering.clusters([*groups, Bond(20, 1, 11), Bond(13, 2, 12)])) == 1


def test_only_photos_that_are_all_alike_share_a_representative():
    chain = [Bond(200, 1, 2), Bond(190, 2, 3), Bond(180, 1, 3), Bond(170, 3, 4), Bond(15, 4, 5)]
    assert reduction.representatives([1, 2, 3, 4, 5], chain) == [3, 4, 5]


def test_the_same_picture_in_two_towns_is_two_objects(posters, empty, tmp_path):
    snapshots = town.visit({"Coffee": posters["Coffee"]}, 6, 0, seed=3)
    for number, each in enumerate(snapshots):
        snapshots[number] = dataclasses.replace(
            each, about=About(latitude=10 + number % 2, longitude=179.9999 * (-1) ** (number // 2))
        )
    empty.mine(saved(tmp_path / "photos", snapshots))
    assert sorted(
        (o.position[0], abs(o.position[1]), o.fields["photos"]) for o in empty.objects()
    ) == [(10, 179.9999, 3), (11, 179.9999, 3)]


def test_one_persons_outing_is_demoted_among_many_until_another_joins(
    visit, later, empty, tmp_path
):
    alone = About(uploader="solo", taken="2026-05-01T10:00:00")
    cats = [dataclasses.replace(each, about=alone) for each in visit if each.shows == "Cat"]
    with sightmark.Catalogue(tmp_path / "personal") as personal:
        assert len(personal.mine(saved(tmp_path / "mine", cats)).objects) == 1
    report = empty.mine(saved(tmp_path / "crowd", cats + visit[:5]))
    assert (len(report.objects), report.demoted) == (1, 1)
    report = empty.mine(saved(tmp_path / "more", [each for each in later if each.shows == "Cat"]))
    assert (len(report.objects), report.demoted, report.gathered) == (2, 0, 12)


def test_ids_edits_and_removals_outlast_new_photos(own, visit, later, poster_files, tmp_path):
    astronaut, cat, coffee = own.objects()
    own.edit(astronaut.id, title="Commander", position=(1, 2), fields={"tags": ["mine"], "room": 4})
    own.add(poster_files["Coffee"], object_id=coffee.id)
    own.remove(coffee.id, image=coffee.images[0])
    own.remove(cat.id)
    stored = all_bytes(tmp_path / "own")
    assert b"Cat Mural" not in stored and not any(
        e.jpeg in stored for e in visit if e.shows == "Cat"
    )
    report = own.mine(saved(tmp_path / "more", [*visit, *later]))
    assert (report.objects, report.new_objects, report.left_out) == (
        [astronaut.id, coffee.id],
        [],
        8,
    )
    astronaut, again = own.objects()
    assert (astronaut.title, astronaut.position) == ("Commander", (1, 2))
    assert [astronaut.fields[name] for name in ("tags", "room", "photos")] == [["mine"], 4, 7]
    assert (
        again.fields["photos"] == 6
        and "Coffee.png" in again.images
        and coffee.images[0] not in again.images
    )
    assert b"Cat Mural" not in all_bytes(tmp_path / "own") and not own.check().mended


def test_an_authors_photos_go_for_good_and_others_take_their_place(own, visit, later, tmp_path):
    astronaut = own.objects()[0]
    authors = {p.about.author for p in own.photos(astronaut.id) if p.name in astronaut.images}
    theirs = [each for each in visit if each.about.author in authors]
    assert sum(own.forget(name.upper()) for name in authors) == len(theirs)
    assert ids_in(own, later[0].jpeg) == [astronaut.id]
    assert own.mine(saved(tmp_path / "again", visit)).left_out == len(theirs)
    stored = all_bytes(tmp_path / "own")
    assert not any(each.jpeg in stored or each.about.author.encode() in stored for each in theirs)


def test_a_mined_photo_that_is_added_again_as_check_asks_keeps_its_author(own, visit, tmp_path):
    astronaut = own.objects()[0]
    photos = own.photos(astronaut.id)
    lost = next(photo for photo in photos if photo.name in astronaut.images)
    (tmp_path / lost.name).write_bytes(data := lost.read(tmp_path / "own"))
    lost.stored_file(tmp_path / "own").unlink()
    assert "add that file to the object again" in own.check().problems[0]
    own.add(tmp_path / lost.name, object_id=astronaut.id)
    assert not own.check().problems and own.photos(astronaut.id) == photos
    own.forget(lost.about.author)
    assert data not in all_bytes(tmp_path / "own")


def test_what_the_user_enrolled_is_not_mined_a_second_time(empty, visit, poster_files, tmp_path):
    empty.add(poster_files["Astronaut"])
    empty.mine(saved(tmp_path / "photos", visit[:10]))
    assert [listed.title for listed in empty.objects()] == ["Astronaut", "Coffee Mural"]


def test_a_bad_file_is_named_and_exif_alone_labels_the_rest(visit, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number, each in enumerate(visit[:4]):
        exif = Image.Exif()
        exif[ExifTags.Base.Artist] = f"Zoë {number}".encode()
        exif[ExifTags.Base.XPKeywords] = "Kármán Gate;travel".encode("utf-16-le")
        Image.open(io.BytesIO(each.jpeg)).save(folder / f"{number}.jpg", exif=exif, quality=95)
    (folder / "bad.jpg").write_text("no picture")
    done = cli("mine", folder, tmp_path / "catalogue", "--json")
    assert (
        done.returncode == 1
        and "bad.jpg" in done.stderr
        and json.loads(done.stdout)["gathered"] == 4
    )
    (listed,) = map(json.loads, cli("list", tmp_path / "catalogue", "--json").stdout.splitlines())
    assert listed["title"] == "Kármán Gate" and "Zoë" in listed["credit"]


def test_an_article_is_accepted_only_by_its_pictures(own, later, tmp_path):
    astronaut, _, coffee, _, cat, _, street = (Upload(each.jpeg, each.about) for each in later)
    pages = [
        Page("Muraltown", "A town.", town.place_of(1), [street, coffee, astronaut]),
        Page("The Astronaut Mural", "Found by its name.", None, [astronaut]),
        Page("Coffee Mural", "One in another town.", None, [street]),
        Page("Tabby Wall", "Found by its place.", town.place_of(2), [cat]),
    ]
    with PhotoService([], pages) as service:
        own.mine(saved(tmp_path / "photos", later[-1:]), wikipedia=True, access=service.access())
    own.mine(tmp_path / "photos")
    found = [(o.title, o.description, o.fields["article"]["title"]) for o in own.objects()]
    assert found == [
        ("The Astronaut Mural", "Found by its name.", "The Astronaut Mural"),
        ("Tabby Wall", "Found by its place.", "Tabby Wall"),
        ("Coffee Mural", None, "Muraltown"),
    ]
    assert own.objects()[1].link.endswith("/Tabby_Wall") and "Wikipedia" in own.objects()[1].credit


def test_expansion_adds_only_matching_photos_and_asks_only_once(own, visit, later, tmp_path):
    named_so = About("Cat Mural", ("muraltown",), "Far Away", licence="CC BY 4.0")
    uploads = [Upload(each.jpeg, named_so) for each in later[3:]]
    folder = saved(tmp_path / "photos", visit[:1])
    with PhotoService(uploads) as service:
        options = {"expand": "flickr", "access": service.access("flickr")}
        report = own.mine(folder, **options)
        own.mine(folder, **options)
        asked = [query["text"] for _, _, query in service.requests if "text" in query]
    assert len(asked) == len(set(asked)) > 0 and "sunny" not in asked and report.skipped_queries > 0
    assert contents(own, visit + later) == [["Astronaut"] * 5, ["Cat"] * 7, ["Coffee"] * 5]
    assert (
        sum(
            p.about.author == "Far Away" and bool(p.stored_file(tmp_path / "own"))
            for p in own.photos(named(own, "cat").id)
        )
        == 2
    )


def test_annotate_writes_json_sidecars_and_a_gallery_and_changes_no_photo(own, later, tmp_path):
    title = '<script>"A" & \x01B</script>'
    own.edit(own.objects()[0].id, title=title)
    folder = saved(tmp_path / "holiday", [later[0], later[2], later[-1]], has_manifest=False)
    first, second = (folder / f"{hashlib.md5(later[n].jpeg).hexdigest()[:8]}.jpg" for n in (0, 2))
    second.with_suffix(".jpg.xmp").write_text("the user's edits")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = cli("annotate", folder, "--catalogue", own, "-o", tmp_path / "out", "--beside", "--json")
    assert done.returncode == 1 and "left as it is" in done.stderr
    assert before == {path: path.read_bytes() for path in before}
    lines = {line["image"]: line["objects"] for line in map(json.loads, done.stdout.splitlines())}
    (label,) = lines[str(first)]
    assert regions.overlap(label["box"], true_box(later[0])) > 0.55 and "Mural" in label["tags"]
    assert sorted(map(len, lines.values())) == [0, 1, 1]
    page = (tmp_path / "out/index.html").read_text()
    assert "<script" not in page and "&lt;script" in page and label["matched"]["author"] in page
    sidecar = first.with_suffix(".jpg.xmp")
    area = {part.tag[-1]: part.text for part in ET.parse(sidecar).find(".//{*}Area")}
    assert float(area["x"]) * 560 == pytest.approx((label["box"][0] + label["box"][2]) / 2, abs=1)
    if shutil.which("exiftool"):
        (read,) = json.loads(subprocess.check_output(["exiftool", "-j", "-n", sidecar]))
        assert read["RegionName"] == title.replace("\x01", "") and "Mural" in read["Subject"]
        assert float(read["LocationShownGPSLongitude"]) == pytest.approx(
            label["position"][1], abs=1e-5
        )


def test_annotate_takes_an_album_of_links_to_photos_elsewhere(mined, later, tmp_path):
    (photo,) = saved(tmp_path / "library", later[:1], has_manifest=False).iterdir()
    (tmp_path / "album").mkdir()
    (tmp_path / "album/best.jpg").symlink_to(photo)
    done = cli("annotate", tmp_path / "album", "--catalogue", mined, "-o", tmp_path / "out")
    assert done.returncode == 0 and (tmp_path / "out/sidecars/best.jpg.xmp").is_file()


def test_exports(mined, tmp_path):
    cat = named(mined, "cat")
    done = cli("export", mined, "--geojson", "-", "--colmap", tmp_path / "3d", "--object", cat.id)
    feature = json.loads(done.stdout)["features"][1]
    assert feature["geometry"]["coordinates"] == [cat.position[1], cat.position[0]]
    names = (tmp_path / "3d/images.txt").read_text().split()
    pairs = [line.split(" ") for line in (tmp_path / "3d/pairs.txt").read_text().splitlines()]
    assert sorted(names) == sorted(path.name for path in (tmp_path / "3d/images").iterdir())
    assert (
        len(names) == 5
        and len(pairs) >= 4
        and {name for pair in pairs for name in pair} == set(names)
    )


@pytest.mark.slow
def test_the_mining_tour(tmp_path):
    done = cli("demo", "--mining", "-o", tmp_path / "tour")
    assert "3 objects" in done.stdout and "Cat Mural: 9 photos" in done.stdout
    assert (tmp_path / "tour/index.html").read_text().count("a made-up landmark") == 6


def test_a_chain_of_photos_along_a_street_parts_into_its_two_ends():
    """Photo n sees from `starts[n]` to a unit further along one long wall."""
    starts = [0, 0.02, 0.04, 0.06, 0.08, 0.1, 0.5, 0.55, 1.0, 1.05, 1.5, 1.52, 1.54, 1.56, 1.58]
    wall = np.random.default_rng(0).uniform((0, 0.2), (2.6, 0.8), (300, 2))
    links = {}
    for first, second in itertools.combinations(range(len(starts)), 2):
        both = np.hstack([wall - [starts[first], 0], wall - [starts[second], 0]])
        both = both[((both > 0) & (both < 1)).all(axis=1)]
        if len(both) >= 20:
            links[first, second] = Link(first, second, (both * 256).astype(np.uint8))
    bonds = clustering.bonds_of(list(links.values()))
    assert len(clustering.clusters(bonds)) == 1
    left, right = sorted(cores.objects_among(bonds, links))
    assert set(left) >= set(range(6)) and set(right) >= set(range(10, 15))


def test_a_close_look_confirms_a_far_view_and_refuses_a_chance_link(posters):
    random, greys, places = np.random.default_rng(4), [], []
    for name, share in (("Astronaut", 0.7), ("Astronaut", 0.2), ("Coffee", 0.2)):
        canvas = town.street(random, (800, 600))
        outline = town.hang(canvas, posters[name], (0.5, 0.5), share, random)
        greys.append(pictures.grey_copy(canvas))
        places.append((outline / (800, 600) * 256).astype(np.uint8))
    same, other = (
        close_look.matched_places(greys[0], greys[n], np.hstack([places[0], places[n]]))
        for n in (1, 2)
    )
    assert len(same) > 40 and other is None


def test_annotate_finds_a_far_object_that_one_look_misses(mined, posters, tmp_path):
    random = np.random.default_rng(5)
    canvas = town.street(random, (1600, 1200))
    outline = town.hang(canvas, posters["Astronaut"], (0.8, 0.7), 0.04, random)
    (photo := tmp_path / "far.jpg").write_bytes(town.developed(canvas, random))
    (label,) = mined.annotate(photo).objects
    assert ids_in(mined, photo) == [] and label.title == "Astronaut Mural"
    assert regions.overlap(label.box, (*outline.min(axis=0), *outline.max(axis=0))) > 0.5


def test_any_one_photo_can_be_removed_and_its_object_stays(own, later):
    astronaut = own.objects()[0]
    spare = next(p.name for p in own.photos(astronaut.id) if p.name not in astronaut.images)
    for name in (spare, *astronaut.images):
        own.remove(astronaut.id, image=name)
    assert len(own.photos(astronaut.id)) == 4 - len(astronaut.images)
    assert ids_in(own, later[0].jpeg) == [astronaut.id]


def test_copies_and_previews_make_no_object(mined, visit, empty, tmp_path):
    pixels = cv2.imdecode(np.frombuffer(visit[0].jpeg, np.uint8), cv2.IMREAD_COLOR)
    copies = [town.Snapshot(pictures.encode_jpeg(pixels, q), About()) for q in (60, 75, 90)]
    folder = saved(tmp_path / "photos", copies)
    cli("annotate", ".", "--catalogue", mined, cwd=folder)
    report = empty.mine(folder)
    assert len(list(folder.rglob("*.jpg"))) == 6 and (report.photos, report.objects) == (3, [])


@pytest.mark.slow
def test_plain_houses_do_not_match_along_their_edges(empty, tmp_path):
    (folder := tmp_path / "streets").mkdir()
    for number, each in enumerate(town.visit({}, 0, 60, seed=1)):
        (folder / f"{number}.jpg").write_bytes(each.jpeg)
    empty.mine(folder, min_photos=2)
    assert empty.objects() == []
