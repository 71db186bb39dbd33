"""A log in one table: a CSV of any logger, a phone app's, or Gyroflow's .gcsv."""

import math
import re

import numpy as np

from sightmark_edge.events import MILLISECOND, SECOND
from sightmark_edge.sensors.driver import GRAVITY
from sightmark_edge.traces.importing.log import Log, Series
from sightmark_edge.traces.importing.tables import Table, number
from sightmark_protocol.errors import SourceError
from sightmark_protocol.geometry import Array

_KINDS = {  # the first that fits a heading, or else the file's name, counts
    "other": r"linear acc|gravity|quat|orient|euler|angle|bias|drift|covar|posit|absolute",
    "gyro": r"gyr|omega|angular|rate|rad\W*s|deg\W*s|°\W*s|dps|^[gw](_|_?[xyz]\b)",
    "magnetic": r"mag|[µμu]t\b|^m_?[xyz]\b",
    "acceleration": r"acc|m\W*s\W*[2²]|^a(_|_?[xyz]\b)",
}
_TIME = r"time|stamp|^t\b|^t_|second|^sec|millis|micros|^[mnu]s$|zeit|temps|tiempo"
_TIME_UNITS = {"ns|nano\\w*": 1, "[uµμ]s|micro\\w*": 1e3, "ms|milli\\w*": 1e6, "s|sec\\w*": 1e9}
_FASTEST_STEP_NS = 125_000  # 8 kHz; a thousand times slower is 8 Hz, so only one unit fits
_FASTEST_RATE = 35.0  # rad/s; past the range of common gyros


def read_table_log(table: Table) -> Log:
    if not table.first_row:
        raise SourceError(f"{table.file}: not a video or a sensor log: it has no rows of numbers")
    about = {cells[0].casefold(): cells[1] for cells in table.preamble if len(cells) > 1}
    is_gcsv = "tscale" in about or "gscale" in about
    if table.headings:
        time, triples = time_column(table), triples_in(table)
    else:
        time, triples = _unheaded(table)
    try:
        scales = {k: number(v) for k, v in about.items() if k.endswith(("scale", "readout_time"))}
    except ValueError:
        raise SourceError(f"{table.file}: a scale in its header is no number") from None
    unit_ns = scales.get("tscale", 1e-3) * SECOND if is_gcsv else None
    found = series_of(table, time, triples, unit_ns)
    log = Log(found.get("gyro"), found.get("acceleration"), found.get("magnetic"))
    if is_gcsv:
        return _as_gcsv(log, scales, about.get("orientation", "XYZ"))
    if log.gyro is not None:
        heading = table.headings[triples["gyro"][0]] if table.headings else ""
        is_in_degrees = re.search("deg|°|dps", heading) is not None
        log.is_rate_unit_known = (
            is_in_degrees or "rad" in heading or "seconds_elapsed" in table.headings
        )
        if not log.is_rate_unit_known and np.quantile(abs(log.gyro.values), 0.999) > _FASTEST_RATE:
            is_in_degrees = True
            log.notes.append("The rates are too high for rad/s, so they are read as deg/s.")
        log.gyro = log.gyro.scaled(math.radians(1) if is_in_degrees else 1)
    if log.acceleration is not None:
        strength = np.median(np.linalg.norm(log.acceleration.values, axis=1))
        log.acceleration = log.acceleration.scaled(GRAVITY if 0.8 < strength < 1.25 else 1)
    return log


def time_column(table: Table) -> int:
    for place, heading in enumerate(table.headings):
        if re.search(_TIME, heading):
            return place
    raise SourceError(f"{table.file}: no column is headed as the time; call it t or time")


def triples_in(table: Table, unnamed: str | None = None) -> dict[str, list[int]]:
    """The x, y and z columns of each sensor."""
    unnamed = unnamed or _kind(table.file.name.casefold().rpartition(".")[0], named=True) or "gyro"
    columns: dict[str, dict[str, int]] = {}
    for place, heading in enumerate(table.headings):
        bare = re.sub(r"[(\[].*|_(rad|deg|dps|m_?s|g$|ut$).*", "", heading).strip()
        if axis := re.search(r"(?<![a-z])([xyz])(?![a-z])|([xyz])$|^([xyz])(?=gyr|acc|mag)", bare):
            kind = _kind(heading) or (unnamed if len(bare) == 1 else "other")
            if unnamed == "other" and kind == "acceleration" and len(bare) == 1:
                kind = "other"
            columns.setdefault(kind, {}).setdefault(axis[axis.lastindex or 0], place)
    columns.pop("other", None)
    for kind, found in columns.items():
        if missing := set("xyz") - found.keys():
            raise SourceError(f"{table.file}: its {kind} has no column for {min(missing)}")
    return {kind: [found[axis] for axis in "xyz"] for kind, found in columns.items()}


