"""Crashes, full disks, damage, other versions, backups and erasure."""

import contextlib
import os
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sightmark
from helpers import COMMAND, cli, ids_in
from sightmark.bench.crashes import kill_repeatedly, pattern
from sightmark_protocol.errors import CatalogueError
from sightmark_server.catalogue.change import changing
from sightmark_server.catalogue.enrolment import derive
from sightmark_server.catalogue.writer import Writer

FORMAT_1 = Path(__file__).with_name("fixtures") / "catalogue-format-1.zip"


def sql(catalogue, statement, *values):
    with (
        contextlib.closing(sqlite3.connect(Path(catalogue, "catalogue.sqlite"))) as connection,
        connection,
    ):
        return connection.execute(statement, values).fetchall()


def every_byte(catalogue):
    # In another process: closing a database's file here would drop SQLite's locks on it.
    files = [path for path in Path(catalogue).rglob("*") if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True).stdout  # a merge may delete some


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.fixture
def copy(catalogue, tmp_path):
    catalogue.wait_for_merges()
    catalogue.backup(tmp_path / "backup.zip")
    sightmark.Catalogue.restore(tmp_path / "backup.zip", tmp_path / "copy").close()
    return tmp_path / "copy"


def test_kills_lose_nothing_that_was_acknowledged(tmp_path):
    tally = kill_repeatedly(tmp_path, 5)
    assert tally["acknowledged"] > 5
    assert tally["lost"] == tally["wrong answers"] == tally["problems at the last check"] == 0


