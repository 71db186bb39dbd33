"""What a photo service has to do."""

from dataclasses import dataclass, field
from typing import Protocol

from sightmark_server.mining.crawling.area import Tile
from sightmark_server.mining.crawling.web import Web
from sightmark_server.mining.photo import About


@dataclass(frozen=True)
class Listed:
    id: str  # letters, digits and hyphens, starting with the service's name
    address: str  # of a copy about 1,000 pixels wide
    about: About
    fingerprint: str | None = None  # of the original, if the service has one


@dataclass
class Survey:
    photos: list[Listed] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)  # that are still to be surveyed
    unreachable: str | None = None  # what of this tile the service will not list


class PhotoService(Protocol):
    web: Web

    def survey(self, tile: Tile) -> Survey: ...

    def search(self, words: str, count: int) -> list[Listed]: ...
