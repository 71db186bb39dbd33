"""Wikipedia articles, as a crawl keeps them, and choosing one for an object."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightmark_protocol.errors import CatalogueError
from sightmark_server.mining import terms

FILE_NAME = "articles.json"


@dataclass(frozen=True)
class Article:
    title: str
    link: str
    extract: str = ""
    latitude: float | None = None
    longitude: float | None = None
    pictures: tuple[str, ...] = ()  # the lead picture first: addresses, or files once fetched

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Article":
        return cls(**{**fields, "pictures": tuple(fields["pictures"])})


@dataclass(frozen=True)
class Shown:
    """An article whose pictures show an object."""

    article: Article
    pictures: int
    has_lead: bool


def read_articles(folder: Path) -> list[Article]:
    """With their pictures' whole paths."""
    if not (path := folder / FILE_NAME).is_file():
        return []
    try:
        listed = json.loads(path.read_bytes())
        return [
            Article.from_json(
                {**each, "pictures": [str(folder / name) for name in each["pictures"]]}
            )
            for each in listed
        ]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise CatalogueError(f"{path}: not a list of articles as `crawl` writes it") from None


def best_article(
    shown: Sequence[Shown], labels: Sequence[str], objects_shown: Mapping[str, int]
) -> tuple[Article, bool] | None:
    """And whether it is about the object itself, where a town's article only has its picture."""

    def likeness(each: Shown) -> float:
        own = set(terms.content_words(each.article.title.partition(" (")[0].partition(", ")[0]))
        theirs = (set(terms.content_words(label)) for label in labels[:1])
        return max((len(own & words) / len(own | words) for words in theirs if words), default=0)

    def merit(each: Shown) -> float:
        share = each.pictures / len(each.article.pictures)
        return 2 * likeness(each) + each.has_lead + share + 1 / objects_shown[each.article.link]

    best = max(shown, key=lambda each: (merit(each), each.article.link), default=None)
    if best is None:
        return None
    is_alone = objects_shown[best.article.link] == 1
    is_mostly_it = best.has_lead and 2 * best.pictures >= len(best.article.pictures)
    return best.article, likeness(best) > 0.5 or (is_alone and is_mostly_it)
