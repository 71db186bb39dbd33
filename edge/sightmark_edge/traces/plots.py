"""Plots against time as SVG, of a size that does not grow with the recording."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from sightmark_protocol.geometry import Array

_WIDTH, _LEFT, _RIGHT, _HEIGHT, _TOP = 900, 130, 16, 120, 8
_SPAN = _WIDTH - _LEFT - _RIGHT
_ROW = 22
RUN_COLOURS = ("#1f6feb", "#c9510c")

Points = Sequence[tuple[float, float]] | Array


def line_plot(
    series: Sequence[Points], seconds: float, unit: str, ticks: Sequence[float] = ()
) -> str:
    """A column of pixels shows the range of its values, so no spike is lost. `ticks` are in red."""
    arrays = [np.array(points, float).reshape(-1, 2) for points in series]
    arrays = [values[np.isfinite(values[:, 1])] for values in arrays]
    levels = _steps(max((values[:, 1].max(initial=0) for values in arrays), default=0), 3)
    parts = []
    for level in levels:
        y = _TOP + _HEIGHT * (1 - level / levels[-1])
        parts.append(f'<path class="grid" d="M{_LEFT} {y:.1f}h{_SPAN}"/>')
        parts.append(
            f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{level:g} {unit}</text>'
        )
    for values, colour in zip(arrays, RUN_COLOURS, strict=False):
        columns, heights = _x(values[:, 0], seconds).round(), values[:, 1].clip(0) / levels[-1]
        reach = (
            3 * max(np.median(np.diff(np.unique(columns))) if np.ptp(columns) else 0, 1)
            if len(columns)
            else 0
        )
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        ys = _TOP + _HEIGHT * (1 - heights)
        ends = (each.reduceat(ys, starts) for each in (np.maximum, np.minimum))
        path, last = [], -math.inf
        for x, low, high in zip(columns[starts], *ends, strict=True):
            path.append(f"{'L' if 0 < x - last <= reach else 'M'}{x:.0f} {low:.1f}V{high:.1f}")
            last = x
        parts.append(f'<path class="line" stroke="{colour}" d="{"".join(path[: 4 * _SPAN])}"/>')
    marks = "".join(f"M{x:.0f} {_TOP}v12" for x in np.unique(_x(np.array(ticks), seconds).round()))
    parts.append(f'<path class="line" stroke="#d1242f" d="{marks}"/>')
    return _framed(parts, _TOP + _HEIGHT, seconds)


def band_plot(
    rows: Mapping[str, Sequence[tuple[float, float, str]]],
    seconds: float,
    colours: Mapping[str, str],
) -> str:
    """A row holds spans: a start, an end and a state."""
    parts = []
    for number, (name, spans) in enumerate(rows.items()):
        top, short = _TOP + number * _ROW, name if len(name) <= 19 else name[:18] + "…"
        label = f"<title>{escape(name)}</title>{escape(short)}"
        parts.append(f'<text x="{_LEFT - 8}" y="{top + 13}" text-anchor="end">{label}</text>')
        parts.append(
            f'<rect class="ground" x="{_LEFT}" y="{top}" width="{_SPAN}" height="{_ROW - 5}"/>'
        )
        for state, colour in colours.items():
            is_on = np.zeros(_WIDTH + 2, int)
            for start, end in _x(np.array([s[:2] for s in spans if s[2] == state]), seconds).astype(
                int
            ):
                is_on[start : max(end, start + 1)] = 1
            edges = np.flatnonzero(np.diff(is_on)).reshape(-1, 2) + 1
            path = "".join(f"M{start} {top}H{end}v{_ROW - 5}H{start}z" for start, end in edges)
            parts.append(f'<path fill="{colour}" d="{path}"/>')
    return _framed(parts, _TOP + len(rows) * _ROW, seconds)


def _framed(parts: list[str], bottom: int, seconds: float) -> str:
    for at_s in _steps(seconds, 8):
        if at_s <= seconds:
            x = _x(np.array(at_s), seconds)
            parts.append(
                f'<text x="{x:.0f}" y="{bottom + 17}" text-anchor="middle">{at_s:g} s</text>'
            )
    return f'<svg role="img" viewBox="0 0 {_WIDTH} {bottom + 24}">{"".join(parts)}</svg>'


def _x(at_s: Array, seconds: float) -> Array:
    return _LEFT + _SPAN * np.clip(at_s / max(seconds, 1e-9), 0, 1)


def _steps(most: float, count: int) -> list[float]:
    """Round values from 0 to at least `most`."""
    rough = (most if most > 0 else 1) / count
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * n for n in range(math.ceil(rough * count / step - 1e-9) + 1)]
