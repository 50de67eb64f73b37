"""Users, made in blocks that need nothing from one another."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from xmf_spark.synthetic.draws import ids, skewed_counts, stream
from xmf_spark.synthetic.size import DomainSize, Size

TASTE_DIMS = 3
_BLOCK_USERS = 128
_SILENT_SHARE = 0.05
_FIRST_SOCIAL_NUMBER = 1_000_000_000


@dataclass(frozen=True)
class People:
    """One block of users. Every array has a row for each of them."""

    block: int
    numbers: np.ndarray
    tastes: np.ndarray
    fame: np.ndarray
    post_counts: np.ndarray
    rating_counts: dict[str, np.ndarray]

    @property
    def user_ids(self) -> pa.Array:
        return ids("u", self.numbers)

    @property
    def social_ids(self) -> pa.Array:
        return ids("", _FIRST_SOCIAL_NUMBER + self.numbers)

    @property
    def posters(self) -> np.ndarray:
        """The rows of those who are on the social site."""
        return np.flatnonzero(self.post_counts)


def block_count(size: Size) -> int:
    return math.ceil(size.users / _BLOCK_USERS)


def share_of(total: int, size: Size, block: int) -> range:
    """A block's part of `range(total)`. The parts are even and add up exactly."""
    blocks = block_count(size)
    return range(total * block // blocks, total * (block + 1) // blocks)


def make_people(size: Size, seed: int, block: int) -> People:
    rng = stream(seed, "people", block)
    numbers = np.array(share_of(size.users, size, block))
    count = len(numbers)
    rating_counts = {
        domain.name: _rating_counts(rng, count, domain, size, block) for domain in size.domains
    }
    # Only raters are silent, so that every user appears in some table.
    raters = np.flatnonzero(np.sum(list(rating_counts.values()), axis=0))
    silent = rng.choice(raters, math.ceil(_SILENT_SHARE * count), replace=False)
    posters = np.setdiff1d(np.arange(count), silent)
    posts = count * size.posts_per_user
    post_counts = np.zeros(count, dtype=np.int64)
    post_counts[posters] = skewed_counts(rng, posts, len(posters), most=posts)
    tastes = rng.standard_normal((count, TASTE_DIMS), dtype=np.float32)
    return People(block, numbers, tastes, rng.standard_normal(count), post_counts, rating_counts)


def _rating_counts(
    rng: np.random.Generator, count: int, domain: DomainSize, size: Size, block: int
) -> np.ndarray:
    raters = rng.choice(count, len(share_of(domain.users, size, block)), replace=False)
    ratings = len(share_of(domain.ratings, size, block))
    counts = np.zeros(count, dtype=np.int64)
    counts[raters] = skewed_counts(rng, ratings, len(raters), most=domain.items // 2)
    return counts
