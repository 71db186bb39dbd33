import json
import re

import pytest

from helpers import cli
from sightmark_edge.traces import plots


def test_a_report_scores_two_runs_against_the_truth(trace, walk, endpoint, tmp_path):
    lines = (
        {
            "t_ns": walk[0].t_ns(n),
            "objects": [
                {**vars(t), "corners": (t.corners is not None and t.corners.tolist()) or None}
                for t in walk[0].truth(n)
            ],
        }
        for n in range(90)
    )
    (tmp_path / "truth.jsonl").write_text("\n".join(map(json.dumps, lines)))
    late = tmp_path / "<b>late.jsonl"
    cli("track", trace[0], "--server", endpoint, "--reply-delay-ms", 600, "--jsonl", late)
    late.write_text(late.read_text().replace('"title": "Astronaut"', '"title": "<script>"'))
    done = cli(
        "report",
        trace[0],
        late,
        "--truth",
        tmp_path / "truth.jsonl",
        "-o",
        tmp_path / "r.html",
        "--json",
    )
    first, second = json.loads(done.stdout)["runs"]
    assert first["within 5 px of the truth, %"] > second["within 5 px of the truth, %"] + 10
    assert first["median error, px"] < 0.5 and first["frames with a wrong label"] == 0
    assert first["median wait for one, ms"] == pytest.approx(167, abs=1)
    assert first["IMU samples a second"] == pytest.approx(200)
    page = (tmp_path / "r.html").read_text()
    for heading in ("State", "Error", "Difference", "Latency", "Sensor health", "Frames"):
        assert f"{heading}</h2>" in page
    assert not re.search(r"<script|<b>|https?:", page)


def test_a_plot_keeps_its_size_and_its_spikes():
    points = [(n / 30, 50 if n == 77_777 else 1) for n in range(108_000)]
    svg = plots.line_plot([points], 3600, "ms")
    assert len(svg) < 20_000 and "60 ms" in svg and "V28.0" in svg
