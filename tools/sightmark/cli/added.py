"""Telling the user what became of each picture that was added."""

import dataclasses
from collections import Counter
from typing import TYPE_CHECKING

from sightmark.cli import output

if TYPE_CHECKING:
    from sightmark_server.catalogue.examining import AddResult


class AddedReport:
    """`is_brief` leaves out the pictures about which there is only good to say."""

    def __init__(self, as_json: bool, is_brief: bool) -> None:
        self._as_json, self._is_brief = as_json, is_brief
        self.tally: Counter[str] = Counter()

    def show(self, result: "AddResult") -> None:
        self.tally[result.status] += 1
        if result.status == "failed":
            output.complain(result.problem)
        if self._as_json:
            fields = dataclasses.asdict(result)
            path = fields.pop("path")
            output.show_json({"image": path and str(path), **fields})
            return
        for name, rating in (("recognition", result.recognition), ("tracking", result.tracking)):
            if rating and not (self._is_brief and rating.grade == "good"):
                output.note(f"{result.path}: {name} {rating.grade}: {rating.reason}")
        if result.duplicates:
            output.note(f"{result.path}: duplicate of {', '.join(result.duplicates)}")
        if result.look_alikes:
            output.note(f"{result.path}: looks like {', '.join(result.look_alikes)}")

    def summarise(self, catalogue: str) -> None:
        added, unchanged = self.tally["added"], self.tally["unchanged"]
        if added or unchanged:
            already = f"; {unchanged:,} already there" if unchanged else ""
            output.note(f"Added {output.counted(added, 'picture')} to {catalogue}{already}.")