@pytest.mark.parametrize("limit", [10_000, 150_000, 400_000])
def test_a_failed_write_loses_nothing_and_a_rerun_finishes(tmp_path, limit):
    files = [pattern(tmp_path, seed) for seed in range(30)]
    with sightmark.Catalogue(tmp_path / "catalogue") as catalogue:
        catalogue.add(files[0])
    failed = subprocess.run(
        [*COMMAND, "add", tmp_path / "catalogue", *files],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert failed.returncode == 1
    assert "Traceback" not in failed.stderr
    with sightmark.Catalogue(tmp_path / "catalogue") as catalogue:
        assert ids_in(catalogue, files[0]) == ["pattern0"]
        assert catalogue.add(*files) == [file.stem for file in files]
        assert all(len(listed.images) == 1 for listed in catalogue.objects())
        assert catalogue.check().problems == []


def test_removal_leaves_no_byte_while_a_server_runs(empty, poster_files, tmp_path):
    secret = shutil.copy(poster_files["Coffee"], tmp_path / "secret-file.png")
    empty.add(poster_files["Cat"], poster_files["Astronaut"])
    before = set(sql(empty, "SELECT number FROM pictures"))
    empty.add(
        secret, object_id="secret-id", title="secret-old", description="secret-story " * 900,
        link="https://example.org/secret-link", fields={"owner": "secret-owner"},
    )  # fmt: skip
    empty.edit("secret-id", title="secret-title")
    empty.search(secret)
    empty.wait_for_merges()
    rows = sql(
        empty, "SELECT template, features, sha256 FROM pictures WHERE number > ?", *max(before)
    )
    template, features, sha256 = rows[0]
    signature = derive(secret.read_bytes(), None).entry.postings.signatures[0].tobytes()[2:]
    traces = [b"secret-", secret.read_bytes()[5000:5064], template[-99:-35], features[:64]]
    traces += [sha256.encode()]
    with sightmark.Client(empty) as client:
        assert client.recognize(secret)[0].id == "secret-id"
        assert all(trace in every_byte(empty) for trace in [*traces, signature])
        empty.remove("secret-id")
        assert [trace for trace in traces if trace in every_byte(empty)] == []
        empty.wait_for_merges()
        assert signature not in every_byte(empty)
        assert client.recognize(poster_files["Cat"])[0].id == "Cat"


def test_no_text_outlives_its_object_when_rows_have_moved_between_pages(tmp_path):
    random = np.random.default_rng(0)
    ids = [f"<{random.bytes(8).hex()}>" for _ in range(3000)]
    with contextlib.closing(Writer(tmp_path / "catalogue", create=True)) as writer:
        with writer.working() as scratch, changing(writer.database, scratch, "add") as change:
            for name in ids + random.permutation(ids).tolist():
                change.describe(name, {"description": name * random.integers(1, 40) ** 2})
        gone = set(random.permutation(ids)[:2000].tolist())
        writer.remove(sorted(gone))
        writer.database.empty_log()  # as removing a picture would
        left = set(re.findall(rb"<[0-9a-f]{16}>", every_byte(tmp_path / "catalogue")))
    assert left == {name.encode() for name in ids if name not in gone}


@pytest.mark.parametrize("damage", ["deleted", "cut short", "older version"])
def test_a_stale_index_is_rebuilt_on_opening(copy, poster_files, damage):
    (segment,) = (copy / "index").iterdir()
    if damage == "deleted":
        shutil.rmtree(copy / "index")
    elif damage == "cut short":
        os.truncate(segment, 500)
    else:
        sql(copy, "UPDATE versions SET version = 0 WHERE part = 'codebook'")
    with sightmark.Catalogue(copy) as reopened:
        assert ids_in(reopened, poster_files["Coffee"]) == ["Coffee"]
    assert not segment.exists()


@pytest.mark.parametrize("part", ["index", "features", "stray file"])
def test_check_mends_what_is_derived(copy, poster_files, part):
    (segment,) = (copy / "index").iterdir()
    if part == "index":
        overwrite(segment, 16, np.random.default_rng(0).bytes(segment.stat().st_size - 16))
    elif part == "features":
        sql(copy, "UPDATE pictures SET features = zeroblob(length(features))")
    else:
        (next((copy / "pictures").iterdir()) / "left-over").write_text("from a crash")
    with sightmark.Catalogue(copy) as catalogue:
        report = catalogue.check()
        assert (report.pictures, len(report.mended), report.problems) == (3, 1, [])
        assert [ids_in(catalogue, file) for file in poster_files.values()] == [
            [n] for n in poster_files
        ]
        assert catalogue.check().mended == []


def test_a_merge_does_not_pass_damage_on(copy, poster_files, tmp_path):
    (segment,) = (copy / "index").iterdir()
    overwrite(segment, 16, bytes(20_000))
    with sightmark.Catalogue(copy) as catalogue:
        catalogue.add(pattern(tmp_path, 0), pattern(tmp_path, 1))
        catalogue.wait_for_merges()
        assert [ids_in(catalogue, file) for file in poster_files.values()] == [
            [n] for n in poster_files
        ]


def test_a_lost_picture_is_named_spares_the_rest_and_can_be_added_again(copy, poster_files):
    ((sha256,),) = sql(copy, "SELECT sha256 FROM pictures WHERE name = 'Cat.png'")
    overwrite(copy / "pictures" / sha256[:2] / sha256, 0, b"junk")
    shutil.rmtree(copy / "index")
    checked = cli("check", copy)
    assert checked.returncode == 1
    assert "Cat.png (object 'Cat') is missing or damaged" in checked.stderr
    with sightmark.Catalogue(copy) as catalogue:
        assert ids_in(catalogue, poster_files["Coffee"]) == ["Coffee"]
        catalogue.add(poster_files["Cat"])
        assert ids_in(catalogue, poster_files["Cat"]) == ["Cat"]
        assert catalogue.check().problems == []


def test_a_damaged_database_is_reported(copy):
    overwrite(copy / "catalogue.sqlite", 4 * 4096, b"\xff" * 8 * 4096)
    with (
        pytest.raises(CatalogueError, match="restore a backup"),
        sightmark.Catalogue(copy) as opened,
    ):
        opened.check()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 99", "format 99"),
        ("UPDATE versions SET version = 99 WHERE part = 'extractor'", "extractor 99"),
        ("UPDATE versions SET version = 99 WHERE part = 'codebook'", "codebook 99"),
    ],
)
def test_a_newer_catalogue_is_refused(empty, statement, cause):
    sql(empty, statement)
    with pytest.raises(CatalogueError, match=f"{cause}.*upgrade sightmark"):
        sightmark.Catalogue(empty)


# Dies at the first call of a function: inside the migration's transaction, or in the rebuild.
DYING = """
import os, sys, sightmark
from sightmark_server.catalogue import originals, rows
setattr({}, lambda *_: os._exit(9))
sightmark.Catalogue(sys.argv[1]).check()
"""


