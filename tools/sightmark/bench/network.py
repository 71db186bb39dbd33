"""A live session whose server dies, or whose link fails. It needs root, iproute2 and nftables.

Device and server each get a network namespace. Run as a program, this is the device.
"""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from sightmark import sample_photos
from sightmark.bench.machine import timed
from sightmark.bench.serving import serving
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.process import tune_process
from sightmark.session import Session
from sightmark.simulator import scene, script, sequence
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.keys import Keyring

_ENDPOINT = "tcp://10.77.0.1:5577"
_FAULT_S, _CALM_S = 30.0, 4.0
_Frame = tuple[float, float, bool, int]  # when; its milliseconds; whether held; answers so far


def run(_: Path | None) -> Iterator[Table]:
    yield Table(
        "network",
        "A session tracks a swaying poster at 30 frames a second over an encrypted link between "
        "two network namespaces. Loss is in both directions.",
        faults(_FAULT_S),
    )


def faults(seconds: float, chosen: slice = slice(None)) -> list[Row]:
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cv2.imwrite(str(scratch / "poster.png"), sample_photos.posters()["Coffee"])
        with Catalogue(folder := scratch / "catalogue") as catalogue:
            catalogue.add(scratch / "poster.png")
        code = Keyring(folder).add("device", "query").code
        at_server, at_device = stack.enter_context(_two_hosts())
        served = stack.enter_context(serving(folder, bind=_ENDPOINT, prefix=at_server))
        command = [*at_device, sys.executable, "-m", __name__, code]
        device = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        assert device.stdout is not None
        frames: list[_Frame] = []
        reader = threading.Thread(target=frames.extend, args=(map(json.loads, device.stdout),))
        reader.start()
        stack.callback(reader.join)
        stack.callback(device.kill)
        while device.poll() is None and not (frames and frames[-1][3]):
            time.sleep(0.1)

        def restart() -> None:
            served.process.kill()
            time.sleep(seconds / 6)
            stack.enter_context(serving(folder, bind=_ENDPOINT, prefix=at_server))

        def drop(share: int) -> None:
            rule = f"numgen random mod 100 < {share} drop" if share < 100 else "drop"
            table = (
                f"table ip fault {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
            )
            for rules, wait_s in ((table, seconds), ("flush ruleset", 0)):
                for host in (at_server, at_device):
                    _run(*host, "nft", rules)
                time.sleep(wait_s)

        cases: dict[str, Callable[[], None]] = {
            "none": lambda: time.sleep(seconds / 3),
            "server killed, then restarted": restart,
            f"link cut for {seconds:.0f} s": lambda: drop(100),
            f"20% loss for {seconds:.0f} s": lambda: drop(20),
        }
        rows = []
        for name, fault in list(cases.items())[chosen]:
            began = time.monotonic()
            fault()
            ended = time.monotonic()
            time.sleep(_CALM_S)
            rows.append({"fault": name, **_figures(list(frames), began, ended)})
        return rows


def _figures(frames: list[_Frame], began: float, ended: float) -> Row:
    answers = [now[0] for then, now in itertools.pairwise(frames) if now[3] > then[3]]
    during = [began, *(at for at in answers if began < at < ended), ended]
    since = [frame for frame in frames if frame[0] > began]
    return {
        "answers meanwhile": len(during) - 2,
        "longest gap s": round(float(np.diff(during).max()), 1),
        "first answer after s": next((round(at - ended, 2) for at in answers if at > ended), None),
        "slowest frame ms": round(max(frame[1] for frame in since), 1),
        "frames held %": percent(sum(frame[2] for frame in since), len(since)),
    }


@contextlib.contextmanager
def _two_hosts() -> Iterator[list[list[str]]]:
    """For each, the words that run a command there."""
    names = [f"sightmark-{os.getpid()}-{side}" for side in ("server", "device")]
    with contextlib.ExitStack() as stack:
        for name in names:
            _run("ip", "netns", "add", name)
            stack.callback(_run, "ip", "netns", "delete", name)
        _run(
            "ip",
            "-n",
            names[0],
            "link",
            "add",
            "wire",
            "type",
            "veth",
            "peer",
            "name",
            "wire",
            "netns",
            names[1],
        )
        for number, name in enumerate(names, 1):
            _run("ip", "-n", name, "address", "add", f"10.77.0.{number}/24", "dev", "wire")
            # Otherwise whole bursts would travel, and be lost, as one packet.
            _run("ip", "-n", name, "link", "set", "wire", "up", "gso_max_segs", "1")
        yield [["ip", "netns", "exec", name] for name in names]


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SightmarkError(f"this needs root, iproute2 and nftables: {done.stderr.strip()}")


def _track(code: str) -> None:
    tune_process()
    world = scene.gallery({"poster": sample_photos.posters()["Coffee"]}, 0)
    film = sequence.Sequence(world, script.SCRIPTS["calm"], sequence.SequenceOptions(seconds=2))
    frames = [film.frame(number).pixels for number in range(film.frame_count)]
    random = np.random.default_rng(0)
    with Session(_ENDPOINT, key=code) as session:
        for frame in itertools.cycle(frames + frames[::-1]):
            shown = frame.copy()
            shown[:100, :100] = random.integers(256)  # something new, so that requests go on
            result, ms = timed(session.track, shown)
            is_held = any(found.state == "visual" for found in result.objects)
            print(json.dumps([time.monotonic(), ms, is_held, result.replies]), flush=True)
            time.sleep(max(1 / 30 - ms / 1000, 0))


if __name__ == "__main__":
    _track(*sys.argv[1:])
