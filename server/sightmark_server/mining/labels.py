"""Naming a cluster by the sets of words that many of its photographers use together.

Each person counts once, however many photos they tagged alike.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sightmark_server.mining import terms
from sightmark_server.mining.photo import About

_MOST_LABELS, _MOST_TAGS = 5, 12
_MIN_SUPPORT = 0.1  # of the users
_MOST_ITEMS, _LARGEST_SET = 24, 4
# A user's voice for a name is up to 1 in their titles; less as a tag, or as its words apart.
_AS_TAG, _SCATTERED = 0.6, 0.3
_WITH_KIND, _ONLY_KINDS, _ONE_VOICE, _FEW_USERS = 1.7, 0.8, 0.6, 4
_LENGTH_GAIN = (0.0, 1.0, 2.6, 3.1, 3.3)  # by content words: one alone is mostly a town or a kind


@dataclass(frozen=True)
class Itemset:
    words: tuple[str, ...]  # as people spell them
    items: frozenset[str]
    users: int


@dataclass(frozen=True)
class Labels:
    names: list[str]  # the best first
    tags: list[str]
    itemsets: list[Itemset]


@functools.lru_cache(2**15)
def items_of(about: About) -> frozenset[str]:
    tags = [tag for tag in about.tags if not terms.is_noise_tag(tag)]
    words = (word for text in (about.title, *tags) for word in terms.content_words(text))
    return frozenset([*map(terms.key_of, tags), *words])


def spread_of(clusters: Iterable[Sequence[About]]) -> dict[str, float]:
    """For each item, the share of the other clusters in which it is common too."""
    counts: Counter[str] = Counter()
    total = 0
    for photos in clusters:
        users = _by_user(photos)
        holders = Counter(item for own in users for item in frozenset().union(*map(items_of, own)))
        counts.update(item for item, count in holders.items() if count >= 0.25 * len(users))
        total += bool(holders)
    return {item: (count - 1) / max(total - 1, 2) for item, count in counts.items()}


def label(photos: Sequence[About], spread: Mapping[str, float]) -> Labels:
    users = _by_user(photos)
    least = max(min(2, len(users)), math.ceil(_MIN_SUPPORT * len(users)))
    holders: dict[str, set[int]] = defaultdict(set)  # of items
    voices: dict[str, dict[int, float]] = defaultdict(dict)  # for whole phrases and tags, by user
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for user, own in enumerate(users):
        for key, voice in _voice(own).items():
            voices[key][user] = voice
        for text in {text for about in own for text in _texts(about)}:
            spellings[terms.key_of(text)][text] += 1
        for item in frozenset().union(*map(items_of, own)):
            holders[item].add(user)
    unspaced = [key for key in voices if terms.is_unspaced(key) and len(key) > 1]
    for key in unspaced:
        voices[key] = {u: v for other in unspaced if key in other for u, v in voices[other].items()}
    spelt = {key: _best_spelling(counts) for key, counts in spellings.items()}

    def merit(key: str) -> float:
        words = terms.content_words(spelt[key]) or [key]
        scattered = set.intersection(*(holders.get(word, set()) for word in words)) | set(
            voices[key]
        )
        support = sum(max(voices[key].get(user, 0), _SCATTERED) for user in scattered)
        length = (len(key) + 1) // 2 if terms.is_unspaced(key) else len(words)
        kinds = sum(word in terms.KINDS for word in words)
        form = _LENGTH_GAIN[min(length, len(_LENGTH_GAIN) - 1)] * (
            _ONLY_KINDS if kinds == len(words) else _WITH_KIND if kinds else 1
        )
        rarity = 1 - min(spread.get(word, 0) for word in words)
        is_shared = len(voices[key]) > 1 or len(users) < _FEW_USERS
        return support * form * rarity**2 * (1 if is_shared else _ONE_VOICE)

    ranked = sorted(voices, key=lambda key: (-merit(key), key))
    ranked = ranked[:1] + [key for key in ranked[1:] if len(voices[key]) >= min(least, 2)]
    tags = {terms.key_of(t) for about in photos for t in about.tags if not terms.is_noise_tag(t)}
    common = sorted(
        (k for k in tags if len(voices[k]) >= least), key=lambda k: (-len(voices[k]), k)
    )
    return Labels(
        [spelt[key] for key in _distinct(ranked)],
        [spelt[key] for key in common[:_MOST_TAGS]],
        [
            Itemset(tuple(spelt.get(item, item) for item in items), frozenset(items), count)
            for items, count in _closed_itemsets(holders, least)
        ],
    )


def _by_user(photos: Sequence[About]) -> list[list[About]]:
    """A photo with no known user is a voice of its own."""
    users: dict[object, list[About]] = defaultdict(list)
    for number, about in enumerate(photos):
        if about.title or about.tags:
            users[about.user or number].append(about)
    return list(users.values())


def _voice(own: Sequence[About]) -> dict[str, float]:
    """Titles name the subject, where tags add its setting. One photo among many counts less."""
    counts: dict[str, float] = defaultdict(float)
    for about in own:
        in_title = {terms.key_of(text) for text in _texts(About(about.title))}
        for key in {terms.key_of(text) for text in _texts(about)}:
            counts[key] += 1 if key in in_title else _AS_TAG**2
    return {key: math.sqrt(count / len(own)) for key, count in counts.items()}


@functools.lru_cache(2**12)
def _texts(about: About) -> frozenset[str]:
    tags = [tag for tag in about.tags if not terms.is_noise_tag(tag)]
    phrases = (words for text in (about.title, *tags) for words in terms.phrases_in(text))
    return frozenset([*tags, *(" ".join(words).replace("' ", "'") for words in phrases)])


def _best_spelling(counts: Counter[str]) -> str:
    """With spaces and capitals if anyone wrote it so, as tags often have neither."""
    return max(counts, key=lambda t: (" " in t, not (t.islower() or t.isupper()), counts[t], t))


def _distinct(keys: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for key in keys:
        if len(kept) < _MOST_LABELS and not any(key in other or other in key for other in kept):
            kept.append(key)
    return kept


def _closed_itemsets(
    holders: Mapping[str, set[int]], least: int
) -> list[tuple[tuple[str, ...], int]]:
    """Eclat: a set's users are those that its items share. Only the largest such set stays."""
    frequent = (item for item, who in holders.items() if len(who) >= least)
    items = sorted(frequent, key=lambda item: (-len(holders[item]), item))[:_MOST_ITEMS]
    found: dict[frozenset[int], tuple[str, ...]] = {}

    def grow(chosen: tuple[str, ...], users: set[int], start: int) -> None:
        for place in range(start, len(items)):
            item = items[place]
            shared = users & holders[item] if chosen else holders[item]
            if len(shared) >= least and not any(item in old or old in item for old in chosen):
                if len(chosen) >= len(found.get(frozenset(shared), ())):
                    found[frozenset(shared)] = (*chosen, item)
                if len(chosen) + 1 < _LARGEST_SET:
                    grow((*chosen, item), shared, place + 1)

    grow((), set(), 0)
    return sorted(((items, len(who)) for who, items in found.items()), key=lambda p: (-p[1], p[0]))