def series_of(
    table: Table, time: int, triples: dict[str, list[int]], unit_ns: float | None = None
) -> dict[str, Series]:
    times, values = table.columns(time, [place for triple in triples.values() for place in triple])
    t_ns = in_nanoseconds(table, time, times, unit_ns)
    found = {}
    for number_, kind in enumerate(triples):
        part = values[:, 3 * number_ : 3 * number_ + 3]
        is_whole = np.isfinite(part).all(axis=1)
        kept, first = np.unique(t_ns[is_whole], return_index=True)
        if len(kept) < is_whole.sum() / 2:
            raise SourceError(f"{table.file}: most of its times repeat; were they saved rounded?")
        if len(kept):
            found[kind] = Series(kept, part[is_whole][first])
    return found


def in_nanoseconds(table: Table, column: int, times: Array, unit_ns: float | None = None) -> Array:
    heading = table.headings[column] if table.headings else ""
    if table.first_row[column][4:5] == "-":  # a date
        unit_ns = 1
    for names, scale in _TIME_UNITS.items():
        if unit_ns is None and re.search(rf"(?<![a-z])({names})(?![a-z])", heading):
            unit_ns = scale
    if unit_ns is None:
        step = np.median(np.diff(np.unique(times))) if np.ptp(times) else math.inf
        fitting = (unit for unit in _TIME_UNITS.values() if step * unit >= _FASTEST_STEP_NS)
        unit_ns = next(fitting, 1e9)
    if not abs(times).max() * float(unit_ns) < 2**62:
        raise SourceError(f"{table.file}: its times are too large for their unit")
    if times.dtype.kind == "i" and unit_ns == round(unit_ns):
        return times * round(unit_ns)
    return np.round(times * unit_ns).astype(np.int64)


def _kind(text: str, named: bool = False) -> str | None:
    text = text.replace("_", " ") if named else text
    return next((kind for kind, signs in _KINDS.items() if re.search(signs, text)), None)


def _unheaded(table: Table) -> tuple[int, dict[str, list[int]]]:
    """The time is the column that keeps rising; the accelerometer feels a steady gravity."""
    places = [place for place, cell in enumerate(table.first_row) if cell]
    unclear = SourceError(f"{table.file}: its columns are unclear; head them, as in t,gx,gy,gz")
    if len(places) not in (4, 7):
        raise unclear
    _, values = table.columns(places[0], places)
    steps = np.diff(values, axis=0)
    rising = (
        np.maximum((steps > 0).mean(axis=0), (steps < 0).mean(axis=0))
        if len(steps)
        else np.zeros(1)
    )
    time = 0 if rising[0] >= rising[-1] else len(places) - 1
    if rising[time] < 0.9:
        raise unclear
    rest = np.delete(np.arange(len(places)), time).reshape(-1, 3)
    triples = [[places[column] for column in triple] for triple in rest]
    if len(triples) == 1:
        return places[time], {_kind(table.file.name.casefold(), True) or "gyro": triples[0]}
    lengths = [np.linalg.norm(values[:, triple], axis=1) for triple in rest]
    spreads = [np.nanstd(length) / (np.nanmean(length) + 1e-9) for length in lengths]
    if min(spreads) > 0.6 * max(spreads):
        raise unclear
    steady = int(np.argmin(spreads))
    return places[time], {"gyro": triples[1 - steady], "acceleration": triples[steady]}


def _as_gcsv(log: Log, scales: dict[str, float], orientation: str) -> Log:
    if sorted(orientation.lower()) != list("xyz"):
        raise SourceError(f"the log's orientation {orientation!r} is not three axes, as in YxZ")
    axes = np.array(
        [np.eye(3)["xyz".index(c.lower())] * (1 if c.isupper() else -1) for c in orientation]
    )

    def turned(series: Series | None, scale: float) -> Series | None:
        return series and Series(series.t_ns, series.values @ axes.T * scale)

    return Log(
        turned(log.gyro, scales.get("gscale", 1)),
        turned(log.acceleration, scales.get("ascale", 1) * GRAVITY),
        turned(log.magnetic, scales.get("mscale", 1)),
        video_start_ns=0,
        readout_ns=round(max(scales.get("frame_readout_time", 0), 0) * MILLISECOND),
    )
