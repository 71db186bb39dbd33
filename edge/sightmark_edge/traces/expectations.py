"""What should be seen in a trace, and whether it is."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sightmark_edge import settings_files
from sightmark_edge.events import SECOND
from sightmark_edge.results import FrameResult, corner_distance
from sightmark_edge.settings_files import require
from sightmark_protocol.errors import SettingsError
from sightmark_protocol.messages import Corners

_NEAR_S = 0.25  # how far the frame for `at_s` may be from it


@dataclass(frozen=True)
class Expectation:
    id: str | None = None
    none: bool = False  # nothing is labelled
    from_s: float = 0.0
    to_s: float = math.inf
    at_s: float | None = None  # in place of those: the one frame nearest to this
    corners: Corners | None = None
    within_px: float = 5.0
    share: float = 1.0  # of the frames, in which it has to hold
    others: bool = False  # whether objects that no expectation names may show as well

    def __post_init__(self) -> None:
        require((self.id is None) == self.none, "id or `none = true` is needed, but not both")
        require(self.corners is None or self.id, "corners need an id")
        require(self.from_s <= self.to_s, "from_s must not be after to_s")
        is_span = self.from_s != 0 or self.to_s != math.inf
        require(self.at_s is None or not is_span, "at_s cannot go with from_s or to_s")
        require(0 < self.share <= 1, "share must be above 0 and at most 1")
        require(self.within_px > 0, "within_px must be positive")

    def __str__(self) -> str:
        end = "the end" if self.to_s == math.inf else f"{self.to_s:g} s"
        when = f"from {self.from_s:g} s to {end}" if self.at_s is None else f"at {self.at_s:g} s"
        where = f" within {self.within_px:g} px" if self.corners else ""
        return f"{'nothing' if self.none else repr(self.id)}{where} {when}"


@dataclass(frozen=True)
class _File:
    expect: tuple[Expectation, ...]


@dataclass
class Verdict:
    expectation: Expectation
    frames: int = 0
    faults: Counter[str] = field(default_factory=Counter)  # frames, by what was wrong
    first_fault_s: float | None = None

    @property
    def is_met(self) -> bool:
        right = self.frames - self.faults.total()
        return self.frames > 0 and right >= self.expectation.share * self.frames - 1e-9

    def __str__(self) -> str:
        if not self.frames:
            return f"{self.expectation}: the trace has no frame there to check"
        faults = "".join(f"; {fault} in {count}" for fault, count in self.faults.most_common(3))
        first = "" if self.first_fault_s is None else f"; first at {self.first_fault_s:.2f} s"
        right = self.frames - self.faults.total()
        return f"{self.expectation}: right in {right} of {self.frames} frames{faults}{first}"


def read_expectations(path: Path) -> tuple[Expectation, ...]:
    table = settings_files.read_toml(path)
    try:
        if not table.get("expect", table):
            raise SettingsError("it has no [[expect]] yet; write what should be seen")
        return settings_files.fill(_File, table, "", path.parent).expect
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None


def starter(seconds: float, seen: Mapping[str, int]) -> str:
    """A file to fill in. It expects nothing yet, so a check fails until it is edited."""
    found = ", ".join(json.dumps(name) for name in seen) or "nothing"
    return f"""# What should be seen in the trace of the same name. Its run saw {found}.
# Seconds count from its first frame. Remove the # from what you need.

# [[expect]]
# id = {json.dumps(next(iter(seen), "my-object"))}    # or: none = true
# from_s = 0.0
# to_s = {seconds:.1f}
# share = 1.0    # of the frames
# others = true    # other objects may be labelled too

# [[expect]]
# id = {json.dumps(next(iter(seen), "my-object"))}
# at_s = {seconds / 2:.1f}
# corners = [[10, 10], [200, 10], [200, 300], [10, 300]]
# within_px = 5
"""


def judge(
    expectations: Sequence[Expectation], results: Iterable[FrameResult], is_asking: bool
) -> list[Verdict]:
    """If a server `is_asking`, the frames before its first reply are not judged."""
    run = list(results)
    timed = [((r.t_ns - run[0].t_ns) / SECOND, r) for r in run if r.replies or not is_asking]
    spans = [_frames_of(each, timed) for each in expectations]
    verdicts = [Verdict(each) for each in expectations]
    for place, (seconds, result) in enumerate(timed):
        here = [verdict for verdict, span in zip(verdicts, spans, strict=True) if place in span]
        named = {verdict.expectation.id for verdict in here}
        for verdict in here:
            verdict.frames += 1
            if fault := _fault(verdict.expectation, result, named):
                verdict.faults[fault] += 1
                if verdict.first_fault_s is None:
                    verdict.first_fault_s = seconds
    return verdicts


def _frames_of(expected: Expectation, timed: list[tuple[float, FrameResult]]) -> set[int]:
    if expected.at_s is None:
        return {n for n, (s, _) in enumerate(timed) if expected.from_s <= s <= expected.to_s}
    apart = [(abs(seconds - expected.at_s), n) for n, (seconds, _) in enumerate(timed)]
    return {n for distance, n in sorted(apart)[:1] if distance <= _NEAR_S}


def _fault(expected: Expectation, result: FrameResult, named: set[str | None]) -> str | None:
    shown = [found for found in result.objects if found.state != "offscreen"]
    own = [found for found in shown if found.id == expected.id]
    for found in shown:
        if expected.none or not (found.id in named or expected.others):
            return f"saw {found.id!r}" + ("" if expected.none else " too" if own else " instead")
    if not (own or expected.none):
        return "missed"
    if expected.corners is not None:
        distance = min(corner_distance(found.corners, expected.corners) for found in own)
        if distance > expected.within_px:
            return "misplaced" if expected.at_s is None else f"{distance:.1f} px off"
    return None
