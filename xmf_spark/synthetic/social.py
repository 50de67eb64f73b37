"""What users post, and whom they follow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.synthetic.catalogue import Catalogue
from xmf_spark.synthetic.draws import cumulative, draw, positions_within, stream
from xmf_spark.synthetic.lexicon import join_pieces, load_lexicon
from xmf_spark.synthetic.people import TASTE_DIMS, People

# A user's use of a word is its frequency times exp(loadings . [taste, style]). Style is the
# weaker part, and has nothing to do with ratings.
_TASTE_WEIGHT = 0.5
_STYLE_WEIGHT = 0.12
_STYLE_DIMS = 5

# With this many pieces, two equal posts are too unlikely to turn up even among billions.
_FEWEST_PIECES = 10
_MOST_PIECES = 2_000
_ON_TOPIC_SHARE = 0.015
_TITLES_CONSIDERED = 8

_MEAN_FOLLOWS = 15
_PULL_OF_LIKENESS = 1.0


def make_word_loadings(seed: int) -> np.ndarray:
    return load_lexicon().loadings(stream(seed, "word loadings"), TASTE_DIMS + _STYLE_DIMS)


def make_texts(rng: np.random.Generator, people: People, loadings: np.ndarray) -> pa.Array:
    """Every post of a block, one user after another."""
    lexicon = load_lexicon()
    texts = []
    for user in people.posters:
        style = rng.standard_normal(_STYLE_DIMS, dtype=np.float32)
        traits = np.concatenate([_TASTE_WEIGHT * people.tastes[user], _STYLE_WEIGHT * style])
        # Not `@`: a threaded BLAS may round differently, and the text would differ by machine.
        weights = lexicon.frequencies * np.exp(np.einsum("i,ij->j", traits, loadings))
        extra = rng.lognormal(2.75, 1.1, people.post_counts[user]).astype(np.int64)
        lengths = np.minimum(_FEWEST_PIECES + extra, _MOST_PIECES)
        indexes = draw(rng, cumulative(weights), lengths.sum())
        texts.append(join_pieces(lexicon.pieces, indexes, lengths))
    return pa.concat_arrays(texts)


def mention_titles(
    rng: np.random.Generator,
    texts: pa.Array,
    tastes: np.ndarray,
    catalogues: Sequence[tuple[Catalogue, pa.Array]],
) -> pa.Array:
    """Start a few posts with a title that suits the author, whose taste is in the same row."""
    on_topic = np.flatnonzero(rng.random(len(texts)) < _ON_TOPIC_SHARE)
    openings = [pa.array([""])]
    opening_of_post = np.zeros(len(texts), dtype=np.int64)
    shuffled = rng.permutation(on_topic)
    opening_of_post[shuffled] = 1 + np.arange(len(shuffled))
    for posts, (catalogue, titles) in zip(
        np.array_split(shuffled, len(catalogues)), catalogues, strict=True
    ):
        seen = draw(rng, catalogue.popularity_shares, len(posts) * _TITLES_CONSIDERED)
        seen = seen.reshape(len(posts), _TITLES_CONSIDERED)
        liking = np.einsum("pd,pid->pi", tastes[posts], catalogue.factors[seen, :TASTE_DIMS])
        liked = titles.take(seen[np.arange(len(posts)), liking.argmax(axis=1)])
        openings.append(pc.binary_join_element_wise("《", liked, "》", ""))
    return pc.binary_join_element_wise(pa.concat_arrays(openings).take(opening_of_post), texts, "")


def make_follows(
    rng: np.random.Generator, people: People, others: Sequence[People]
) -> tuple[pa.Array, pa.Array]:
    """Links from `people` to the famous and like-minded among them and the `others`."""
    circle = [people, *others]
    social_ids = pa.concat_arrays([block.social_ids.take(block.posters) for block in circle])
    tastes = np.concatenate([block.tastes[block.posters] for block in circle])
    fame = np.concatenate([block.fame[block.posters] for block in circle])
    followers = np.arange(len(people.posters))

    distances = np.square(tastes[followers, None] - tastes[None]).sum(axis=2)
    appeal = fame - _PULL_OF_LIKENESS * distances + rng.gumbel(size=distances.shape)
    appeal[followers, followers] = -np.inf
    counts = np.minimum(rng.geometric(1 / _MEAN_FOLLOWS, len(followers)), len(fame) // 4)
    sources = np.repeat(followers, counts)
    targets = np.argsort(-appeal, axis=1)[sources, positions_within(counts)]
    return social_ids.take(sources), social_ids.take(targets)
