import ast
import csv
import json
import re
import shlex
import shutil
import tomllib

import cv2
import numpy as np
import pytest
import typer

import sightmark
from helpers import film, photograph
from manual import FENCE, PAGES, PORT, ROOT, blocks_of, run_page
from sightmark.cli.main import app
from sightmark.simulator import town
from sightmark_edge.display.video_writer import VideoWriter

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
OTHER_PROGRAMS_OPTIONS = {
    *("--uart", "--root"),  # install-pi.sh
    *("--name", "--memory-limit", "--protocol", "--dashboard-address"),  # Dask
    "--kill-whom",  # systemctl
}


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    def is_sound(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https://)([^)]+)\)", prose(page))
    return [link for link in links if not is_sound(link)]


def commands(group=None, path=()):
    """Every command of the real parser, by its words."""
    group = group or typer.main.get_command(app)
    context = typer.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if hasattr(command, "list_commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def parse(line):
    """Raises unless each call of sightmark in it is sound. Nothing is run."""
    for call in re.findall(r"(?:^|\s)sightmark (?!sightmark)([^|&<>;]*)", line):
        words = tuple(shlex.split(call))
        ((path, command),) = ((p, c) for p, c in commands() if words[: len(p)] == p)
        command.make_context(path[-1], list(words[len(path) :]))


@each_page
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_lists_every_page_and_the_source_names_no_other():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert set(re.findall(r"docs/\w+\.md", PAGES[0].read_text())) == pages
    for folder in ("protocol", "edge", "server", "tools", "firmware-config"):
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".py", ".toml", ".sh", ".txt", ".service"):
                assert set(re.findall(r"docs/\w+\.md", file.read_text())) <= pages, file


@each_page
def test_blocks_parse_even_if_they_cannot_run_here(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for block in blocks_of(page):
        assert {key for key, _ in block.notes} <= {"needs", "prints", "file"}
        assert block.language in ("", "sh", "python", "json", "toml", "csv", "yaml")
        if block.language == "sh":
            for line in block.commands:
                parse(line)
                assert set(re.findall(r"^make (\S+)", line)) <= set(targets)
                assert all((ROOT / f).exists() for f in re.findall(r"firmware-config/\S+", line))
        elif block.language == "csv":
            assert len({len(row) for row in csv.reader(block.text.splitlines())}) == 1
        elif read := {"python": ast.parse, "json": json.loads, "toml": tomllib.loads}.get(
            block.language
        ):
            read(block.text)


@each_page
def test_blocks_that_run_stay_on_loopback(page):
    for block in blocks_of(page):
        if block.is_run or block.noted("file"):
            for line in block.commands:
                for host, port in re.findall(r"://([^:/\s]+):?(\d*)", line):
                    assert host == "127.0.0.1" and PORT.fullmatch(port), line
                assert not re.search(r"crawl|--expand|--wikipedia|prepare|pip |0\.0\.0\.0", line)
                assert "sightmark serve" not in line or "--bind" in line


def test_the_options_and_names_in_the_manual_exist_and_no_command_is_left_out():
    text = "".join(page.read_text() for page in PAGES)
    spans = " ".join(re.findall(r"`([^`]+)`", "".join(map(prose, PAGES))))
    known = {"--help", *OTHER_PROGRAMS_OPTIONS}
    for path, command in commands():
        known |= {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert re.search(rf"(`|sightmark ){' '.join(path)}\b", text), path
    assert set(re.findall(r"--[a-z][\w-]*", spans)) <= known
    assert set(re.findall(r"\bsightmark\.(\w+)\(", text)) <= set(sightmark.__all__)
    assert [name for name in sightmark.__all__ if not re.search(rf"\b{name}\b", text)] == []


@pytest.mark.parametrize(
    "line", ["sightmark ad x y", "sudo sightmark add x y --titel z", "sightmark keys add x &"]
)
def test_a_wrong_call_is_noticed(line):
    with pytest.raises(Exception, match=r"No such option|Missing|not enough values"):
        parse(line)


def test_a_broken_link_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text("# It's `here`\n[a](#its-here) [b](a.md#no) [c](c.md)")
    assert broken_links(page) == ["a.md#no", "c.md"]


@pytest.mark.parametrize(
    "block",
    [
        "sh\nfalse\ntrue",
        "sh\nfalse | cat",
        "sh\nfalse 5577 &",
        "sh\nsleep 60",
        "sh prints=yes\necho no",
        "python\nraise SystemExit(1)",
    ],
)
def test_a_broken_example_is_noticed(block, tmp_path):
    (page := tmp_path / "a.md").write_text(f"```{block}\n```\n```sh\ntrue\n```\n")
    with pytest.raises(AssertionError, match=r"an example failed|did not print"):
        run_page(page, tmp_path, timeout_s=1)


@pytest.fixture(scope="module")
def readers_files(posters, tmp_path_factory):
    """What the examples take their reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    cover = {"cover": posters["Astronaut"]}
    outline = np.float32([[412, 233], [1650, 310], [1622, 1290], [395, 1350]])
    wall_from_cover = cv2.getPerspectiveTransform(
        np.float32([[0, 0], [512, 0], [512, 512], [0, 512]]), outline
    )
    pictures = {
        "cover.jpg": posters["Astronaut"],
        "photo.jpg": photograph(cover)[0],
        "wall.jpg": cv2.warpPerspective(posters["Astronaut"], wall_from_cover, (2000, 1500)),
        "photos/Coffee.jpg": posters["Coffee"],
        "photos/Cat.jpg": posters["Cat"],
        "scans/0412.tif": posters["Coffee"],
        "lion-front.jpg": posters["Cat"],
        "lion-side.jpg": posters["Cat"][:, ::-1],
    }
    for name in ("photos", "scans", "town", "holiday"):
        (folder / name).mkdir()
    for name, picture in pictures.items():
        cv2.imwrite(str(folder / name), picture)
    for name, each, seed in (("town", 4, 0), ("holiday", 1, 1)):
        for number, snapshot in enumerate(town.visit({"Coffee": posters["Coffee"]}, each, 0, seed)):
            (folder / name / f"{number}.jpg").write_bytes(snapshot.jpeg)
    sequence, writer = film(cover), VideoWriter(folder / "clip.mp4", 30)
    for number in range(sequence.frame_count):
        writer.write(sequence.frame(number).pixels)
    writer.close()
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(b.is_run for b in blocks_of(p))], ids=lambda page: page.name
)
def test_the_examples_run(page, readers_files, tmp_path):
    run_page(page, shutil.copytree(readers_files, tmp_path / "page"))
