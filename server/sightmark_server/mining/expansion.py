"""Which text queries are worth asking for more photos of an object."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sightmark_server.mining import labels, terms
from sightmark_server.mining.labels import Labels
from sightmark_server.mining.photo import About

USUAL_MIN_RATE = 0.04
_MOST_QUERIES = 10  # for an object
_STRANGERS = 40.0  # users elsewhere who use one word; each further word divides them
_NARROWING = 4.0


@dataclass(frozen=True)
class Query:
    words: str
    rate: float  # the estimated share of its results that show the object

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(terms.content_words(self.words))

    def narrows(self, others: Iterable[frozenset[str]]) -> bool:
        return any(keys <= self.keys for keys in others)


def promising(queries: Iterable[Query], min_rate: float) -> list[Query]:
    """The broadest first: once all of its results are seen, a narrower one can add none."""
    return sorted((query for query in queries if query.rate >= min_rate), key=lambda q: len(q.keys))


class Estimator:
    """Of the photos here whose words fit a query, how many show the object? The service
    has strangers too, and the shorter the query, the more of them fit it."""

    def __init__(self, collection: Sequence[About]) -> None:
        self._collection = collection
        self._holders: dict[str, set[int]] = defaultdict(set)
        for place, about in enumerate(collection):
            for item in labels.items_of(about):
                self._holders[item].add(place)

    def queries(self, photos: Sequence[About], named: Labels) -> list[Query]:
        """Its names and its frequent itemsets, the most promising first."""
        texts = [*named.names, *(" ".join(itemset.words) for itemset in named.itemsets)]
        distinct = {frozenset(terms.content_words(text)): text for text in reversed(texts)}
        chosen = [text for text in texts if text in distinct.values() and terms.content_words(text)]
        own = Counter(photos)
        found = [
            Query(text, self._rate(text, own))
            for text in list(dict.fromkeys(chosen))[:_MOST_QUERIES]
        ]
        return sorted(found, key=lambda query: (-query.rate, query.words))

    def _rate(self, text: str, own: Counter[About]) -> float:
        words = terms.content_words(text)
        fitting = set.intersection(*(self._holders.get(word, set()) for word in words))
        fitting |= self._holders.get(terms.key_of(text), set())
        ours = {place for place in fitting if self._collection[place] in own}
        users = len({self._collection[place].user or place for place in ours})
        narrowing = sum(0.5 if word in terms.KINDS else 1 for word in words) - 1
        return (
            len(ours) / max(len(fitting), 1) * users / (users + _STRANGERS / _NARROWING**narrowing)
        )
