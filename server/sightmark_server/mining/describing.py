"""A mined object's details, and keeping them from replacing the user's."""

import json
import math
import re
import sqlite3
import statistics
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, cast

from sightmark_protocol import limits
from sightmark_protocol.messages import Position
from sightmark_server.catalogue.additions import Details, checked_details
from sightmark_server.mining.labels import Labels
from sightmark_server.mining.photo import About

_WIKIPEDIA_CREDIT = "text: Wikipedia, CC BY-SA 4.0"
_MAX_SLUG = 40


def new_id(labels: Labels, sha256: str, length: int) -> str:
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", "".join(labels.names[:1])).casefold())
    return f"{'-'.join(words)[:_MAX_SLUG].strip('-') or 'object'}-{sha256[:length]}"


def described(
    photos: Sequence[About],
    views: Sequence[About],
    labels: Labels,
    article: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """As JSON. An article that only pictures the object is named, but gives no title or text."""
    own = article if article and article["is_about_it"] else {}
    place = centre_of([about.position for about in photos if about.position])
    if own.get("latitude") is not None:
        place = Position(own["latitude"], own["longitude"])
    credits = dict.fromkeys(filter(None, (about.credit for about in views)))
    parts = [f"photos: {_fitted(list(credits))}"] * bool(credits) + [_WIKIPEDIA_CREDIT] * bool(
        own.get("extract")
    )
    return {
        "title": own.get("title") or next(iter(labels.names), None),
        "link": own.get("link"),
        "description": own.get("extract") or None,
        "credit": "; ".join(parts) or None,
        "kind": "solid",
        "position": place and [place.latitude, place.longitude],
        "fields": {
            "labels": labels.names,
            "tags": labels.tags,
            "photos": len(photos),
            "photographers": len({about.user for about in photos if about.user}),
            "article": article and {"title": article["title"], "link": article["link"]},
        },
    }


def unedited(
    new: Mapping[str, Any], written: Mapping[str, Any], row: sqlite3.Row | None
) -> Details:
    """The part of the new details that the user has not changed since they were last written."""
    details = dict(new)
    if row is not None:
        held = {
            **row,
            "position": None if row["latitude"] is None else [row["latitude"], row["longitude"]],
        }
        fields, old_fields = json.loads(row["fields"] or "{}"), written.get("fields", {})
        details = {key: value for key, value in new.items() if held[key] == written.get(key)}
        details["fields"] = {
            k: v for k, v in new["fields"].items() if fields.get(k) == old_fields.get(k)
        }
    if "position" in details:
        details["position"] = Position.of(details["position"])
    return checked_details(cast(Details, details))


def centre_of(places: Sequence[Position]) -> Position | None:
    """The median, also across the date line."""
    if not places:
        return None
    origin = places[0].longitude
    east = statistics.median(math.remainder(place.longitude - origin, 360) for place in places)
    north = statistics.median(place.latitude for place in places)
    return Position(round(north, 7), round(math.remainder(origin + east, 360), 7))


def _fitted(credits: list[str]) -> str:
    """The first is that of the thumbnail. `annotate` and `export` credit each photo by itself."""
    kept = credits[:20]
    while len(kept) > 1 and len("; ".join(kept)) > 0.9 * limits.MAX_TEXT_CHARACTERS:
        kept.pop()
    text = "; ".join(kept)[: int(0.9 * limits.MAX_TEXT_CHARACTERS)]
    return text + (f"; and {len(credits) - len(kept)} more" if len(kept) < len(credits) else "")
