"""Search by example."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sightmark_protocol import pictures
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader, Snapshot
from sightmark_server.features import colour
from sightmark_server.features.extractor import Extractor, Selection
from sightmark_server.learned.gists import packed
from sightmark_server.recognition.looks import Look
from sightmark_server.search import reranking
from sightmark_server.search.graph import Graph
from sightmark_server.search.neighbourhood import Neighbourhood
from sightmark_server.search.similarity import Effort, Similar, similar

_QUERY_EFFORT = Effort(listed=400, checked=24, matched=0)
_LINKS_PER_COMMIT = 50
_OUTSIDER_SCORE = 0.1  # the most for a picture outside the neighbourhood


@dataclass(frozen=True)
class SearchOptions:
    """The defaults are the best found; the benchmark turns steps off to show what each adds."""

    effort: Effort = _QUERY_EFFORT
    rerank: Callable[[Neighbourhood, Array], Array] | None = reranking.combined
    # The whole graph also knows the pictures that list a result without being listed by it.
    # It costs a list for every picture and a square matrix, so larger catalogues use a part.
    whole_graph_up_to: int = 2000


@dataclass(frozen=True)
class SearchResult:
    image: str  # the file's name, as enrolled
    id: str
    score: float  # from 0 to 1; it orders one query's results and is not a probability


class Searcher:
    def __init__(self, database: Database, reader: Reader, options: SearchOptions) -> None:
        self._database, self._reader, self._options = database, reader, options
        self._whole: tuple[int, Neighbourhood] | None = None  # with its revision

    def search(self, bgr: Array, top: int) -> list[SearchResult]:
        look = Look.of(Extractor(pictures.grey_copy(bgr)).take(Selection()), np.eye(3))
        effort = replace(self._options.effort, listed=max(self._options.effort.listed, top))
        for _ in self.link(self.unlinked()):
            pass
        with self._reader.snapshot() as catalogue:
            if not catalogue.index.picture_count:
                raise CatalogueError(catalogue.emptiness)
            graph = Graph(self._database, catalogue)
            gist = packed(catalogue.gists.model.describe(bgr).gist) if catalogue.gists else None
            ranked = similar(catalogue, look, colour.histogram(bgr), gist, effort)
            if len(ranked.pictures):
                ranked = self._reranked(catalogue, graph, ranked)[:top]
            scores = zip(ranked.pictures.tolist(), ranked.similarities.tolist(), strict=True)
            results = [SearchResult(*catalogue.names(picture), score) for picture, score in scores]
        graph.save()
        return results

    def unlinked(self) -> list[int]:
        """The pictures whose neighbours any search would have to find first."""
        with self._reader.snapshot() as catalogue:
            if self._options.rerank is None or not self._uses_whole_graph(catalogue):
                return []
            return Graph(self._database, catalogue).missing()

    def link(self, numbers: list[int]) -> Iterator[int]:
        """Find these pictures' neighbours, yielding each when it is saved."""
        for start in range(0, len(numbers), _LINKS_PER_COMMIT):
            batch = np.array(numbers[start : start + _LINKS_PER_COMMIT])
            with self._reader.snapshot() as catalogue:
                graph = Graph(self._database, catalogue)
                for picture in batch[catalogue.index.holds(batch)].tolist():
                    graph.neighbours(picture)
            graph.save()
            yield from batch.tolist()

    def _uses_whole_graph(self, catalogue: Snapshot) -> bool:
        return catalogue.index.picture_count <= self._options.whole_graph_up_to

    def _reranked(self, catalogue: Snapshot, graph: Graph, direct: Similar) -> Similar:
        relative = direct.similarities / direct.similarities[0]
        if self._options.rerank is None:
            return Similar(direct.pictures, relative)
        if not self._uses_whole_graph(catalogue):
            around = Neighbourhood.around(graph, direct)
        elif self._whole is not None and self._whole[0] == catalogue.revision:
            around = self._whole[1]
        else:
            around = Neighbourhood(graph, catalogue.index.pictures.tolist())
            self._whole = catalogue.revision, around
        outside = ~np.isin(direct.pictures, around.pictures)
        scores = self._options.rerank(around, around.row(direct))
        return Similar.ranked(
            np.concatenate([around.pictures, direct.pictures[outside]]),
            np.concatenate([scores, _OUTSIDER_SCORE * relative[outside]]),
        )
