"""Reading the manual's examples, and running a page's as its reader would."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from helpers import unused_endpoint

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
# Each becomes a free port, so that no example meets a server that is not its own.
PORT = re.compile(r"\b(?:55[5-8]\d|8080|8786|9577)\b")

_PRELUDE = """set -eo pipefail
# Until a port listens, or a command in the background has failed.
await() { until (: </dev/tcp/127.0.0.1/$1) 2>/dev/null; do [ ! -e .failed ]; sleep 0.1; done; }
"""
_CAMERA = """import time, cv2
class Camera:
    def __init__(self, _, open=cv2.VideoCapture):
        self.clip = open("clip.mp4")
    def read(self):
        time.sleep(0.1)
        return self.clip.read()
cv2.VideoCapture = Camera
"""


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    notes: tuple[tuple[str, str], ...]
    text: str

    def noted(self, name):
        return [value for key, value in self.notes if key == name]

    @property
    def is_run(self):
        return self.language in ("sh", "python") and not self.noted("needs")

    @property
    def commands(self):
        """Of a shell block: its lines, without comments."""
        lines = (
            re.sub(r"(^|\s+)#.*", "", line) for line in self.text.replace("\\\n", "").split("\n")
        )
        return [line for line in lines if line]


def blocks_of(page):
    text, blocks = page.read_text(), []
    for match in FENCE.finditer(text):
        language, *words = shlex.split(match[1]) or [""]
        if page.name == "benchmarks.md":
            words.append("needs=hours")
        notes = tuple(word.partition("=")[::2] for word in words)
        blocks.append(Block(text.count("\n", 0, match.start()) + 1, language, notes, match[2]))
    return blocks


def run_page(page, folder, timeout_s=180):
    """One shell runs all its blocks, so that what they export or start lasts to the page's end."""
    blocks = [block for block in blocks_of(page) if block.is_run or block.noted("file")]
    (folder / ".script").write_text(_script(blocks, folder))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (folder / ".log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", ".script"], cwd=folder, env={**os.environ, "PATH": path, "no_proxy": "*"},
            stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
        )  # fmt: skip
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(timeout_s)
        has_failed = shell.returncode != 0 or (folder / ".failed").exists()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)
        shell.wait()
    said = {
        block: output.read_text()
        for block in blocks
        if (output := folder / f".{block.line}.out").exists()
    }
    story = "".join(f"--- {page.name}:{block.line}\n{text}" for block, text in said.items())
    assert not has_failed, f"an example failed:\n{story}{(folder / '.log').read_text()}"
    for block in blocks:
        for wanted in block.noted("prints"):
            assert wanted in said[block], f"line {block.line} did not print {wanted!r}:\n{story}"


def _script(blocks, folder):
    ports, named, lines = {}, set(), [_PRELUDE]

    def moved(text):
        return PORT.sub(lambda m: ports.setdefault(m[0], unused_endpoint().split(":")[-1]), text)

    for block in blocks:
        saved = folder / f".{block.line}.{block.language}"
        saved.write_text(_CAMERA * ("VideoCapture(0)" in block.text) + moved(block.text))
        lines.append(f"exec >.{block.line}.out 2>&1")
        if block.noted("file"):
            lines.append(f"cp {saved.name} {block.noted('file')[0]}")
        elif block.language == "python":
            lines.append(f"python {saved.name}")
        else:
            for command in block.commands:
                new = set(PORT.findall(command)) - named
                named |= new
                if command.endswith("&"):
                    lines.append(f"{{ {moved(command[:-1])} || touch .failed; }} &")
                    lines += [f"await {ports[port]}" for port in new]
                else:
                    lines.append(moved(command))
    return "\n".join(lines)
