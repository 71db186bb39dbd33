import json
from pathlib import Path

import numpy as np
import pytest

from helpers import cli
from sightmark.bench import clips, tracking
from sightmark.bench.commands import run_python
from sightmark.bench.data import SearchQuery
from sightmark.bench.peers.pair_voting import PairVoting
from sightmark.bench.peers.trackers import LucasKanadeChain, OrbEachFrame
from sightmark.bench.search import average_precision
from sightmark.simulator.sequence import SequenceOptions
from sightmark_edge.events import Frame
from sightmark_edge.results import corner_distance


@pytest.fixture(scope="module")
def clip(posters):
    options = SequenceOptions(seconds=0.6)
    return clips.simulated("calm", "Astronaut", posters["Astronaut"], "calm", options)


@pytest.mark.parametrize("peer", [LucasKanadeChain, OrbEachFrame, PairVoting])
def test_the_tracking_peers_work(clip, peer):
    assert np.median(tracking.run_peer(clip, peer(clip.reference)).errors) < 3


def test_frames_before_the_first_reply_count_against_us(clip, endpoint):
    assert np.isinf(tracking.run_ours(clip, endpoint).errors[:4]).tolist() == [True] * 3 + [False]


def test_the_sift_fit_agrees_with_exact_truth(clip):
    frames = [event for event in clip.events if isinstance(event, Frame)][:3]
    for fit, truth in zip(clips.sift_fits(clip.reference, frames), clip.truth, strict=False):
        assert corner_distance(fit, truth) < 1


def test_average_precision_skips_junk_and_the_query():
    query = SearchQuery("set", Path("q"), None, frozenset("abc"), frozenset("j"))
    assert average_precision("qajxb", query) == pytest.approx((1 + 2 / 3) / 3)


@pytest.mark.slow
def test_recognition_bench_runs_without_data():
    tables = [
        json.loads(line) for line in cli("bench", "recognition", "--json").stdout.splitlines()
    ]
    rows = {row["method"]: row for row in tables[0]["rows"]}
    assert rows["sightmark"]["flat right %"] >= rows["SIFT + FLANN"]["flat right %"] > 50
    assert rows["sightmark"]["wrong labels"] == 0


def test_a_commands_peak_is_its_own_and_its_orphans():
    held = np.ones(300 * 10**6, np.uint8)
    hungry = "import time; time.sleep(0.3); held = bytearray(b'x') * 10**8"
    orphaning = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {hungry!r}])"
    assert run_python("-c", "pass").megabytes < 50 < held.size / 1e6
    assert 100 < run_python("-c", orphaning).megabytes < 150
