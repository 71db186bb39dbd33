"""Giving objects the articles whose pictures show them."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from sightmark_protocol import picture_files
from sightmark_protocol.errors import PictureError
from sightmark_server import parallel
from sightmark_server.mining import articles, regions
from sightmark_server.mining.articles import Article, Shown
from sightmark_server.mining.matcher import Matcher
from sightmark_server.mining.settling import Draft
from sightmark_server.mining.sketch import Sketch
from sightmark_server.mining.store import Sketches
from sightmark_server.progress import StageWatcher

_ARTICLE_STRENGTH = 20  # matches inside a photo's box


def attach_articles(
    drafts: Sequence[Draft], known: Sequence[Article], sketches: Sketches, watch: StageWatcher
) -> None:
    owners = {
        photo.number: (n, draft.group.boxes[place])
        for n, draft in enumerate(drafts)
        for place, photo in draft.group.photos.items()
    }
    if not (known and owners):
        return
    matcher = Matcher(
        sorted((p for d in drafts for p in d.group.photos.values()), key=lambda p: p.sha256),
        sketches,
    )

    def objects_in(file: str) -> set[int]:
        with contextlib.suppress(PictureError):
            matches = matcher.matches(Sketch.of(picture_files.read_file(Path(file))))
            return {
                owners[photo.number][0]
                for photo, places in matches
                if regions.in_box(owners[photo.number][1], places[:, 2:]).sum() >= _ARTICLE_STRENGTH
            }
        return set()

    shown: dict[int, list[Shown]] = defaultdict(list)
    seen = parallel.mapped(lambda article: list(map(objects_in, article.pictures)), known)
    for article, objects in zip(known, watch(seen, "Articles", len(known)), strict=True):
        for number, count in Counter(n for each in objects for n in each).items():
            shown[number].append(Shown(article, count, number in objects[0]))
    objects_shown = Counter(each.article.link for own in shown.values() for each in own)
    for number, own in shown.items():
        if best := articles.best_article(own, drafts[number].labels.names, objects_shown):
            drafts[number].article = {**vars(best[0]), "pictures": [], "is_about_it": best[1]}
