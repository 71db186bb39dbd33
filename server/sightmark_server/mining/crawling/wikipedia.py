"""Wikipedia's articles, by place and by text, with their pictures' addresses."""

import itertools
import re
import urllib.parse
from collections.abc import Sequence

from sightmark_server.catalogue.additions import clean_text
from sightmark_server.mining import texts
from sightmark_server.mining.articles import Article
from sightmark_server.mining.crawling import mediawiki
from sightmark_server.mining.crawling.area import Tile
from sightmark_server.mining.crawling.mediawiki import MediaWiki, Page
from sightmark_server.mining.crawling.web import Access, Pace

_PICTURES = 4  # of an article
_EXTRACT_CHARACTERS = 1200


class Wikipedia:
    def __init__(self, access: Access, pace: Pace) -> None:
        self._site = f"https://{access.language}.wikipedia.org"
        self._wiki = MediaWiki(access, f"{self._site}/w/api.php", access.wikipedia_api, pace)
        self.web = self._wiki.web

    def located_in(self, tile: Tile) -> tuple[list[Page], list[Tile]]:
        return self._wiki.located_in(tile, 0)

    def search(self, words: str, count: int) -> list[int]:
        return self._wiki.found_by(words, 0, count)

    def articles(self, numbers: Sequence[int]) -> list[Article]:
        pages = self._wiki.pages(
            "pageids", numbers, batch=20, prop="extracts|pageimages|images|coordinates", exintro=1,
            explaintext=1, exlimit=20, piprop="name", pilimit=20, imlimit="max", colimit="max",
        )  # fmt: skip
        names = {page["title"]: _picture_names(page) for page in pages if "title" in page}
        files = self._wiki.files(
            "titles", [f"File:{n}" for n in dict.fromkeys(itertools.chain(*names.values()))]
        )
        addresses = {
            _bare(file.get("title", "")): mediawiki.picture_address(file) for file in files
        }
        return [
            Article(
                texts.text_of(page["title"]),
                self._link(page["title"]),
                _opening(str(page.get("extract") or "")),
                *texts.place_of(*map((page.get("coordinates") or [{}])[0].get, ("lat", "lon"))),
                tuple(filter(None, map(addresses.get, names[page["title"]]))),
            )
            for page in pages
            if "title" in page
        ]

    def _link(self, title: str) -> str:
        name = urllib.parse.quote(title.replace(" ", "_"), "(),:", errors="replace")
        return f"{self._site}/wiki/{name}"


def _picture_names(page: Page) -> list[str]:
    """Its lead picture, and then photos; its other files are mostly icons and maps."""
    others = [_bare(file["title"]) for file in page.get("images", ())]
    photos = [name for name in others if name.lower().endswith((".jpg", ".jpeg"))]
    lead = [page["pageimage"].replace("_", " ")] if page.get("pageimage") else []
    return list(dict.fromkeys(lead + photos))[:_PICTURES]


def _bare(title: str) -> str:
    """The namespace's name depends on the language."""
    return title.partition(":")[2].replace("_", " ")


def _opening(extract: str) -> str:
    paragraph = clean_text(extract.strip().partition("\n")[0])
    if len(paragraph) <= _EXTRACT_CHARACTERS:
        return paragraph
    whole = re.match(r"(?s).*[.。]", paragraph[:_EXTRACT_CHARACTERS])
    return whole[0] if whole else paragraph[:_EXTRACT_CHARACTERS]
