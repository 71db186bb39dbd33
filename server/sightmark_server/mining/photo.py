"""What is known about a photo besides its pixels."""

import dataclasses
import hashlib
import unicodedata
from dataclasses import dataclass
from typing import Any

from sightmark_protocol.messages import Position


@dataclass(frozen=True)
class About:
    title: str = ""
    tags: tuple[str, ...] = ()
    author: str = ""  # who is credited
    uploader: str = ""  # the account that published it
    licence: str = ""
    licence_link: str = ""
    link: str = ""  # its page
    taken: str = ""  # ISO 8601, as far as it is known
    uploaded: str = ""
    latitude: float | None = None
    longitude: float | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "About":
        known = {
            field.name: fields[field.name]
            for field in dataclasses.fields(cls)
            if field.name in fields
        }
        return cls(**{**known, "tags": tuple(known.get("tags", ()))})

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in ("", None, ())}

    @property
    def position(self) -> Position | None:
        if self.latitude is None or self.longitude is None:
            return None
        return Position(self.latitude, self.longitude)

    @property
    def user(self) -> str:
        """Whose voice it counts as. One account may publish the photos of many authors."""
        return plain_name(self.author or self.uploader)

    @property
    def credit(self) -> str:
        return ", ".join(filter(None, (self.author or self.uploader, self.licence)))

    @property
    def people(self) -> set[bytes]:
        return {key_of_person(name) for name in (self.author, self.uploader) if name.strip()}


def plain_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def key_of_person(name: str) -> bytes:
    """It lets someone's photos be kept out, without keeping their name."""
    return hashlib.blake2b(plain_name(name).encode(errors="replace"), digest_size=16).digest()
