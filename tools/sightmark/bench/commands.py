"""A command's time and memory."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sightmark_protocol.errors import SightmarkError

# A child's peak starts at its parent's size, so a small process stands between. It also adopts
# the processes that the command leaves to end by themselves (PR_SET_CHILD_SUBREAPER).
_GO_BETWEEN = """import contextlib, ctypes, os, resource, subprocess, sys, time
ctypes.CDLL(None).prctl(36, 1)
started = time.perf_counter()
status = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - started
with contextlib.suppress(ChildProcessError):
    while os.wait(): pass
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)"""


@dataclass(frozen=True)
class Ran:
    seconds: float
    megabytes: int  # the peak of its largest process
    stdout: str

    def lines(self) -> list[Any]:
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_python(*arguments: object, **variables: str) -> Ran:
    environment: Mapping[str, str] = {
        # An installed package has its bytecode on disk.
        **{name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
        **variables,
    }
    command = [sys.executable, "-S", "-c", _GO_BETWEEN, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    *said, measured = done.stderr.splitlines()
    if done.returncode:
        raise SightmarkError(f"{' '.join(map(str, arguments))} failed: {' '.join(said[-3:])}")
    seconds, kilobytes = measured.split()
    return Ran(float(seconds), round(int(kilobytes) * 1024 / 1e6), done.stdout)


def run_command(*arguments: object, **variables: str) -> Ran:
    return run_python("-m", "sightmark", *arguments, **variables)
