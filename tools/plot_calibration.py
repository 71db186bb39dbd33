"""Draw the calibration plot of docs/benchmarks.md:

sightmark bench confidence --data DATA --json | python tools/plot_calibration.py FILE.png
"""

import json
import sys

import cv2
import numpy as np

_SIDE, _MARGIN = 400, 70
_INK, _GRID, _BLUE = (40, 40, 40), (220, 220, 220), (180, 100, 30)


def place(x_percent: float, y_percent: float) -> tuple[int, int]:
    return round(_MARGIN + _SIDE * x_percent / 100), round(_MARGIN + _SIDE * (1 - y_percent / 100))


def main(path: str) -> None:
    (rows,) = (
        table["rows"] for table in map(json.loads, sys.stdin) if table["name"] == "calibration"
    )
    canvas = np.full((_SIDE + 2 * _MARGIN, _SIDE + 2 * _MARGIN + 40, 3), 255, np.uint8)

    def write(text: str, x: float, y: float, colour: tuple[int, int, int] = _INK) -> None:
        cv2.putText(
            canvas, text, place(x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA
        )

    for tick in range(0, 101, 20):
        cv2.line(canvas, place(tick, 0), place(tick, 100), _GRID)
        cv2.line(canvas, place(0, tick), place(100, tick), _GRID)
        write(str(tick), tick - 2, -6)
        write(str(tick), -9, tick - 1)
    cv2.line(canvas, place(0, 0), place(100, 100), _INK, 1, cv2.LINE_AA)
    write("mean confidence, %", 35, -13)
    write("right, % (each point is labelled with its number of candidates)", -9, 10 + 100)
    for number, row in enumerate(row for row in rows if row["candidates"]):
        x, y = row["mean confidence %"], row["right %"]
        cv2.circle(canvas, place(x, y), 5, _BLUE, cv2.FILLED, cv2.LINE_AA)
        write(f"{row['candidates']:,}", x + 2, y + (2 if number % 2 == 0 else -4), _BLUE)
    cv2.imwrite(path, canvas)


if __name__ == "__main__":
    main(*sys.argv[1:])
