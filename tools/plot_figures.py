"""Draw the plots of docs/benchmarks.md, for those of their suites that were run:

sightmark bench photos frames confidence --data DATA --json | python tools/plot_figures.py docs
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_Rows = list[dict[str, Any]]
_OURS, _PEER, _FLOOR = "#1f6feb", "#c9510c", "#8c959f"


def sizes(photos: _Rows, frames: _Rows) -> Figure:
    figure = Figure((10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    photo_lines = {
        "SIFT + FLANN": ("SIFT + FLANN", _PEER),
        "ZeroMQ": ("sightmark, over ZeroMQ", _OURS),
        "decoding": ("decoding alone", _FLOOR),
    }
    frame_lines = {
        "chain": ("Lucas-Kanade chain, BGR", _PEER),
        "BGR": ("sightmark, BGR", _OURS),
        "grey": ("sightmark, grey", "#54aeff"),
    }
    for axes, title, rows, lines in (
        (left, "Recognising a photo", photos, photo_lines),
        (right, "Tracking a frame", frames, frame_lines),
    ):
        rows = sorted(rows, key=lambda row: int(row["size"].split()[0]))
        names = [row["size"] for row in rows]
        for column, (label, colour) in lines.items():
            axes.plot(names, [row[column] for row in rows], "o-", color=colour, label=label)
        axes.set(title=title, ylabel="median milliseconds", ylim=0)
        axes.tick_params(labelsize=9)
        axes.legend(frameon=False)
    return figure


def calibration(rows: _Rows) -> Figure:
    figure = Figure((4.8, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color=_FLOOR, linewidth=1)
    for number, row in enumerate(row for row in rows if row["candidates"]):
        place = row["mean confidence %"], row["right %"]
        axes.plot(*place, "o", color=_OURS)
        offset = 0, -15 if number % 2 else 7
        axes.annotate(
            f"{row['candidates']:,}", place, offset, textcoords="offset points", ha="center"
        )
    axes.set(xlabel="mean confidence, %", ylabel="right, %", title="Candidates, and how many")
    axes.margins(0.09)
    return figure


def main(folder: str) -> None:
    tables = {table["name"]: table["rows"] for table in map(json.loads, sys.stdin)}
    if "photos: recognize" in tables and "frames: sizes" in tables:
        figure = sizes(tables["photos: recognize"], tables["frames: sizes"])
        figure.savefig(Path(folder, "sizes.png"))
    if "calibration" in tables:
        calibration(tables["calibration"]).savefig(Path(folder, "calibration.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
