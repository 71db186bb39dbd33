"""What a benchmark reports."""

from dataclasses import dataclass

Row = dict[str, str | int | float | None]


@dataclass(frozen=True)
class Table:
    name: str
    method: str  # what was run on what, in a sentence
    rows: list[Row]


def percent(part: float, whole: float) -> float | None:
    return round(100 * float(part) / whole, 1) if whole else None
