"""From evidence to the probability that a label is right."""

import math
from dataclasses import dataclass

from sightmark_protocol.messages import Kind
from sightmark_server.recognition.surface import Surface

ACCEPTED = 0.97  # below this, the answer is "unknown"
_ACCEPTED_LOG_ODDS = math.log(ACCEPTED / (1 - ACCEPTED))
_MAX_LOG_ODDS = 7.0
_MAX_CONTRADICTED = 0.25


@dataclass(frozen=True)
class Judgement:
    confidence: float
    kind: Kind  # the stated kind or, if there is none, the test that did better


def judge(stated: Kind | None, surface: Surface, spread: float, nearby: bool = False) -> Judgement:
    """`spread` counts the grid cells with matched features, over the object's best views."""
    support = spread + surface.matched / 4
    # Each term is in log odds, and reaches 3.5 where a label is given.
    flat = min(
        # Two silhouettes can agree over a third by chance, so a small share needs more support.
        (support - 8 - 20 * max(0.55 - surface.share, 0)) / 1.1,
        (surface.share - 0.25) / 0.028,
        (surface.matched - 3) / 1.7,
        (spread - 2) / 0.9,
    )
    if surface.is_crisp and surface.contradicted > _MAX_CONTRADICTED:
        flat = min(flat, 0.0)  # the same layout around another picture
    solid = min((support - 9) / 1.1, (spread - 4) / 1.1)
    if stated is None:
        # It may be a cover that shares only a logo or a photo, so this test is stricter.
        solid = min((support - 12) / 1.5, solid, flat if surface.is_crisp else solid)
    kind = stated or ("flat" if surface.share > 0.5 or flat >= solid else "solid")
    log_odds = {"flat": flat, "solid": solid, None: max(flat, solid)}[stated] + 0.5 * nearby
    return _judgement(log_odds, kind)


def judge_learned(spread: float, likeness: float, lead: float, agreeing: float) -> Judgement:
    """For a solid, from a model's cosine, its lead over other objects, and the share of patches
    that agree. Two different houses reach 0.8 and 0.11, so those alone need to be far higher."""
    with_features = min(spread - 4, spread + 30 * agreeing + 10 * (likeness - 0.5) - 9)
    alone = min(30 * (agreeing - 0.25), 20 * (likeness - 0.75), 20 * (lead - 0.15))
    return _judgement(_ACCEPTED_LOG_ODDS + min(max(with_features, alone), 1.5), "solid")


def _judgement(log_odds: float, kind: Kind) -> Judgement:
    # Wrong candidates vastly outnumber right ones just below the bar, so the odds fall fast there.
    log_odds -= 0.9 * max(_ACCEPTED_LOG_ODDS - log_odds, 0)
    return Judgement(1 / (1 + math.exp(-min(log_odds, _MAX_LOG_ODDS))), kind)
