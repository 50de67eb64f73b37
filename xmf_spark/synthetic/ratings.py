"""Which items users rate, how they rate them, and what their reviews say."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from xmf_spark.synthetic.catalogue import FACTOR_DIMS, PRIVATE_DIMS, Catalogue
from xmf_spark.synthetic.draws import cumulative, draw, positions_within, stream
from xmf_spark.synthetic.lexicon import join_pieces, load_lexicon
from xmf_spark.synthetic.people import People

# stars = round(base + user bias + item bias + liking + noise), from 1 to 5
_BASE = 3.1
_USER_BIAS_SD = 0.3
_NOISE_SD = 0.55
_TASTE_WEIGHT = 0.3
_PRIVATE_WEIGHT = 0.22

# A user comes across several items for each that they rate, and picks by liking.
_ITEMS_SEEN = 5
_PICKINESS = 2.0
_PULL_OF_POPULARITY = 0.4

_REVIEWED_SHARE = 0.5
_TOPIC_SHARPNESS = 1.5


@dataclass(frozen=True)
class Ratings:
    """`users` are rows of a block of people, and `items` rows of a catalogue."""

    users: np.ndarray
    items: np.ndarray
    stars: np.ndarray


def make_ratings(people: People, catalogue: Catalogue, debuts: range, seed: int) -> Ratings:
    """Rate items, among them as many of `debuts` as there are ratings for."""
    rng = stream(seed, f"ratings {catalogue.domain}", people.block)
    counts = people.rating_counts[catalogue.domain]
    private = rng.standard_normal((len(counts), PRIVATE_DIMS), dtype=np.float32)
    factors = np.hstack([_TASTE_WEIGHT * people.tastes, _PRIVATE_WEIGHT * private])

    users, items, is_debut = _items_seen(rng, counts, catalogue, debuts)
    liking = np.einsum("ij,ij->i", factors[users], catalogue.factors[items])
    appeal = _PICKINESS * liking + _PULL_OF_POPULARITY * catalogue.log_popularity[items]
    appeal = np.where(is_debut, np.inf, appeal + rng.gumbel(size=len(items)))
    best_first = np.lexsort((-appeal, users))
    picked = best_first[positions_within(np.bincount(users)) < counts[users]]
    # Otherwise the order of the rows would tell what a user likes best.
    picked.sort()
    users, items = users[picked], items[picked]

    user_biases = rng.normal(0, _USER_BIAS_SD, len(counts))
    scores = _BASE + user_biases[users] + catalogue.biases[items] + liking[picked]
    return Ratings(users, items, np.clip(np.rint(rng.normal(scores, _NOISE_SD)), 1, 5))


def _items_seen(
    rng: np.random.Generator, counts: np.ndarray, catalogue: Catalogue, debuts: range
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distinct (user, item, is_debut), by user, with at least `counts` items for each user."""
    users = np.repeat(np.arange(len(counts)), counts)
    # A run of consecutive items makes sure that each user sees enough different ones.
    # The runs start with each user's part of the debuts.
    edges = debuts.start + np.concatenate([[0], np.cumsum(counts)]) * len(debuts) // counts.sum()
    in_run = edges[users] + positions_within(counts)
    run_pairs = users * len(catalogue) + in_run % len(catalogue)
    popular = draw(rng, catalogue.popularity_shares, _ITEMS_SEEN * len(users))
    popular_pairs = np.repeat(users, _ITEMS_SEEN) * len(catalogue) + popular

    pairs = np.sort(np.concatenate([run_pairs, popular_pairs]))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    is_debut = np.zeros(len(pairs), dtype=bool)
    is_debut[np.searchsorted(pairs, run_pairs[in_run < edges[users + 1]])] = True
    return pairs // len(catalogue), pairs % len(catalogue), is_debut


def make_topics(seed: int) -> np.ndarray:
    """Cumulative shares of the lexicon's pieces, a row for each item factor."""
    lexicon = load_lexicon()
    loadings = lexicon.loadings(stream(seed, "topics"), FACTOR_DIMS)
    return cumulative(lexicon.frequencies * lexicon.is_prose * np.exp(1.5 * loadings))


def make_reviews(
    rng: np.random.Generator, item_factors: np.ndarray, topics: np.ndarray
) -> pa.Array:
    """A review or null for each row. A word's topic is drawn from a softmax of the factors."""
    is_reviewed = rng.random(len(item_factors)) < _REVIEWED_SHARE
    mixtures = cumulative(np.exp(_TOPIC_SHARPNESS * item_factors[is_reviewed]))
    lengths = 4 + rng.lognormal(2.4, 0.7, len(mixtures)).astype(np.int64)
    chances = rng.random((lengths.sum(), 1))
    word_topics = (chances >= np.repeat(mixtures, lengths, axis=0)).sum(axis=1)
    indexes = np.empty(len(word_topics), dtype=np.int64)
    for topic, shares in enumerate(topics):
        places = np.flatnonzero(word_topics == topic)
        indexes[places] = draw(rng, shares, len(places))
    reviews = join_pieces(load_lexicon().pieces, indexes, lengths)
    return reviews.take(pa.array(np.cumsum(is_reviewed) - 1, mask=~is_reviewed))
