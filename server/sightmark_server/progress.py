"""Letting a caller show how far long work has come."""

from collections.abc import Callable, Iterable
from typing import Any

Watcher = Callable[[Iterable[Any], int], Iterable[Any]]  # gets the steps and their number
StageWatcher = Callable[[Iterable[Any], str, int], Iterable[Any]]  # and their label, between those


def unwatched(steps: Iterable[Any], *_: object) -> Iterable[Any]:
    return steps
