import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from helpers import cli, photograph, unused_endpoint
from sightmark.bench.serving import serving


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_add_list_recognize_remove(tmp_path, posters, poster_files):
    folder = poster_files["Cat"].parent
    (tmp_path / "notes.txt").write_text("not a picture")
    added = cli("add", "cat", folder, "notes.txt", "--kind", "FLAT", cwd=tmp_path)
    assert added.returncode == 1
    assert "notes.txt: not a picture" in added.stderr
    assert cli("remove", "cat", "Astronaut", cwd=tmp_path).returncode == 0
    listed = lines(cli("list", "cat", "--json", cwd=tmp_path).stdout)
    assert [(o["id"], o["title"], o["kind"], o["images"]) for o in listed] == [
        ("Cat", "Cat", "flat", ["Cat.png"]),
        ("Coffee", "Coffee", "flat", ["Coffee.png"]),
    ]

    frame, truth = photograph({"Cat": posters["Cat"]}, size=(2400, 1800))
    cv2.imwrite(str(tmp_path / "photo.jpg"), frame)
    asked = cli(
        "recognize",
        "cat",
        "photo.jpg",
        "gone.jpg",
        poster_files["Astronaut"],
        "--json",
        cwd=tmp_path,
    )
    known, unknown = lines(asked.stdout)
    assert (asked.returncode, asked.stderr) == (1, "sightmark: gone.jpg: no such file\n")
    assert (known["image"], known["objects"][0]["id"], unknown["objects"]) == (
        "photo.jpg",
        "Cat",
        [],
    )
    np.testing.assert_allclose(known["objects"][0]["corners"], truth["Cat"], atol=2)


def test_track_gives_the_same_embedded_and_over_tcp(catalogue, clip, tmp_path):
    sequence, path = clip
    out = tmp_path / "out.mp4"
    embedded = cli("track", path, "--server", os.fspath(catalogue), "--json", "--video", out)
    with serving(catalogue) as served:
        assert (
            cli("track", path, "--server", served.endpoint, "--jsonl", tmp_path / "tcp").returncode
            == 0
        )
    results = lines(embedded.stdout)
    assert [r["objects"] for r in results] == [
        r["objects"] for r in lines((tmp_path / "tcp").read_text())
    ]
    assert list(results[-1])[:4] == ["frame", "t_ns", "track_ms", "objects"]
    (found,) = results[-1]["objects"]
    assert list(found) == ["track", "id", "title", "state", "corners", "bearing", "anchor", "pose"]
    corners = sequence.truth(29)[0].corners
    np.testing.assert_allclose(found["corners"], corners, atol=2)

    capture = cv2.VideoCapture(str(out))
    last = [capture.read()[1] for _ in range(30)][-1]
    x, y = corners[2:].mean(axis=0).round().astype(int)
    blue, green, red = last[y, x].astype(int)
    assert green > max(blue, red) + 40


def test_simulate_feeds_add_and_track(tmp_path):
    assert (
        cli("simulate", "sim", "--scenario", "calm", "--seconds", 0.5, cwd=tmp_path).returncode == 0
    )
    assert cli("add", "cat", "sim/references", cwd=tmp_path).returncode == 0
    last = lines(cli("track", "sim", "--server", "cat", "--json", cwd=tmp_path).stdout)[-1]
    truth = lines((tmp_path / "sim/truth.jsonl").read_text())[-1]
    assert last["t_ns"] == truth["t_ns"]
    found = {o["id"]: o["corners"] for o in last["objects"]}
    np.testing.assert_allclose(found["Astronaut"], truth["objects"][0]["corners"], atol=1)


def test_demo_writes_a_video_under_the_current_folder(tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert done.stdout == f"{tmp_path / 'sightmark-demo.mp4'}\n"
    assert cv2.VideoCapture(done.stdout.strip()).get(cv2.CAP_PROP_FRAME_COUNT) == 420
    assert all(title in done.stderr for title in ("Astronaut", "Coffee", "Cat"))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("add new gone.jpg", "gone.jpg: no such file"),
        ("add new notes.txt", "notes.txt: not a picture"),
        ("recognize {full} notes.txt", "notes.txt: not a picture"),
        ("recognize nowhere {picture}", "no catalogue at nowhere"),
        ("recognize catalogue {picture}", "is empty"),
        ("recognize {absent} {picture}", "no server answers"),
        ("recognize localhost:5577 {picture}", "write tcp://localhost:5577"),
        ("track gone.mp4 --server {full}", "gone.mp4: no such file"),
        ("track notes.txt --server {full}", "notes.txt: not a video"),
        ("track . --server {full}", "not a video or a sensor log"),
        ("track {clip} --server catalogue", "is empty"),
        ("track {clip} --server {absent}", "no server answers"),
        ("track {clip} --server {full} --video no/out.mp4", "there is no folder"),
        ("track {clip} --server {full} --jsonl no/out.jsonl", "No such file"),
        ("track {clip} --server {full} --video o\udce9.mp4", "not UTF-8"),
        ("recognize notes.txt catalogue", "the catalogue's folder comes first"),
        ("remove catalogue ghost", "no object has the id 'ghost'"),
        ("remove catalogue ghost --image a.png", "no object has the id 'ghost'"),
        ("edit catalogue ghost --title Boo", "no object has the id 'ghost'"),
        ("sync catalogue notes.txt", "no header row"),
        ("check nowhere", "no catalogue at nowhere"),
        ("backup catalogue notes.txt", "is not a backup"),
        ("restore notes.txt new", "not a sightmark backup"),
        ("serve nowhere", "no catalogue at nowhere"),
    ],
)
def test_a_failure_is_one_clear_line(tmp_path, empty, endpoint, clip, poster_files, command, cause):
    (tmp_path / "notes.txt").write_text("some words\n" * 300)
    names = {
        "full": endpoint,
        "absent": unused_endpoint(),
        "clip": clip[1],
        "picture": poster_files["Cat"],
    }
    failed = cli(*(word.format(**names) for word in command.split()), cwd=tmp_path)
    assert (failed.returncode, failed.stdout) == (1, "")
    (line,) = failed.stderr.splitlines()
    assert cause in line


def test_the_source_is_never_overwritten(endpoint, clip, tmp_path):
    copy = shutil.copy(clip[1], tmp_path)
    assert (
        cli("track", copy, "--server", endpoint, "--video", "./clip.mp4", cwd=tmp_path).returncode
        == 2
    )
    assert (tmp_path / "clip.mp4").read_bytes() == clip[1].read_bytes()


def test_help_loads_no_heavy_library():
    program = "import sys, sightmark.cli.main; print({'numpy', 'cv2', 'zmq'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
