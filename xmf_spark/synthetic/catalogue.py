"""The items of each domain."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.synthetic.draws import cumulative, ids, stream
from xmf_spark.synthetic.lexicon import load_lexicon
from xmf_spark.synthetic.people import TASTE_DIMS
from xmf_spark.synthetic.size import DomainSize

PRIVATE_DIMS = 2
FACTOR_DIMS = TASTE_DIMS + PRIVATE_DIMS
_BIAS_SD = 0.4
_POPULARITY_SIGMA = 1.7


@dataclass(frozen=True)
class Catalogue:
    """Every array has a row for each item."""

    domain: str
    item_ids: pa.Array
    factors: np.ndarray
    """Standard normal. The first columns meet a user's taste, the rest their private factors."""
    biases: np.ndarray
    log_popularity: np.ndarray
    popularity_shares: np.ndarray

    def __len__(self) -> int:
        return len(self.item_ids)


def make_catalogue(domain: DomainSize, seed: int) -> Catalogue:
    rng = stream(seed, f"catalogue {domain.name}")
    popularity, quality = rng.standard_normal((2, domain.items))
    return Catalogue(
        domain=domain.name,
        # Domains reuse one another's ids, as real sites' do.
        item_ids=ids("i", np.arange(domain.items)),
        factors=rng.standard_normal((domain.items, FACTOR_DIMS), dtype=np.float32),
        # Popular items are a little better liked.
        biases=_BIAS_SD * (0.95 * quality + 0.3 * popularity),
        log_popularity=_POPULARITY_SIGMA * popularity,
        popularity_shares=cumulative(np.exp(_POPULARITY_SIGMA * popularity)),
    )


def make_titles(domain: DomainSize, seed: int) -> pa.Array:
    """A different pair of uncommon words for each item."""
    words = load_lexicon().title_words
    rng = stream(seed, f"titles {domain.name}")
    first, second = np.divmod(rng.choice(len(words) ** 2, domain.items, replace=False), len(words))
    return pc.binary_join_element_wise(words.take(first), words.take(second), "")