@pytest.mark.parametrize("fatal", [None, "rows, 'put'", "originals, 'move_in'"])
def test_format_1_opens_whole_even_after_a_crash_in_its_migration(tmp_path, fatal):
    shutil.unpack_archive(FORMAT_1, old := tmp_path / "old")
    if fatal:
        assert subprocess.run([sys.executable, "-c", DYING.format(fatal), old]).returncode == 9
    with sightmark.Catalogue(old) as catalogue:
        assert [
            (o.id, o.title, o.kind, o.width_m, o.position, o.images) for o in catalogue.objects()
        ] == [
            ("pattern0", "pattern0", None, None, None, ("pattern0.png",)),
            ("vase", "Vase, côté", "solid", 0.3, (47.5, -8.25), ("pattern1.png", "pattern2.png")),
        ]
        found = [ids_in(catalogue, pattern(tmp_path, seed)) for seed in range(4)]
        assert found == [["pattern0"], ["vase"], ["vase"], []]
        assert catalogue.add(pattern(tmp_path, 3)) == ids_in(catalogue, pattern(tmp_path, 3))
        assert catalogue.check().problems == []


def test_backups_taken_during_changes_are_whole(empty, tmp_path):
    files = [pattern(tmp_path, seed) for seed in range(12)]
    empty.add(*files[:6])

    def churn():
        for old, new in zip(files[:6] * 2, files[6:] * 2, strict=True):
            empty.add(new, object_id=old.stem, replace=True)
            empty.add(old, replace=True)

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        for number in range(6):
            empty.backup(tmp_path / f"{number}.zip")
        churning.result()
    for number in range(6):
        with sightmark.Catalogue.restore(
            tmp_path / f"{number}.zip", tmp_path / str(number)
        ) as back:
            assert back.check().problems == []
            assert len(back.objects()) == 6
            for listed in back.objects():
                assert ids_in(back, tmp_path / listed.images[0]) == [listed.id]


def test_a_restore_overwrites_nothing_and_refuses_damage(copy, tmp_path):
    with pytest.raises(CatalogueError, match="not empty"):
        sightmark.Catalogue.restore(tmp_path / "backup.zip", copy)
    overwrite(tmp_path / "backup.zip", 3000, b"junk")
    with pytest.raises(CatalogueError, match="damaged"):
        sightmark.Catalogue.restore(tmp_path / "backup.zip", tmp_path / "new")
    assert list((tmp_path / "new").iterdir()) == []


def test_a_damaged_database_never_replaces_a_good_backup(copy, tmp_path):
    good = (tmp_path / "backup.zip").read_bytes()
    overwrite(copy / "catalogue.sqlite", 4 * 4096, b"\xff" * 4096)
    assert cli("backup", copy, tmp_path / "backup.zip").returncode == 1
    assert (tmp_path / "backup.zip").read_bytes() == good


def test_an_emptied_database_is_not_taken_for_a_new_catalogue(copy):
    os.truncate(copy / "catalogue.sqlite", 0)
    with pytest.raises(CatalogueError, match="restore a backup"):
        sightmark.Catalogue(copy)


def test_a_server_follows_a_restore_in_its_catalogues_place(copy, poster_files, tmp_path):
    (tmp_path / "link").symlink_to(copy)
    with sightmark.Client(copy) as client:
        assert cli("remove", copy, "Cat").returncode == 0
        assert ids_in(client, poster_files["Cat"]) == []
        shutil.rmtree(copy)
        copy.mkdir()
        with sightmark.Catalogue.restore(tmp_path / "backup.zip", tmp_path / "link") as back:
            back.remove("Coffee")  # the same revision as before, with other objects
        assert [ids_in(client, poster_files[name]) for name in ("Cat", "Coffee")] == [["Cat"], []]


ON_A_FULL_DISK = """
mount -t tmpfs -o size=8m none disk && "$@" add disk/c pattern0.png pattern1.png || exit 77
cat /dev/zero > disk/filler
"$@" add disk/c pattern2.png; "$@" backup disk/c saved.zip && "$@" remove disk/c pattern0
"$@" list disk/c
"""


def test_a_full_disk_still_allows_a_backup_and_a_removal(tmp_path):
    alone = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    (tmp_path / "disk").mkdir()
    for seed in range(3):
        pattern(tmp_path, seed)
    done = subprocess.run(
        [*alone, "sh", "-c", ON_A_FULL_DISK, "sh", *COMMAND],
        cwd=tmp_path, capture_output=True, text=True,
    )  # fmt: skip
    assert "disk/c: the disk is full" in done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["pattern1"]
